"""Which entries each agent observes, and how the views of all copies are built from them."""

from collections.abc import Sequence

import numpy as np

from coterie.envs.robots.data import FieldRecorder, PhysicsData, Reader
from coterie.envs.robots.options import RobotOptions
from coterie.envs.robots.senses import Entry, EntryLookup
from coterie.spec import Observation, View


def observed_entries(
    joints: Sequence[str], lookup: EntryLookup, options: RobotOptions
) -> list[Entry]:
    """What the agent that owns `joints` sees: by distance, then joint name, then category."""
    if options.k == "all":
        return lookup.state(full=True)
    entries = [
        entry
        for distance, at_distance in enumerate(lookup.graph.by_distance(joints, options.k))
        for joint in at_distance
        for category in options.categories_at(distance)
        for entry in lookup.of_joint(joint, category)
    ]
    entries += [entry for joint in sorted(joints) for entry in lookup.shown_to(joint)]
    if options.torso:
        entries += lookup.of_joints(lookup.graph.torso(joints))

    # Joints that move the same body would each show that body.
    unique: dict[tuple[Reader, int], Entry] = {}
    for entry in entries:
        unique.setdefault((entry.reader, entry.column), entry)
    return list(unique.values())


class ViewBuilder:
    """Calls each reader once into a float32 table; every observation is some of its columns."""

    def __init__(
        self,
        groups: Sequence[Sequence[Sequence[Entry]]],
        state: Sequence[Entry],
        recorder: FieldRecorder,
    ) -> None:
        """`groups[group][agent]` is what that agent sees."""
        observed = [entry for group in groups for agent in group for entry in agent]
        self._readers = list(dict.fromkeys(entry.reader for entry in [*state, *observed]))
        widths = [read(recorder)[0].size for read in self._readers]
        starts = dict(zip(self._readers, np.cumsum([0, *widths]), strict=False))

        def columns(entries: Sequence[Entry]) -> np.ndarray:
            return np.array([starts[entry.reader] + entry.column for entry in entries], np.intp)

        self._groups = [np.stack([columns(agent) for agent in group]) for group in groups]
        self._state = columns(state)

    def read(self, data: PhysicsData) -> np.ndarray:
        readings = [read(data) for read in self._readers]
        rows = [r if r.ndim == 2 else r.reshape(len(r), -1) for r in readings]
        return np.concatenate(rows, axis=1, dtype=np.float32)

    def build(self, table: np.ndarray, alive: np.ndarray) -> View:
        observations = tuple([Observation(table.take(columns, 1)) for columns in self._groups])
        return View(observations, alive, table.take(self._state, 1))
