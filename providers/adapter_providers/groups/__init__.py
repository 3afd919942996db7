"""What the clouds' own machine groups have in common."""
