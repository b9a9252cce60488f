"""A run's folder: its config, its metrics and its status."""

import contextlib
import errno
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
from coterie._internal.fingerprints import Fingerprint
from coterie.errors import InputError
from coterie.runs import identity, locations
from coterie.runs.files import avoid_devices, write_atomically
from coterie.runs.migrations import upgrade_config
from coterie.runs.records import Record

Location = str | os.PathLike[str]

CONFIG, METRICS, STATUS = locations.CONFIG, "metrics.jsonl", "status.json"
POLICY, BEST, CHECKPOINT = "policy.safetensors", "best.safetensors", "checkpoint"
LOCK, SOFT_LOCK = ".lock", ".soft-lock"
SOFT_LOCK_SECONDS = 0.2  # the first try may only clear the lock of a killed process
MAX_TOML_BYTES, MAX_TOML_DEPTH = 4 * 10**6, 32
KEY_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+"""
LONG_KEY = re.compile(rf"(?m)(?:^|[{{,])[ \t\[]*+(?:{KEY_PART}){{{MAX_TOML_DEPTH + 1}}}")


@dataclass(frozen=True)
class Run:
    """A handle on a run's folder. It can be passed wherever a path can."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    @classmethod
    def open(cls, location: Location) -> Run:
        path = Path(location).expanduser()
        if not (path / CONFIG).is_file():
            cause = f"it has no {CONFIG}" if path.is_dir() else "there is no such folder"
            raise InputError(f"'{path}' is not a run: {cause}. Give a folder that training made.")
        return cls(path)

    @classmethod
    def claim(cls, out: Location | None, name: str) -> Run:
        """Make `out`, or else a new folder under `runs/` whose name starts with `name`."""
        try:
            path = _new_folder(name) if out is None else Path(out).expanduser()
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise _cannot_write(out or "runs", error) from None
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
            held = _acquire_lock(self.path)
        except filelock.Timeout as taken:
            # Nothing here can tell whether a soft lock's holder on another machine is alive.
            soft = Path(taken.lock_file).name == SOFT_LOCK
            raise InputError(
                f"Another process is training in '{self.path}'. Stop it, or wait for it to end."
                + (f" If it was killed on another machine, delete '{taken.lock_file}'." * soft)
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to '{self.path}': {error.strerror}.") from None
        with held:
            yield

    @property
    def config(self) -> dict[str, Any]:
        """Its settings. If its project was copied or moved, they name that project's files."""
        text = _read_text(self.path / CONFIG)
        config = _parse_toml(text, self.path / CONFIG)
        if not config or (self.path / POLICY).exists():
            self._require_whole(config)
        return upgrade_config(locations.relocated(config, text, self.path))

    def whole_config(self) -> dict[str, Any]:
        """`config`, to train with."""
        self._require_whole(config := self.config)
        return config

    def _require_whole(self, config: Mapping[str, Any]) -> None:
        """A config that was cut short may still be TOML, and would mean default settings."""
        last = config.get("run")
        if not (isinstance(last, dict) and "tensorboard" in last and "environment" in config):
            raise InputError(
                f"'{self.path / CONFIG}' is empty or cut short: a run's has every setting, from "
                "environment to run.tensorboard. Restore it, or copy another seed's."
            )

    @property
    def metrics(self) -> list[Record]:
        """One record per evaluation. A line that a crash left unfinished is not one."""
        path, records = self.path / METRICS, []
        for line in path.read_bytes().splitlines() if path.exists() else []:
            if _has_shape(record := _parse_json(line), step=int):
                records.append(Record(record))
        return records

    @property
    def last_record(self) -> Record:
        """Empty if there has been no evaluation."""
        return (self.metrics or [Record()])[-1]

    @property
    def status(self) -> dict[str, Any]:
        """`state` is running (or killed), interrupted, stopped, failed or finished."""
        with contextlib.suppress(OSError):
            status = _parse_json((self.path / STATUS).read_bytes())
            if _has_shape(status, state=str) and identity.is_well_formed(status):
                return status
        return {"state": "running"}

    @property
    def code(self) -> dict[str, str]:
        """What it was trained on, which with its settings identifies it in sweeps and reports."""
        code = identity.summary(status := self.status)
        if code and identity.is_released(status):
            return identity.tied_to_folder(code, self.config)
        return code

    def report_code_changes(self, fingerprints: Mapping[str, Fingerprint]) -> None:
        options = {f"env.{key}": value for key, value in self.config.get("env", {}).items()}
        for name in identity.changed(self.status, identity.Code(fingerprints, options)):
            notice(f"The {identity.describe(name)} has changed since '{self}' was trained.")

    def create(
        self, config: Mapping[str, Any], code: Mapping[str, str], state: str, **details: Any
    ) -> None:
        """Write a new run's first files, or else none of them."""
        try:
            self.write_config(config)
            self.set_status(state, **identity.started(config["environment"], code), **details)
        except OSError as error:
            with contextlib.suppress(OSError):
                for name in (CONFIG, LOCK, SOFT_LOCK):
                    (self.path / name).unlink(missing_ok=True)
                self.path.rmdir()
            raise _cannot_write(self, error) from None

    def write_config(self, config: Mapping[str, Any]) -> None:
        text = locations.header(config, self.path) + tomli_w.dumps(config)
        write_atomically(self.path / CONFIG, text.encode())

    def set_status(self, state: str, **details: Any) -> None:
        status = {**self.status, "error": None, "state": state, **details}
        write_atomically(self.path / STATUS, json.dumps(status, indent=2).encode())

    def log(self, record: Mapping[str, Any]) -> None:
        with (self.path / METRICS).open("ab") as file:
            file.write(_line(record))

    def drop_unfinished_line(self) -> None:
        """So that the next record does not join what a crash left behind."""
        write_atomically(self.path / METRICS, b"".join(map(_line, self.metrics)))


def read_toml(location: Location) -> dict[str, Any]:
    """A run's own config is read as `Run.config` reads it."""
    if (path := Path(location).expanduser()).name == CONFIG and is_run(path.parent):
        return Run(path.parent).whole_config()
    return _parse_toml(_read_text(location), location)


def is_run(folder: Path) -> bool:
    """A config.toml alone is not enough, as many projects have one."""
    exists = os.path.isfile  # unlike Path.is_file, it does not raise where access is denied
    return exists(folder / CONFIG) and (exists(folder / STATUS) or exists(folder / METRICS))


def slug(name: str) -> str:
    """A name, which may be a reference to a user's file, made fit for a folder."""
    last = re.split(r"[/\\]", name)[-1].replace(".py:", ":")
    return avoid_devices(re.sub(r"[^\w.=-]+", "-", last).strip("-."))


def _acquire_lock(folder: Path) -> contextlib.AbstractContextManager[Any]:
    """A soft lock has its own file, as it would take one that `flock` left behind to be held."""
    try:
        if filelock.FileLock is not filelock.SoftFileLock:
            return filelock.FileLock(folder / LOCK, fallback_to_soft=False).acquire(timeout=0)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    return filelock.SoftFileLock(folder / SOFT_LOCK).acquire(timeout=SOFT_LOCK_SECONDS)


def _read_text(location: Location) -> str:
    try:
        with Path(location).expanduser().open("rb") as file:
            data = file.read(MAX_TOML_BYTES + 1)
        if len(data) > MAX_TOML_BYTES:
            raise InputError(
                f"'{location}' is over {MAX_TOML_BYTES // 10**6} MB: too large for settings."
            )
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise InputError(f"Cannot read '{location}': {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"'{location}' is not UTF-8 text. Save it as UTF-8.") from None


def _parse_toml(text: str, location: Location) -> dict[str, Any]:
    too_deep = InputError(f"'{location}' nests tables or lists more than {MAX_TOML_DEPTH} deep.")
    if LONG_KEY.search(text):  # parsing one takes time and memory as the square of its length
        raise too_deep
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"'{location}' is not valid TOML: {error}.") from None
    level: list[Any] = [table]
    for _ in range(MAX_TOML_DEPTH + 1):
        inner = (x.values() if isinstance(x, dict) else x for x in level)
        level = [x for values in inner for x in values if isinstance(x, dict | list)]
    if level:
        raise too_deep
    return table


def _parse_json(data: bytes) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(data)
    return None


def _has_shape(value: Any, **types: type) -> bool:
    return isinstance(value, dict) and all(type(value.get(k)) is t for k, t in types.items())


def _cannot_write(where: object, error: OSError) -> InputError:
    return InputError(f"Cannot write a run to '{where}': {error.strerror}. Choose another --out.")


def _line(record: Mapping[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"


def _new_folder(name: str) -> Path:
    Path("runs").mkdir(exist_ok=True)
    for count in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (path := Path("runs", f"{name}-{count}")).mkdir()
            break
    return path
