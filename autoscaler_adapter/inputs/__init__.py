"""Reads the files that users give."""
