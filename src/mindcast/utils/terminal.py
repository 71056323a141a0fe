"""Prepare users' text for a terminal."""


def escape_control_characters(text: str) -> str:
    """Replace line breaks and escape sequences, so that `text` cannot forge or hide output.

    >>> print(escape_control_characters("P01\\x1b[2J\\nP02"))
    P01\\x1b[2J\\nP02
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
