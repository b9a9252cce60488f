import errno
import io
import os
import subprocess
import sys

import pytest
from rich.table import Table
from rich.text import Text

import coterie
from coterie import cli
from coterie._internal.console import SafeConsole
from coterie._internal.streams import Tolerant

HOSTILE = "a\x1b]0;title\x07\x9b2J\x1b[31mb"
CHATTY = """
import sys
from toy_envs import Toy

class Chatty(Toy):
    def step(self, actions):
        print("stepping −", flush=True)
        print("stepping", file=sys.stderr)
        sys.stdout.buffer.write(b"x" * 10_000)
        return super().step(actions)

def broken():
    raise KeyError from ValueError("\\x1b[2J")
"""


def table_of(text):
    table = Table("agent", "return")
    table.add_row(text, "1")
    return table


@pytest.mark.parametrize("kind", [str, Text, table_of])
def test_no_control_character_reaches_the_terminal(kind):
    SafeConsole(file=(file := io.StringIO()), markup=False).print(kind(HOSTILE))
    assert r"a\x1b]0;title" in file.getvalue()
    assert not set(file.getvalue()) & set("\x1b\x07\x9b")


def test_our_own_styles_still_do():
    terminal = SafeConsole(
        file=(file := io.StringIO()), force_terminal=True, color_system="standard"
    )
    terminal.print("done", style="bold")
    assert file.getvalue() == "\x1b[1mdone\x1b[0m\n"


def test_an_error_shows_a_path_as_text(capsys):
    assert cli.run(["train", "--config", "\x1b[2J.toml"]) == 2
    assert r"Cannot read '\x1b[2J.toml'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("encoding", "shown"),
    [("ascii", r"-1 \xe9 \u732b \udcff"), ("cp1252", r"-1 é \u732b \udcff")],
)
def test_any_encoding_can_be_written(encoding, shown):
    file = io.TextIOWrapper(io.BytesIO(), encoding, newline="")
    SafeConsole(file=file).print("−1 é 猫 \udcff")
    assert file.buffer.getvalue().decode(encoding) == shown + "\n"


@pytest.fixture(params=["pipe", "openpty"])
def unread(request):
    """The descriptor of a pipe whose reader has left, or of a terminal that has hung up."""
    reader, writer = getattr(os, request.param)()
    os.close(reader)
    yield writer
    os.close(writer)


def test_the_console_goes_on_when_nobody_reads(unread):
    with open(unread, "w", closefd=False) as file:
        SafeConsole(file=file).print("lost")
        file.write("and so is this, with no error as the file is closed")


def test_a_full_disk_is_not_mistaken_for_that():
    class Full(io.StringIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        Tolerant(Full()).write("a result")


def command(tmp_path, *arguments, **streams):
    (tmp_path / "chatty.py").write_text(CHATTY, "utf-8")
    variables = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": "ascii"}
    return subprocess.run(
        [sys.executable, "-m", "coterie", *arguments],
        cwd=tmp_path,
        env=os.environ | variables,
        **streams,
    )


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_training_ends_well_when_nobody_reads(workers, unread, tmp_path):
    settings = [f"--set=run.{each}" for each in ("envs=2", f"workers={workers}")]
    arguments = ["train", "chatty.py:Chatty", "--steps=40", "--out=run", *settings]
    assert command(tmp_path, *arguments, stdout=unread, stderr=unread).returncode == 0
    assert coterie.Run(tmp_path / "run").status["state"] == "finished"


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["list"], ["list", "--json"], ["--help"]])
def test_a_closed_stdout_prints_no_traceback(arguments, unread, tmp_path):
    done = command(tmp_path, *arguments, stdout=unread, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.slow
def test_a_traceback_from_a_users_code_is_shown_as_text(tmp_path):
    done = command(tmp_path, "check", "chatty.py:broken", capture_output=True, text=True)
    assert done.returncode == 1
    assert r"ValueError: \x1b[2J" in done.stderr
