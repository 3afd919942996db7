"""What the API server does to a pod before it exists: it fills in defaults, or refuses it."""
