"""What runs inside a worker: `python -m coterie.envs.adapters.pettingzoo.worker CHANNEL PARENT`."""

import pickle
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from coterie._internal import processes
from coterie._internal.pickling import pickle_by_value
from coterie.envs.adapters.pettingzoo.arrays import Parcel, arrays_in
from coterie.envs.adapters.pettingzoo.batch import Batch
from coterie.envs.adapters.pettingzoo.making import hush
from coterie.envs.adapters.pettingzoo.pool import listener
from coterie.envs.adapters.pettingzoo.rehearsal import rehearse
from coterie.errors import InputError, RunError


class Share:
    """One simulator's copies in this worker. Each method answers the request of its name."""

    def open(self, shipped: bytes, indices: range, max_steps: int) -> None:
        self.blueprint = blueprint = pickle.loads(shipped)
        self.actions = blueprint.spec.zero_actions(len(indices))
        self.batch = Batch(blueprint, indices, blueprint.blank_step(len(indices)), max_steps)
        self.inbox, self.outbox = Parcel(arrays_in(self.actions)), Parcel(arrays_in(self.batch.out))

    def rehearse(self) -> bytes:
        return rehearse(self.blueprint)

    def reset(self, seed: int) -> bytes:
        self.batch.reset(seed)
        return self.outbox.pack()

    def step(self, actions: bytes) -> bytes:
        self.inbox.unpack(actions)
        self.batch.step(self.actions)
        return self.outbox.pack()

    def close(self) -> None:
        self.batch.close()


def serve(channel: Connection) -> None:
    shares: dict[int, Share] = {}
    listen = listener(channel)
    with suppress(EOFError, ConnectionError):  # the parent has hung up
        while True:
            key, request, arguments = pickle.loads(listen())
            share = shares.pop(key) if request == "close" else shares.setdefault(key, Share())
            try:
                reply = pickle.dumps(getattr(share, request)(*arguments))
            except Exception as error:
                reply = _pack_error(error)
            channel.send_bytes(reply)


def _pack_error(error: Exception) -> bytes:
    """Pickles drop tracebacks, so this one travels as a note."""
    note = "In a worker process:\n" + "".join(traceback.format_exception(error)).rstrip()
    if not isinstance(error, InputError | RunError):
        error.add_note(note)
    try:
        packed = pickle_by_value(error)
        pickle.loads(packed)
    except Exception:
        return pickle.dumps(RunError(note))
    return packed


if __name__ == "__main__":
    hush()
    serve(processes.attach())
