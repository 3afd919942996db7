"""What the adapter does with a live cluster: mirror, steering and the scale-down guard."""
