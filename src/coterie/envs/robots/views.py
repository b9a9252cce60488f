"""Who sees which entries, and how the views of all copies are cut from one table of readings."""

from collections.abc import Sequence

import numpy as np

from coterie.envs.robots.moment import Moment, Probe, Reader
from coterie.envs.robots.options import RobotOptions
from coterie.envs.robots.senses import Entry, Sensors
from coterie.spec import Observation, View


def seen_from(joints: Sequence[str], sensors: Sensors, options: RobotOptions) -> list[Entry]:
    """What the agent that owns `joints` sees: by distance, then joint name, then category."""
    if options.k == "all":
        return sensors.state(full=True)
    entries = [
        entry
        for distance, ring in enumerate(sensors.skeleton.rings(joints, options.k))
        for joint in ring
        for category in options.categories_at(distance)
        for entry in sensors.of_joint(joint, category)
    ]
    entries += [entry for joint in sorted(joints) for entry in sensors.shown_to(joint)]
    if options.torso:
        entries += sensors.of_joints(sensors.skeleton.torso(joints))

    # Joints that move the same body would each show that body.
    unique: dict[tuple[Reader, int], Entry] = {}
    for entry in entries:
        unique.setdefault((entry.reader, entry.column), entry)
    return list(unique.values())


class Views:
    """Reads each source once into a float32 table; every observation is some of its columns."""

    def __init__(
        self, groups: Sequence[Sequence[Sequence[Entry]]], state: Sequence[Entry], probe: Probe
    ) -> None:
        """`groups[group][agent]` is what that agent sees."""
        seen = [entry for group in groups for agent in group for entry in agent]
        self._readers = list(dict.fromkeys(entry.reader for entry in [*state, *seen]))
        widths = [read(probe)[0].size for read in self._readers]
        starts = dict(zip(self._readers, np.cumsum([0, *widths]), strict=False))

        def columns(entries: Sequence[Entry]) -> np.ndarray:
            return np.array([starts[entry.reader] + entry.column for entry in entries], np.intp)

        self._groups = [np.stack([columns(agent) for agent in group]) for group in groups]
        self._state = columns(state)

    def read(self, now: Moment) -> np.ndarray:
        readings = [read(now) for read in self._readers]
        rows = [r if r.ndim == 2 else r.reshape(len(r), -1) for r in readings]
        return np.concatenate(rows, axis=1, dtype=np.float32)

    def cut(self, table: np.ndarray, alive: np.ndarray) -> View:
        observations = tuple([Observation(table.take(columns, 1)) for columns in self._groups])
        return View(observations, alive, table.take(self._state, 1))
