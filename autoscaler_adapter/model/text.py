"""Keeps text from pods, nodes and files from acting as anything but text."""


def printable(text: str) -> str:
    """Returns the text as one line, with newlines, terminal escapes and direction marks escaped."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
