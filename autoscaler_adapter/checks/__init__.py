"""Finds what would go wrong in a set-up."""
