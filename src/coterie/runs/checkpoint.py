"""Checkpoints: the two latest states, and the pieces of replay that they need.

Replay is in time order, so each checkpoint writes only the rows that are new. A state file is
written last and names its pieces; until it is in place, the checkpoint before is the latest.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from coterie._internal.compilation import compiled
from coterie._internal.console import notice
from coterie.errors import InputError
from coterie.learners.replay import ReplayBuffer, Storage
from coterie.runs.files import Arrays, DamagedFile, load_arrays, save_arrays

PIECE_BYTES = 32 * 2**20  # bounds the memory that saving and loading need

Piece = tuple[int, int]  # of replay, in one file: the rounds from the first up to the second


class Checkpoint(NamedTuple):
    rounds: int
    arrays: Arrays
    metadata: dict[str, Any]
    storage: Storage


class Checkpointer:
    def __init__(self, folder: Path, buffer: ReplayBuffer) -> None:
        self.folder, self.buffer = folder, buffer
        self.piece_rows = int(
            np.clip(PIECE_BYTES // (buffer.transition_bytes * buffer.copies), 1, buffer.rows)
        )
        self.rewrite_last_row = False  # set it if that row has changed since it was saved
        self.latest: tuple[int, list[Piece]] | None = None  # its rounds, and its pieces

    def save(self, checkpoint: Checkpoint) -> None:
        rounds, rows = checkpoint.rounds, self.buffer.rows
        written, earlier = self.latest or (0, [])
        self.folder.mkdir(exist_ok=True)
        pieces = [piece for piece in earlier if piece[1] > rounds - rows]
        before = set(self.folder.iterdir())
        try:
            for first, end in self._split(
                max(written - self.rewrite_last_row, rounds - rows), rounds
            ):
                span = slice(first % rows, first % rows + end - first)
                new = {name: _rows(array, span) for name, array in checkpoint.storage.items()}
                save_arrays(self._piece_file((first, end)), new, {})
                pieces.append((first, end))
            metadata = {**checkpoint.metadata, "rounds": rounds, "pieces": pieces}
            save_arrays(self._state_file(rounds), checkpoint.arrays, metadata)
        except OSError:
            self._keep_only(before)  # give a full disk its room back
            raise
        if self.latest is None or rounds != written:
            self._keep_only(self._files(written, earlier) | self._files(rounds, pieces))
        self.latest, self.rewrite_last_row = (rounds, pieces), False

    def load(self) -> Checkpoint | None:
        """The latest checkpoint that is whole, or None if none was ever written."""
        problems: list[str] = []
        for path in state_files(self.folder):
            try:
                arrays, metadata = load_arrays(path)
                pieces = [(first, end) for first, end in metadata["pieces"]]
                storage = self._read(pieces)
            except DamagedFile as problem:
                problems.append(str(problem))
                continue
            if problems:
                step = metadata["rounds"] * self.buffer.copies
                notice(f"{problems[0]}\nFalling back to the checkpoint at step {step:,}.")
            self.latest = (metadata["rounds"], pieces)
            return Checkpoint(metadata["rounds"], arrays, metadata, storage)
        if problems:
            raise InputError(
                f"{problems[0]}\nNo earlier checkpoint is whole. To go on from the saved networks, "
                "train with --config on this run's config.toml and --init on its folder."
            )
        return None

    def _read(self, pieces: list[Piece]) -> Storage:
        def put(storage: Storage, rows: Any, new: Storage) -> Storage:
            return jax.tree.map(lambda old, x: old.at[rows].set(x, mode="drop"), storage, new)

        storage, fill = self.buffer.empty(), compiled(put, donate_argnums=0)
        for first, end in pieces:
            new, _ = load_arrays(self._piece_file((first, end)))
            if {k: v.shape[1:] for k, v in new.items()} != {
                k: v.shape[1:] for k, v in storage.items()
            } or end - first > self.piece_rows:
                raise InputError(
                    f"The replay in '{self.folder}' does not fit the run's settings. "
                    "Undo any change to config.toml or to the environment."
                )
            # Padded to one size, so that it is compiled once; the padding's rows are dropped.
            spare = self.piece_rows - (end - first)
            rows = np.r_[np.arange(first, end) % self.buffer.rows, np.full(spare, self.buffer.rows)]
            padded = {k: np.pad(v, [(0, spare), (0, 0), (0, 0)]) for k, v in new.items()}
            storage = jax.block_until_ready(fill(storage, rows, padded))
        return storage

    def _split(self, first: int, end: int) -> Iterator[Piece]:
        """Pieces that are small enough, and that do not wrap around the ring."""
        while first < end:
            length = min(self.piece_rows, end - first, self.buffer.rows - first % self.buffer.rows)
            yield first, first + length
            first += length

    def _keep_only(self, files: set[Path]) -> None:
        # States go first, so that none is ever left without its pieces.
        for path in sorted(set(self.folder.glob("*.safetensors*")) - files, reverse=True):
            with contextlib.suppress(OSError):
                path.unlink()

    def _files(self, rounds: int, pieces: list[Piece]) -> set[Path]:
        return {self._state_file(rounds), *map(self._piece_file, pieces)}

    def _state_file(self, rounds: int) -> Path:
        return self.folder / f"state-{rounds:010}.safetensors"

    def _piece_file(self, piece: Piece) -> Path:
        return self.folder / f"replay-{piece[0]:010}-{piece[1]:010}.safetensors"


def state_files(folder: Path) -> list[Path]:
    """The latest first."""
    return sorted(folder.glob(f"state-{'[0-9]' * 10}.safetensors"), reverse=True)


def saved_rounds(folder: Path) -> int | None:
    """Those of the latest checkpoint, if there is one."""
    return next((int(path.stem.removeprefix("state-")) for path in state_files(folder)), None)


def _rows(array: jax.Array, rows: slice) -> np.ndarray:
    """On a CPU this is a view, and copies nothing."""
    on_cpu = jax.default_backend() == "cpu"
    return np.asarray(array)[rows] if on_cpu else np.asarray(array[rows])
