"""CloudRift."""
