"""`export`, and the names of its files."""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import compress, count
from pathlib import Path

from coterie.errors import InputError
from coterie.runs.files import avoid_devices, write_output
from coterie.runs.folder import Location
from coterie.runs.saved_policy import SavedPolicy

MAX_STEM = 48  # characters, of up to four bytes each


def export(
    run: Location, *, out: Location, best: bool = False, actions: str | None = None
) -> dict[str, Path]:
    """Write each agent's policy into the folder `out`, and give the files by agent.

    With a channel, each sender has a second file, under `AGENT.speak`.
    It replaces an earlier export there. `actions` is `greedy` or `sampled`; by default, as the
    policy records.
    """
    if find_spec("onnx") is None:
        raise InputError("Exporting needs ONNX. Install it with: pip install 'coterie[onnx]'")
    from coterie.exporting.agent import acting_model, speaking_model

    saved, folder = SavedPolicy.load(run, best, actions), Path(out).expanduser()
    paths = {agent: folder / f"{stem}.onnx" for agent, stem in _stems(saved.spec.agents).items()}
    models = {path: acting_model(saved, agent, path.name) for agent, path in paths.items()}
    for agent in compress(
        saved.spec.agents, saved.spec.channel.sends if saved.spec.channel else ()
    ):
        path = paths[f"{agent}.speak"] = paths[agent].with_suffix(".speak.onnx")
        models[path] = speaking_model(saved, agent, path.name)
    earlier = [*filter(_is_export, folder.glob("*.onnx"))]
    for path in models:
        if path.exists() and not any(map(path.samefile, earlier)):
            raise InputError(
                f"'{path}' is not from an earlier export, and nothing was changed. "
                "Move it, or choose another folder."
            )
    for path, model in models.items():
        write_output(path, model.SerializeToString())
    for path in earlier:
        if not any(map(path.samefile, models)):
            path.unlink()
    return paths


def _is_export(path: Path) -> bool:
    """Whether `export` wrote this file, under this name. A renamed copy is its user's."""
    import onnx

    try:
        model = onnx.load(path, load_external_data=False)
    except Exception:
        return False
    notes = {entry.key: entry.value for entry in model.metadata_props}
    written_as = notes.get("file", f"{_safe(notes.get('agent', ''))}.onnx")
    return model.producer_name == "coterie" and path.name == written_as


def _stems(agents: Sequence[str]) -> dict[str, str]:
    """File names that are safe on any system, and distinct even where case is ignored."""
    stems, taken = dict.fromkeys(agents, ""), set()
    # Names that are safe already choose first, so that no agent's file bears another's name.
    for agent in sorted(agents, key=lambda name: _safe(name) != name):
        stem, numbers = _safe(agent), count(2)
        while stem.casefold() in taken:
            stem = f"{_safe(agent)}-{next(numbers)}"
        stems[agent] = stem
        taken.add(stem.casefold())
    return stems


def _safe(name: str) -> str:
    return avoid_devices(re.sub(r"[^\w-]+", "_", name)[:MAX_STEM] or "agent")
