"""The command line: it parses arguments, calls the Python API and prints the result."""

import sys
import traceback
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError

import coterie
from coterie._internal.console import SafeConsole, console
from coterie._internal.streams import tolerate_closed_output
from coterie.cli import commands, experiments
from coterie.cli.arguments import without_rounding
from coterie.errors import InputError, RunError

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130

app = App(
    name="coterie",
    help=coterie.__doc__,
    help_epilogue="Start with: coterie train reference",
    version=coterie.__version__,
    console=SafeConsole(),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
COMMANDS: tuple[Callable[..., object], ...] = (*commands.ALL, *experiments.ALL)
for order, command in enumerate(COMMANDS):
    app.command(without_rounding(command), sort_key=order)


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
    tolerate_closed_output()
    # A user's code may raise anything, with any text.
    sys.excepthook = lambda *error: console.print(
        "".join(traceback.format_exception(*error)), end=""
    )
    sys.exit(run(sys.argv[1:]))
