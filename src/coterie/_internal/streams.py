"""Output that never stops the work: not for its encoding, nor because its reader has gone."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

# A closed pipe or socket, a terminal that has hung up, and a closed pipe on Windows.
READER_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EIO, errno.EINVAL)
ASCII_SIGNS = str.maketrans({"−": "-", "–": "-", "×": "x", "±": "+-", "…": "..."})


class Tolerant:
    """A stream whose output is discarded once its reader has gone."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stream, name)
        return Tolerant(found) if name == "buffer" else found

    def write(self, data: Any) -> int:
        with self._while_read():
            try:
                self._stream.write(data)
            except UnicodeEncodeError:
                self._stream.write(encodable(data, self._stream.encoding))
        return len(data)

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        with self._while_read():
            self._stream.flush()

    @contextlib.contextmanager
    def _while_read(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in READER_GONE:
                raise
            # This also serves whatever holds the stream itself, such as Python's flush at exit.
            with contextlib.suppress(OSError), open(os.devnull, "wb") as null:  # noqa: PTH123
                os.dup2(null.fileno(), self._stream.fileno())


def encodable(text: str, encoding: str) -> str:
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return text.translate(ASCII_SIGNS).encode(encoding, "backslashreplace").decode(encoding)
    return text


def tolerate_closed_output() -> None:
    """Make stdout and stderr `Tolerant`, for the sake of users' code that prints."""
    sys.stdout, sys.stderr = (stream and Tolerant(stream) for stream in (sys.stdout, sys.stderr))


@contextlib.contextmanager
def tolerating_closed_output() -> Iterator[None]:
    """The same for a while, in a process that is not ours."""
    with contextlib.redirect_stdout(sys.stdout), contextlib.redirect_stderr(sys.stderr):
        tolerate_closed_output()
        yield
