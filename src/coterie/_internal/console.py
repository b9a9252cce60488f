"""Messages for the user. They go to stderr, so that stdout holds results alone."""

import re
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.segment import Segment
from rich.text import Text

from coterie._internal.streams import Tolerant, encodable

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and newline


class SafeConsole(Console):
    """Shows any text as text, in any encoding, and goes on when nobody is reading."""

    @property  # type: ignore[misc]
    def file(self) -> Any:
        return Tolerant(super().file)

    def render_str(self, text: str, **options: Any) -> Text:  # type: ignore[override]
        """Strings pass through here before they are measured, so tables stay aligned."""
        return super().render_str(self._printable(text), **options)

    def render(self, *arguments: Any, **options: Any) -> Iterable[Segment]:
        """Everything passes through here."""
        for segment in super().render(*arguments, **options):
            yield (
                segment if segment.control else segment._replace(text=self._printable(segment.text))
            )

    def _printable(self, text: str) -> str:
        escaped = CONTROL_CHARACTERS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)
        return encodable(escaped.replace("\\x0d\n", "\n"), self.encoding)


# Names and paths are the user's text: never markup, and never broken across lines.
console = SafeConsole(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def notice(message: str) -> None:
    console.print(message, style="yellow")


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count / 1e6:,.1f} MB"


def format_number(value: object, missing: str = "undefined") -> str:
    """An integer in full, and a float to at most three decimals, or as 1.2e-03 if it is tiny."""
    if value is None:
        return missing
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else str(value)
    decimals = 3 - sum(abs(value) >= bound for bound in (10, 100, 1000))
    return f"{value:.1e}" if 0 < abs(value) < 0.005 else f"{value:,.{decimals}f}"


def symbol_name(symbol: int) -> str:
    """A to Z, then AA, AB and so on."""
    rounds, letter = divmod(symbol, 26)
    return (symbol_name(rounds - 1) if rounds else "") + chr(ord("A") + letter)
