"""The command line: it parses arguments, calls the Python API and prints the result."""

import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError

import coterie
from coterie._internal.console import console
from coterie.cli import commands, experiments
from coterie.errors import InputError, RunError

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130

app = App(
    name="coterie",
    help=coterie.__doc__,
    help_epilogue="Start with: coterie train reference",
    version=coterie.__version__,
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
COMMANDS: tuple[Callable[..., object], ...] = (*commands.ALL, *experiments.ALL)
for order, command in enumerate(COMMANDS):
    app.command(command, sort_key=order)


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    try:
        return app(list(arguments), exit_on_error=False, print_error=False) or 0
    except (InputError, CycloptsError) as error:
        console.print(f"Error: {error}", style="red")
        return BAD_INPUT
    except RunError as failure:
        console.print(f"Failed: {failure}", style="red")
        return FAILED
    except KeyboardInterrupt as interruption:
        console.print(f"Interrupted. {interruption}".strip(), style="yellow")
        return INTERRUPTED


def main() -> None:
    sys.exit(run(sys.argv[1:]))
