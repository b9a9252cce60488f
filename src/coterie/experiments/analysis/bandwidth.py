"""What talking is worth: scores by bits per step, beside a team that was trained in silence."""

from typing import Any

import numpy as np

from coterie.experiments.analysis import statistics
from coterie.experiments.analysis.pooling import Method, Task, differing_keys, group_by

SIZE_KEYS = ("channel.symbols", "channel.length", "channel.cost")  # which vary along a curve


def bandwidth_curves(task: Task) -> list[dict[str, Any]]:
    """One for each set of methods that differ only in how much their channel carries."""
    methods, curves = task.scored_methods, []
    talking = [method for method in methods if "channel.symbols" in method.settings]
    keys = [key for key in differing_keys(talking) if key not in SIZE_KEYS]
    for peers in group_by(talking, lambda method: tuple(map(method.settings.get, keys))):
        plain = {k: v for k, v in peers[0].settings.items() if not k.startswith("channel.")}
        silent = [method for method in methods if method.settings == plain]
        labels = (
            f"{key}={peers[0].settings.get(key)}" for key in keys if key.startswith("channel.")
        )
        if len(peers) + len(silent) > 1:
            curves.append(
                {
                    "name": ", ".join([peers[0].base_name, *labels]),
                    "silent": _point(silent[0]) if silent else None,
                    "points": sorted(map(_point, peers), key=lambda point: point["bits_per_step"]),
                }
            )
    return curves


def _point(method: Method) -> dict[str, Any]:
    bits = [result.last_record.get("bits_per_step", 0.0) for result in method.finished]
    return {
        "method": method.name,
        "bits_per_step": float(np.mean(bits)),
        **statistics.bootstrap(statistics.mean, [method.scores]),
    }
