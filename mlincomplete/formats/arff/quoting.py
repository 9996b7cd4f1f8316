"""Quoting and unquoting of ARFF names and values."""

import re

QUOTED_TOKEN = rb"""'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+\""""
UNQUOTED_TOKEN = rb"""[^\x00- ,{}%'"][^\x00- ,{}%]*+"""
TOKEN = rb"(?:%s|%s)" % (QUOTED_TOKEN, UNQUOTED_TOKEN)

_QUOTED = re.compile(QUOTED_TOKEN)
_ESCAPE = re.compile(r"\\([0-3][0-7][0-7]|.)")
_CONTROL_CHARACTERS = {"t": "\t", "n": "\n", "r": "\r", "b": "\b", "f": "\f"}
_NEEDS_QUOTES = re.compile(r"""[\x00-\x20\s,'"%{}\\]""")
_ESCAPES = {code: f"\\{code:03o}" for code in range(32)} | str.maketrans(
    {"\t": r"\t", "\n": r"\n", "\r": r"\r", "\\": r"\\"}
)


class ArffSyntaxError(Exception):
    """Invalid ARFF text. The reader adds the file name, and the line number of the byte `offset`."""

    def __init__(self, message: str, offset: int = 0) -> None:
        self.message = message
        self.offset = int(offset)


def format_excerpt(text: bytes) -> str:
    """Return the first 40 bytes of `text`, quoted for an error message."""
    return repr(text[:40].decode(errors="replace") + "..." * (len(text) > 40))


def unquote_token(token: bytes) -> str:
    """Decode a name or value. Outside quotes, a backslash is an ordinary character."""
    try:
        text = token.decode()
    except UnicodeDecodeError:
        raise ArffSyntaxError(f"{format_excerpt(token)} is not UTF-8; save the file as UTF-8") from None
    if text[0] not in "'\"":
        return text
    if not _QUOTED.fullmatch(token):
        raise ArffSyntaxError(
            f"the quotes of {format_excerpt(token)} are unbalanced; write a quote inside quotes as \\{text[0]}"
        )
    return _ESCAPE.sub(_decode_escape, text[1:-1]) if "\\" in text else text[1:-1]


def _decode_escape(match: re.Match[str]) -> str:
    return chr(int(match[1], 8)) if len(match[1]) == 3 else _CONTROL_CHARACTERS.get(match[1], match[1])


def quote_value(text: str, quote_char: str = "'", always: bool = False) -> str:
    if not (always or text in ("", "?") or _NEEDS_QUOTES.search(text)):
        return text
    if "\\" in text or not text.isprintable():
        text = text.translate(_ESCAPES)
    return quote_char + text.replace(quote_char, "\\" + quote_char) + quote_char


def quote_name(name: str) -> str:
    """Quote with the character that needs no escape, because liac-arff does not unescape names."""
    return quote_value(name, "'" if '"' in name and "'" not in name else '"')
