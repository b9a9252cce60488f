"""The main module of a worker process that steps copies of an environment."""

import pickle
import traceback
from collections import defaultdict
from contextlib import suppress

from coterie._internal import processes
from coterie._internal.pickling import pickle_by_value
from coterie.envs.vector.arrays import ArrayPacker
from coterie.envs.vector.isolation import hide_banners
from coterie.envs.vector.pool import busy_wait_reader
from coterie.envs.vector.shard import Shard, trajectory_hash
from coterie.errors import InputError, RunError


class ShardServer:
    """One vector environment's copies in this worker. The parent calls its methods by name."""

    def open(self, pickled_factory: bytes, indices: range, max_steps: int) -> None:
        self.factory = factory = pickle.loads(pickled_factory)
        self.actions, out = factory.spec.zero_actions(len(indices)), factory.zero_step(len(indices))
        self.shard = Shard(factory, indices, out, max_steps)
        self.action_packer, self.result_packer = ArrayPacker(self.actions), ArrayPacker(out)

    def trajectory_hash(self) -> bytes:
        return trajectory_hash(self.factory)

    def reset(self, seed: int) -> bytes:
        self.shard.reset(seed)
        return self.result_packer.pack()

    def step(self, actions: bytes) -> bytes:
        self.action_packer.unpack(actions)
        self.shard.step(self.actions)
        return self.result_packer.pack()

    def close(self) -> None:
        self.shard.close()


def serve(channel: processes.Channel) -> None:
    servers: dict[int, ShardServer] = defaultdict(ShardServer)
    read = busy_wait_reader(channel)
    with suppress(EOFError, ConnectionError):  # the parent has closed the channel
        while True:
            shard_id, method, arguments = pickle.loads(read())
            server = servers.pop(shard_id) if method == "close" else servers[shard_id]
            try:
                reply = pickle.dumps(getattr(server, method)(*arguments))
            except Exception as error:
                reply = _pickle_error(error)
            channel.send_bytes(reply)


def _pickle_error(error: Exception) -> bytes:
    """Pickles drop tracebacks, so this one is attached as a note."""
    note = "In a worker process:\n" + "".join(traceback.format_exception(error)).rstrip()
    if not isinstance(error, InputError | RunError):
        error.add_note(note)
    try:
        pickled = pickle_by_value(error)
        pickle.loads(pickled)
    except Exception:
        return pickle.dumps(RunError(note))
    return pickled


if __name__ == "__main__":
    hide_banners()
    serve(processes.attach())
