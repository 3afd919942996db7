"""The systems that share a GPU, each by its own rules."""
