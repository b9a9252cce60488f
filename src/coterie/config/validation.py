"""Refusing the keys and values that cannot be settings, with what was probably meant."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

import tomli_w

from coterie.config.channel import ChannelSettings
from coterie.config.keys import SECTIONS
from coterie.config.schema import RunSettings, TopLevel
from coterie.errors import InputError, unknown
from coterie.learners.base import Learner
from coterie.learners.registry import BUILT_IN


def check_keys(keys: Iterable[str], learners: Iterable[type[Learner]]) -> None:
    """Each key must be a setting of the run, of the environment, or of one of these learners."""
    known = [
        *TopLevel.model_fields,
        *(f"run.{key}" for key in RunSettings.model_fields),
        *(f"learner.{key}" for learner in learners for key in learner.Settings.model_fields),
        *(f"channel.{key}" for key in ChannelSettings.model_fields),
    ]
    for key in keys:
        if key in known or key.startswith("env."):
            continue
        section, _, last = key.rpartition(".")
        if matches := [full for full in known if full.rpartition(".")[2] == last]:
            raise InputError(f"Unknown setting '{key}'. Did you mean '{matches[0]}'?")
        if section in SECTIONS or difflib.get_close_matches(key.lower(), known, cutoff=0.75):
            raise unknown("setting", key, dict.fromkeys(known))
        raise InputError(
            f"Unknown setting '{key}'. Keys start with learner., channel., run. or env., as in "
            f"env.{last}."
        )


def other_learners_keys(learner: type[Learner]) -> dict[str, str]:
    """The built-in learners' settings that this one lacks, each with the learner that it needs."""
    return {
        f"learner.{key}": f"the {other.__name__} learner"
        for other in reversed(BUILT_IN)
        for key in other.Settings.model_fields.keys() - learner.Settings.model_fields.keys()
    }


def check_savable(options: Mapping[str, Any]) -> None:
    for key, value in options.items():
        try:
            tomli_w.dumps({key: value})
        except TypeError:
            raise InputError(
                f"env.{key} = {value!r} cannot be saved in a config. Give a number, text, list or "
                "table, or bind the value inside the function that makes the environment."
            ) from None
