"""The error that reaches people."""


class BerthError(Exception):
    """Something a person can put right. Commands show its text as one line, with no traceback."""
