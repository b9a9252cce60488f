"""The two ways that Coterie says no, each with a message meant for the user."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The request is wrong. The message names the cause and the remedy (exit status 2)."""


class RunError(RuntimeError):
    """A valid request failed while it ran (exit status 1)."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    choices = list(known)
    nearest = difflib.get_close_matches(name.strip().lower(), choices, n=1, cutoff=0.7)
    if nearest:
        remedy = f"Did you mean '{nearest[0]}'?"
    else:
        remedy = f"Choose from: {', '.join(choices)}." if choices else "There are none."
    return InputError(f"Unknown {kind} '{name}'. {remedy}")
