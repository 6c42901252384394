"""JSON, with the same limits and the same meaning as YAML."""

import re
from typing import Any

import msgspec
import numpy as np

from berth.files.yaml_values import DEEPEST, LimitExceeded, integer
from berth.model.errors import BerthError

_SHAPES = bytes.maketrans(b"123456789:,[-\t\r\n", b"000000000       ")
_LONG_NUMBER = b" " + b"0" * 19
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")
_ESCAPE_LENGTH = len(r"\u0000")


def json_documents(text: str) -> list[Any]:
    """The values in the text. There may be several, one after another, as jq writes them."""
    # Without room for a second escape, msgspec reports half a character near the end as a truncated file.
    data = text.encode() + b" " * _ESCAPE_LENGTH
    if _depth(data) > DEEPEST:
        raise LimitExceeded(f"nested more than {DEEPEST} levels deep")
    try:
        values = msgspec.json.Decoder().decode_lines(data)
    except msgspec.DecodeError as error:
        raise BerthError(_explained(str(error), data)) from None
    # Searching the bytes is much quicker than visiting every value, and few files have such a number.
    if _LONG_NUMBER in data.translate(_SHAPES):
        return [_with_huge_numbers_as_text(value) for value in values]
    return values


def _explained(message: str, data: bytes) -> str:
    """msgspec's message, with a line and a column in place of its count of bytes."""
    found = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", message)
    if found is None:
        return f"not valid JSON: {message}"
    problem, offset = found[1], int(found[2])
    halves = list(_SURROGATE.finditer(data, max(offset - 2 * _ESCAPE_LENGTH, 0), offset))
    if "surrogate" in problem and halves:
        offset = halves[-1].start()
        problem = f"{halves[-1][0].decode()} is half of a character; add the other half or remove it"
    line = data.count(b"\n", 0, offset) + 1
    column = len(data[data.rfind(b"\n", 0, offset) + 1 : offset].decode(errors="ignore")) + 1
    return f"line {line}, column {column}: not valid JSON: {problem}"


def _with_huge_numbers_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_huge_numbers_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_huge_numbers_as_text(item) for item in value]
    return integer(str(value)) if type(value) is int else value


def _depth(data: bytes) -> int:
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in data else data
    marks = unescaped.translate(bytes.maketrans(b"[]", b"{}"), bytes(set(range(256)) - set(b'{}[]"')))
    codes = np.frombuffer(marks, np.uint8)
    brackets = codes[~np.logical_xor.accumulate(codes == ord('"')) & (codes != ord('"'))]
    return int(np.where(brackets == ord("{"), 1, -1).cumsum().max(initial=0))
