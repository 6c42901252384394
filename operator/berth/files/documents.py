"""Kubernetes objects from files, folders and standard input."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import webencodings

from berth.files.json_values import json_documents
from berth.files.yaml_values import Allowance, LimitExceeded, yaml_documents
from berth.model.errors import BerthError

LARGEST = 2**30
_SUFFIXES = (".yaml", ".yml", ".json")
_WRONG_ENCODING = "not UTF-8, or UTF-16 with a byte order mark; save the file as UTF-8"


class Document(NamedTuple):
    """One object, and where it was found."""

    value: dict[str, Any]
    source: str
    number: int
    item: int | None = None

    @property
    def kind(self) -> str:
        return str(self.value.get("kind", ""))

    @property
    def name(self) -> str:
        metadata = self.value.get("metadata")
        return str(metadata.get("name") or "") if isinstance(metadata, dict) else ""

    @property
    def place(self) -> str:
        item = "" if self.item is None else f", item {self.item}"
        what = f"{self.kind[:60]} {self.name[:253]}".strip()
        return f"{self.source}, document {self.number}{item}" + (f" ({what})" if what else "")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Errors raised inside say which document they are about."""
        try:
            yield
        except BerthError as error:
            raise BerthError(f"{self.place}: {error}") from None


def read_documents(paths: Iterable[str]) -> Iterator[Document]:
    """The objects in these files. `-` is standard input.

    A folder gives its YAML and JSON files, at any depth, in order of name.
    """
    allowance = Allowance()
    for path in paths:
        try:
            if path == "-":
                if sys.stdin is None:
                    raise BerthError("standard input is closed")
                data = _limited(sys.stdin.buffer, "standard input")
                yield from documents_in(data, "standard input", allowance)
                continue
            for file in _files(Path(path)):
                with file.open("rb") as stream:
                    data = _limited(stream, str(file), file.stat().st_size)
                yield from documents_in(data, str(file), allowance)
        except OSError as error:
            raise BerthError(f"cannot read {error.filename or path}: {error.strerror}") from None


def documents_in(data: bytes, source: str, allowance: Allowance | None = None) -> Iterator[Document]:
    try:
        values = _values(_text(data), allowance or Allowance())
    except BerthError as error:
        # Text and JSON are decoded whole, so these errors name a line but no document.
        raise BerthError(f"{source}: {error}") from None
    number = 0
    try:
        for number, value in enumerate(values, 1):
            if value is not None:
                yield from _objects(value, source, number)
    except _Misshapen as error:
        raise BerthError(f"{source}, document {number}: {error}") from None
    except BerthError as error:
        raise BerthError(f"{source}, document {number + 1}: {error}") from None


def without_nulls(value: Any) -> Any:
    """The value with its null fields removed. The API server treats a null field as one that was left out."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


class _Misshapen(BerthError):
    """A document was parsed, but is not a Kubernetes object or a list of them."""


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = (
        file for file in path.rglob("*") if not any(p.startswith(".") for p in file.relative_to(path).parts)
    )
    files = sorted(file for file in visible if file.suffix.lower() in _SUFFIXES and file.is_file())
    if not files:
        raise BerthError(f"{path} holds no {', '.join(_SUFFIXES)} file")
    return files


def _limited(stream: BinaryIO, source: str, size: int = 0) -> bytes:
    chunks: list[bytes] = []
    total = 0
    while max(size, total) <= LARGEST and (chunk := stream.read(2**24)):
        chunks.append(chunk)
        total += len(chunk)
    if max(size, total) > LARGEST:
        raise BerthError(f"{source} is larger than the limit of {LARGEST >> 30} GiB")
    return b"".join(chunks)


def _text(data: bytes) -> str:
    """Decodes the bytes as UTF-8, or as UTF-16 if a byte order mark says so."""
    try:
        text, _ = webencodings.decode(data, "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        raise BerthError(f"line {line}: {_WRONG_ENCODING}") from None
    # UTF-32, and UTF-16 with no mark, can decode without an error, but to text that is full of NULs.
    if "\0" in text[:2]:
        raise BerthError(f"line 1: {_WRONG_ENCODING}")
    # Files that were joined with `cat` keep a mark each.
    return text.replace("\n\ufeff", "\n")


def _values(text: str, allowance: Allowance) -> Iterable[Any]:
    if not text[:4096].lstrip().startswith(("{", "[")):
        return yaml_documents(text, allowance)
    try:
        return json_documents(text)
    except LimitExceeded:
        raise
    except BerthError as not_json:
        # YAML may begin with a bracket too.
        try:
            return list(yaml_documents(text, allowance))
        except LimitExceeded:
            raise
        except BerthError:
            raise not_json from None


def _objects(value: Any, source: str, number: int) -> Iterator[Document]:
    kind = value.get("kind") if isinstance(value, dict) else None
    if isinstance(value, list):
        items, implied = value, {}
    elif isinstance(kind, str) and kind.endswith("List") and isinstance(value.get("items", 0), list | None):
        # The API server's own lists leave the kind off their items.
        items = value["items"] or []
        implied = {} if kind == "List" else {"kind": kind[:-4], "apiVersion": value.get("apiVersion")}
    elif isinstance(kind, str) and kind:
        yield Document(value, source, number)
        return
    else:
        raise _Misshapen("expected a Kubernetes object, with a kind")
    for index, item in enumerate(items, 1):
        whole = implied | item if implied and isinstance(item, dict) else item
        if not isinstance(whole, dict) or not isinstance(whole.get("kind"), str):
            raise _Misshapen(f"item {index}: expected a Kubernetes object, with a kind")
        if whole["kind"].endswith("List"):
            yield from _objects(whole, source, number)
        else:
            yield Document(whole, source, number, index)
