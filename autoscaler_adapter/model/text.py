"""Keeps text from pods, nodes and files from acting as anything but text."""


def printable(text: str) -> str:
    """One line, with control characters (newlines, terminal escapes, direction marks) spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
