"""Other people's text, made safe to show on a terminal."""


def printable(text: str) -> str:
    """Control characters, line breaks and direction marks are spelled out, so they cannot act."""
    return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in text)
