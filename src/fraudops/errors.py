"""The errors that fraudops raises on purpose."""

import difflib
from collections.abc import Iterable


class FraudopsError(Exception):
    """Something failed, and the message says what. The command line exits with 1."""


class InputError(FraudopsError):
    """The user's file, settings or arguments are at fault. The command line exits with 2."""


def unknown(what: str, name: str, choices: Iterable[str]) -> InputError:
    """An error for a misspelt name, which suggests the nearest valid one."""
    options = list(choices)
    close = difflib.get_close_matches(name, options, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(options[:40])}."
    return InputError(f"There is no {what} {name!r}. {hint}")


def discreet(error: Exception) -> str:
    """Only our own messages are known to hold no values."""
    return str(error) if isinstance(error, FraudopsError) else type(error).__name__
