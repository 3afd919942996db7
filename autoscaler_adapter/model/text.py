"""Keeps text from pods, nodes and files from acting as anything but text."""

from autoscaler_adapter.errors import shortened


def printable(text: str) -> str:
    """Returns the text as one shortened line, with newlines, terminal escapes and direction marks escaped."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return shortened(text)
