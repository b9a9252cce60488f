"""Files that are either whole or absent, and arrays saved with a version and a checksum."""

import contextlib
import json
import os
import re
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from coterie.errors import InputError
from coterie.runs import migrations

FORMAT_VERSION = 2

Arrays = dict[str, np.ndarray]


class DamagedFile(InputError):
    """A file is missing, cut short or altered."""


def write_atomically(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.partial")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _replace(draft: Path, path: Path) -> None:
    """Windows refuses while another process reads the file, as a sweep does to show progress."""
    for pause in (0.01, 0.1, 0.5, 2):
        with contextlib.suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(pause)
    draft.replace(path)


def avoid_devices(name: str) -> str:
    """Windows keeps some names for devices, whatever their extension."""
    return re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", r"\1_", name)


def write_output(path: Path, data: bytes) -> None:
    """A file whose place the user chose, so that a failure is theirs to remedy."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    except OSError as error:
        raise InputError(
            f"Cannot write '{path}': {error.strerror}. Choose another place."
        ) from None


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(metadata)
    header = {
        "format_version": str(FORMAT_VERSION),
        "coterie": text,
        "checksum": _checksum(arrays, text),
    }
    write_atomically(path, safetensors.numpy.save(arrays, header))


def load_arrays(path: Path) -> tuple[Arrays, dict[str, Any]]:
    """The arrays, by their names in the current format, and the metadata saved with them."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            version = header.get("format_version", "")
            if version.isdigit() and int(version) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, and this Coterie reads up to "
                    f"{FORMAT_VERSION}. Upgrade Coterie to open it."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise DamagedFile(f"{path} is damaged or missing: {error}") from None
    if "coterie" not in header:
        raise DamagedFile(f"{path} was not saved by Coterie.")
    if header.get("checksum") != _checksum(arrays, header["coterie"]):
        raise DamagedFile(f"{path} is damaged: its contents do not match its checksum.")
    arrays = migrations.rename_arrays(arrays) if version == "1" else arrays
    return arrays, json.loads(header["coterie"])


def _checksum(arrays: Mapping[str, np.ndarray], text: str) -> str:
    total = zlib.crc32(text.encode())
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"
