"""What several commands share: kinds of argument, and keeping stdout for results."""

import contextlib
import ctypes
import os
import sys
import tomllib
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from cyclopts import Parameter

from coterie.errors import InputError

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
Assignments = Annotated[
    tuple[str, ...], Parameter(name="--set", negative="", show_default=False, json_list=False)
]


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Settings from `KEY=VALUE`s, where a value is TOML or else a bare word."""
    settings = {}
    for assignment in assignments:
        key, equals, text = (side.strip() for side in assignment.partition("="))
        if not (key and equals and text):
            raise InputError(f"--set {assignment}: write KEY=VALUE, as in learner.gamma=0.9.")
        # As a bare word, False would be a true value to a user's own environment.
        text = text.lower() if text.lower() in ("true", "false") else text
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError as error:
            if text[0] in "[{":
                raise InputError(
                    f"--set {assignment}: not valid TOML ({error}). Put text in quotes, and the "
                    f"whole in the shell's, as in --set 'run.infos=[\"deliveries\"]'."
                ) from None
            settings[key] = text
    return settings


@contextlib.contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Send whatever a user's code prints to stderr, so that stdout holds the result alone.

    Simulators written in C print past `sys.stdout`, so the descriptor is redirected as well.
    """
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)  # or C's buffer would be emptied after the result
        os.dup2(stdout, 1)
        os.close(stdout)
