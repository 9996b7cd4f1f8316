"""The normal form in which typed names and values are compared."""

import unicodedata


def normalise_text(text: str) -> str:
    """Normalise letter case, whitespace and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
