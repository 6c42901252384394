"""Measures an expression without compiling it. Compiling takes time for each token, and cannot be paused."""

import re

MOST_TOKENS = 1_200
_TOKEN = re.compile(
    r"""//[^\n]*"""
    # Raw text comes first, since a backslash escapes nothing in it.
    r"""|[bB]?[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"\n]*"|'[^'\n]*')"""
    r"""|"{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
    r"""|\w+|&&|\|\||[=!<>]=|\S""",
    re.DOTALL,
)


def tokens_in(expression: str) -> int:
    """How many names, literals, operators and brackets it has."""
    return len(_TOKEN.findall(expression))
