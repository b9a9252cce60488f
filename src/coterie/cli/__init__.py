"""The command line: words in, calls of the Python API out."""

import sys
from collections.abc import Sequence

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
for order, command in enumerate((*commands.ALL, *experiments.ALL)):
    app.command(command, sort_key=order)


def run(words: Sequence[str]) -> int:
    """Carry out a command, and give its exit status."""
    try:
        return app(list(words), exit_on_error=False, print_error=False) or 0
    except (InputError, CycloptsError) as mistake:
        console.print(f"Error: {mistake}", style="red")
        return BAD_INPUT
    except RunError as failure:
        console.print(f"Failed: {failure}", style="red")
        return FAILED
    except KeyboardInterrupt as interruption:
        console.print(f"Interrupted. {interruption}".strip(), style="yellow")
        return INTERRUPTED


def main() -> None:
    sys.exit(run(sys.argv[1:]))
