"""YAML as kubectl reads it, built straight from the parser's events.

Doing so lets depth and alias expansion be refused as they happen. It also keeps timestamps and `1:30` as
text, and every key as text, which PyYAML's own constructor does not.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from io import StringIO
from itertools import islice
from typing import Any, NamedTuple

import yaml

from berth.model.errors import BerthError

DEEPEST = 100
MOST_ALIASED = 1_000_000
MOST_ALIASED_CHARACTERS = 32_000_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, Any] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON"], True),
    **dict.fromkeys(["false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF"], False),
}
_TYPOS = {" *\t": "a tab in its indentation", ".*\u00a0": "a no-break space", "```": "a Markdown fence"}
_INTEGER = re.compile(r"[-+]?(?:(0[0-7]{1,20})|0x[0-9a-fA-F]{1,16}|0o[0-7]{1,20}|0|[1-9][0-9]{0,18})")
# Longer numbers stay text, since a float would round them.
_FLOAT = re.compile(r"[-+]?(?=.{1,16}$)(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")


class LimitExceeded(BerthError):
    """A file is over a limit on its nesting, or on what its aliases expand to."""


@dataclass
class Allowance:
    """What aliases have stood for so far. Files that are read together share one, so many do not add up."""

    values: int = 0
    characters: int = 0

    def spend(self, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if self.values > MOST_ALIASED:
            raise LimitExceeded(f"aliases expand to more than {MOST_ALIASED:,} values")
        if self.characters > MOST_ALIASED_CHARACTERS:
            raise LimitExceeded(f"aliases expand to more than {MOST_ALIASED_CHARACTERS:,} characters")


class _Anchored(NamedTuple):
    """A value that has an anchor, with the size and the depth that each alias of it adds."""

    value: Any
    values: int
    characters: int
    height: int


@dataclass(slots=True)
class _Open:
    """A mapping or a list whose end has not come yet."""

    value: Any
    anchor: str | None
    values_before: int
    characters_before: int
    key: str | None = None
    merged: Any = None
    height: int = 1


def yaml_documents(text: str, allowance: Allowance) -> Iterator[Any]:
    builder = _Builder(allowance)
    try:
        for event in yaml.parse(text, _LOADER):
            try:
                builder.take(event)
            except BerthError as error:
                line = event.start_mark.line + 1 if event.start_mark else 0
                raise type(error)(f"line {line}: {error}") from None
            if isinstance(event, yaml.DocumentEndEvent):
                yield builder.document
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        problem = " ".join(filter(None, [error.problem, error.context]))
        raise BerthError(
            f"{place}not valid YAML: {problem}{_typo(text, mark.line) if mark else ''}"
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        raise BerthError(f"line {line}: not valid YAML: {str(error).splitlines()[0]}") from None
    except yaml.YAMLError as error:
        raise BerthError(f"not valid YAML: {str(error).splitlines()[0]}") from None


def _typo(text: str, line: int) -> str:
    """A hint about a stray character or fence that copying and pasting left near this line, or "".

    The parser does not name such a cause, and may stop one line after it.
    """
    for index, written in islice(enumerate(StringIO(text)), max(line - 1, 0), line + 1):
        for mark, name in _TYPOS.items():
            if re.match(mark, written):
                return f"; line {index + 1} has {name}"
    return ""


class _Builder:
    """Builds documents from the parser's events, and enforces the limits as it goes."""

    def __init__(self, allowance: Allowance) -> None:
        self.document: Any = None
        self._open: list[_Open] = []
        self._anchors: dict[str, _Anchored] = {}
        self._allowance = allowance
        self._values = self._characters = 0

    def take(self, event: Any) -> None:
        if isinstance(event, yaml.ScalarEvent):
            self._values += 1
            self._characters += len(event.value)
            literal = self._wants_key() or not event.implicit[0]
            value = event.value if literal else _plain(event.value)
            if event.anchor:
                self._anchors[event.anchor] = _Anchored(value, 1, len(event.value), 0)
            self._add(value, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            self._open.append(_Open(empty, event.anchor, self._values, self._characters))
            self._values += 1
            self._check_depth(0)
        elif isinstance(event, yaml.CollectionEndEvent):
            done = self._open.pop()
            value = done.value if done.merged is None else _merge(done.value, done.merged)
            if done.anchor:
                size = self._values - done.values_before, self._characters - done.characters_before
                self._anchors[done.anchor] = _Anchored(value, *size, done.height)
            self._add(value, done.height)
        elif isinstance(event, yaml.AliasEvent):
            self._alias(str(event.anchor))

    def _alias(self, anchor: str) -> None:
        if anchor not in self._anchors:
            raise BerthError(f"the alias *{anchor[:40]} has no anchor that ends before it")
        value, values, characters, height = self._anchors[anchor]
        self._values += values
        self._characters += characters
        self._allowance.spend(values, characters)
        self._check_depth(height)
        self._add(value, height)

    def _check_depth(self, more: int) -> None:
        if len(self._open) + more > DEEPEST:
            raise BerthError(f"nested more than {DEEPEST} levels deep")

    def _wants_key(self) -> bool:
        return bool(self._open) and type(self._open[-1].value) is dict and self._open[-1].key is None

    def _add(self, value: Any, height: int) -> None:
        if not self._open:
            self.document = value
            return
        parent = self._open[-1]
        parent.height = max(parent.height, height + 1)
        if type(parent.value) is list:
            parent.value.append(value)
        elif parent.key is None:
            if isinstance(value, dict | list):
                raise BerthError("a key must be text; is this a template that has not been rendered?")
            parent.key = str(value)
        elif parent.key == "<<":
            parent.merged, parent.key = value, None
        else:
            # The last of a repeated key wins, as it does for kubectl, and charts rely on that.
            parent.value[parent.key], parent.key = value, None


def _merge(own: dict[str, Any], merged: Any) -> dict[str, Any]:
    inherited: dict[str, Any] = {}
    if not isinstance(merged, list):
        merged = [merged]
    for other in reversed(merged):
        if not isinstance(other, dict):
            raise BerthError("<< takes a mapping, or a list of mappings")
        inherited |= other
    return inherited | own


def integer(text: str, base: int = 10) -> int | str:
    """The number, or the text itself if the number needs over 64 bits.

    No field of Kubernetes holds more, and a numeric field refuses text.
    """
    return number if len(text) < 30 and -(2**63) <= (number := int(text, base)) < 2**63 else text


@lru_cache(maxsize=4096)
def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if number := _INTEGER.fullmatch(text):
        return integer(text, 8 if number[1] else 0)
    if not _FLOAT.fullmatch(text):
        return text
    # kubectl sends 5.0 as 5.
    return int(real) if (real := float(text)).is_integer() and abs(real) < 2**53 else real
