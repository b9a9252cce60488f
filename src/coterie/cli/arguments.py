"""What several commands share: kinds of argument, and keeping stdout for results."""

import contextlib
import ctypes
import os
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any

from cyclopts import Parameter, Token

from coterie.config.keys import too_deep
from coterie.errors import InputError

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
Assignments = Annotated[
    tuple[str, ...], Parameter(name="--set", negative="", show_default=False, json_list=False)
]


def without_rounding(command: Callable[..., object]) -> Callable[..., object]:
    """Cyclopts would read `--seed 1.5` as 2. Pass it on as written, for the API to refuse."""
    for name, kind in command.__annotations__.items():
        if name != "return" and kind in (int, int | None):
            command.__annotations__[name] = Annotated[kind, Parameter(converter=_number)]
    return command


def _number(_: object, tokens: Sequence[Token]) -> float:
    (token,) = tokens
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(token.value)
    raise ValueError(f"'{token.value}' is not a number.")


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
        except RecursionError:
            raise too_deep(key) from None
        except ValueError as error:  # also for an integer of thousands of digits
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
