"""A run's folder: its config, its metrics and its status."""

import contextlib
import itertools
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import tomli_w

from coterie._internal.console import notice
from coterie.errors import InputError
from coterie.runs.files import avoid_devices, write_atomically
from coterie.runs.migrations import upgrade_config
from coterie.runs.records import Record

Location = str | os.PathLike[str]

CONFIG, METRICS, STATUS = "config.toml", "metrics.jsonl", "status.json"
POLICY, BEST, CHECKPOINT = "policy.safetensors", "best.safetensors", "checkpoint"
FACTORY = "factory"  # the fingerprint of an environment that was given as a Python object


@dataclass(frozen=True)
class Run:
    """A handle on a run's folder. It can be passed wherever a path can."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    @classmethod
    def open(cls, location: Location) -> "Run":
        path = Path(location).expanduser()
        if not (path / CONFIG).is_file():
            cause = f"it has no {CONFIG}" if path.is_dir() else "there is no such folder"
            raise InputError(f"'{path}' is not a run: {cause}. Give a folder that training made.")
        return cls(path)

    @classmethod
    def claim(cls, out: Location | None, name: str) -> "Run":
        """Make `out`, or else a new folder under `runs/` whose name starts with `name`."""
        try:
            path = _new_folder(name) if out is None else Path(out).expanduser()
            path.mkdir(parents=True, exist_ok=True)
            (path / ".lock").touch()
        except OSError as error:
            raise InputError(
                f"Cannot write a run to '{out or 'runs'}': {error.strerror}. Choose another --out."
            ) from None
        return cls(path)

    @staticmethod
    def refuse_taken(out: Location) -> None:
        for name in (CONFIG, METRICS, STATUS, POLICY, BEST, CHECKPOINT):
            if (Path(out).expanduser() / name).exists():
                raise InputError(
                    f"'{out}' already holds a run ({name}), and nothing was changed. "
                    "Choose another --out, or continue that run with `coterie resume`."
                )

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only process that writes here. The lock dies with its holder."""
        try:
            held = filelock.FileLock(self.path / ".lock").acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(
                f"Another process is training in '{self.path}'. Stop it, or wait for it to end."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to '{self.path}': {error.strerror}.") from None
        with held:
            yield

    @property
    def config(self) -> dict[str, Any]:
        return upgrade_config(read_toml(self.path / CONFIG))

    @property
    def metrics(self) -> list[Record]:
        """One record per evaluation. A line that a crash left unfinished is not one."""
        path, records = self.path / METRICS, []
        for line in path.read_bytes().splitlines() if path.exists() else []:
            with contextlib.suppress(ValueError, TypeError):
                records.append(Record(json.loads(line)))
        return records

    @property
    def last_record(self) -> Record:
        """Empty if there has been no evaluation."""
        return (self.metrics or [Record()])[-1]

    @property
    def status(self) -> dict[str, Any]:
        """`state` is running (or killed), interrupted, stopped, failed or finished."""
        try:
            return json.loads((self.path / STATUS).read_bytes())
        except (OSError, ValueError):
            return {"state": "running"}

    @property
    def code(self) -> dict[str, str]:
        """The fingerprints that identify this run in sweeps and reports."""
        return identity_fingerprints(self.status.get("code", {}))

    def changed_code(self, fingerprints: Mapping[str, str]) -> list[str]:
        """Which of these have changed. Not FACTORY's, as calling one may change what it holds."""
        recorded = self.status.get("code", {})
        return [
            k for k, now in fingerprints.items() if k != FACTORY and recorded.get(k, now) != now
        ]

    def report_code_changes(self, fingerprints: Mapping[str, str]) -> None:
        for name in self.changed_code(fingerprints):
            notice(f"The code of the {name} has changed since '{self}' was started.")

    def write_config(self, config: Mapping[str, Any]) -> None:
        write_atomically(self.path / CONFIG, tomli_w.dumps(config).encode())

    def set_status(self, state: str, **details: Any) -> None:
        status = {**self.status, "error": None, "state": state, **details}
        write_atomically(self.path / STATUS, json.dumps(status, indent=2).encode())

    def log(self, record: Mapping[str, Any]) -> None:
        with (self.path / METRICS).open("ab") as file:
            file.write(_line(record))

    def drop_unfinished_line(self) -> None:
        """So that the next record does not join what a crash left behind."""
        write_atomically(self.path / METRICS, b"".join(map(_line, self.metrics)))


def identity_fingerprints(fingerprints: Mapping[str, str]) -> dict[str, str]:
    """A factory's fingerprint covers what it uses of its script, so the rest is free to change."""
    ignored = "environment" if FACTORY in fingerprints else None
    return {name: digest for name, digest in fingerprints.items() if name != ignored}


def read_toml(location: Location) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(location).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read '{location}': {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"'{location}' is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"'{location}' is not valid TOML: {error}.") from None


def slug(name: str) -> str:
    """A name, which may be a reference to a user's file, made fit for a folder."""
    last = re.split(r"[/\\]", name)[-1].replace(".py:", ":")
    return avoid_devices(re.sub(r"[^\w.=-]+", "-", last).strip("-."))


def _line(record: Mapping[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"


def _new_folder(name: str) -> Path:
    Path("runs").mkdir(exist_ok=True)
    for count in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (path := Path("runs", f"{name}-{count}")).mkdir()
            break
    return path
