"""What the adapter writes on nodes."""
