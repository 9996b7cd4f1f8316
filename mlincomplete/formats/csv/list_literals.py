"""Lists as programs print them into one cell: Python, numpy, JSON, Label Studio, PostgreSQL, R and Spark."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

_QUOTED = r"""'(?:[^'\\]|\\.|'')*+'|"(?:[^"\\]|\\.)*+\""""
_ITEM = re.compile(
    rf"""(?:(?:np|numpy)\.\w+\(|[ub])?({_QUOTED})\)?|([^\s,'"\[\]{{}}][^,\[\]{{}}]*+)|([\s,]++)|(.)""", re.DOTALL
)
_NUMPY_SCALAR = re.compile(r"(?:np|numpy)\.\w+\((.*)\)")
_LIST = re.compile(
    r"""(?P<prefix>(?:\w+\(|ARRAY)?[\[{]|(?:c|list|List|WrappedArray|ArraySeq)\(|\((?=['"]|[^(),]*,[^()]*\)\Z))"""
    r"(?P<body>.*?)(?P<suffix>[\]}](?:,\s*dtype=\S+)?\)|[\]})])",
    re.DOTALL,
)
_NESTED = re.compile(rf"""(?:\[\s*)?(?:\{{\s*(?:{_QUOTED})\s*:|\[\s*\[\s*['"])""")
_EMPTY_LISTS = ("()", "set()", "frozenset()", "character(0)")
_ANGLE_LIST = re.compile(r"(?:<[^<>]+>)+")
_BRACKET_LIST = re.compile(r"""(?:\[[^\[\]'",]+\]){2,}""")
_QUOTED_ITEMS = re.compile(rf"(?:{_QUOTED})(?:\s*+,\s*+(?:{_QUOTED}))++")
_ENCODED_LIST = re.compile(r'"\[(?:[^"\\]|\\.)*\]"')  # a JSON list that was serialised again, as a string
_QUOTED_TAG = re.compile(r"""'([^']+)'|"([^"]+)"|\u2018([^\u2018]+)\u2019|\u201c([^\u201c]+)\u201d""")
_NULL_ITEMS = ("None", "null", "NULL", "nan", "NaN", "NA")
_LABEL_STUDIO_KEYS = ("choices", "taxonomy", "labels")
_NUMBERS = re.compile(r"[-0-9.\s]+")


@dataclass(frozen=True)
class ListStyle:
    """How to write a list so that the program that wrote the column can read it."""

    prefix: str = "["
    suffix: str = "]"
    separator: str = ", "
    quote: str = '"'

    def format_list(self, items: Sequence[str]) -> str:
        if not items and self.prefix == "<":
            return "[]"
        return self.prefix + self.separator.join(map(self._format_item, items)) + self.suffix

    def _format_item(self, item: str) -> str:
        if self.quote == "'":
            return repr(item)
        is_plain = self.prefix == "<" or (re.fullmatch(r"[\w.+-]+", item) and item not in _NULL_ITEMS)
        return item if is_plain and not self.quote else json.dumps(item, ensure_ascii=False)


def parse_list_literal(text: str, separator: str | None = None) -> tuple[list[str], ListStyle] | None:
    """Return the items and the style of `text`, or None if it is not a list. Raise ValueError if it is malformed.

    separator: separates unquoted items, in addition to the comma.
    """
    if text in _EMPTY_LISTS:
        return [], ListStyle()
    if _ANGLE_LIST.fullmatch(text):  # Stack Exchange
        return text[1:-1].split("><"), ListStyle("<", ">", "><", "")
    if _BRACKET_LIST.fullmatch(text):
        return text[1:-1].split("]["), ListStyle()
    if _ENCODED_LIST.fullmatch(text):
        text = _unquote(text)
    elif _QUOTED_ITEMS.fullmatch(text):
        return list(map(_unquote, re.findall(_QUOTED, text))), ListStyle()
    if not (match := _LIST.fullmatch(text)):
        if re.match(r"""[\[{]\s*['"]""", text):
            raise ValueError("the list is not closed, so the cell may be truncated")
        return None
    if _NESTED.match(text):
        return _parse_nested(text)
    items: list[str] = []
    quote = ""
    for quoted, bare, _, unexpected in _ITEM.findall(match["body"]):
        if unexpected in ("'", '"'):
            raise ValueError("a quote in the list is not closed")
        if unexpected:  # such as `[bug];[ui]`
            return None
        if quoted:
            quote = quote or quoted[0]
            items.append(_unquote(quoted))
        elif bare.startswith("..."):
            raise ValueError("the list is abbreviated with '...'; export it in full, as with tolist()")
        elif bare and bare.strip() not in _NULL_ITEMS:
            bare = strip_quotes(_NUMPY_SCALAR.sub(r"\1", bare.strip()))
            items += bare.split(separator) if separator else bare.split() if _NUMBERS.fullmatch(bare) else [bare]
    prefix, suffix = match.group("prefix", "suffix")
    if prefix == "(":  # a tuple of one item needs a trailing comma, so a list is written
        prefix = "["
        suffix = "]"
    if prefix == "{" and quote != "'":  # PostgreSQL quotes only where needed
        return items, ListStyle(prefix, suffix, ",", "")
    return items, ListStyle(prefix, suffix, ", ", quote)


def strip_quotes(tag: str) -> str:
    """Remove one pair of straight or typographic quotes that encloses the whole of `tag`."""
    return tag[1:-1] if _QUOTED_TAG.fullmatch(tag) else tag


def _unquote(token: str) -> str:
    if "\\" not in token:
        return token[1:-1].replace("''", "'") if token[0] == "'" else token[1:-1]
    return str(_load_value(token))


def _load_value(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with (
        suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.literal_eval(text)
    raise ValueError("the list is neither valid JSON nor a Python literal")


def _parse_nested(text: str) -> tuple[list[str], ListStyle]:
    value = _load_value(text)
    is_choices = isinstance(value, dict) and "choices" in value
    try:
        return list(_iter_strings(value)), ListStyle('{"choices": [', "]}") if is_choices else ListStyle()
    except RecursionError:
        raise ValueError("the list is nested too deeply") from None


def _iter_strings(value: object) -> Iterator[str]:
    """Flatten nested lists, and Label Studio's objects."""
    if isinstance(value, dict):
        if not (keys := [key for key in _LABEL_STUDIO_KEYS if key in value]):
            raise ValueError('the object has no "choices", "taxonomy" or "labels" key; export a list of tags')
        value = [value[key] for key in keys]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _iter_strings(item)
    elif value is not None:
        yield str(value)
