"""One function per command. Its docstring is its help, and the work is the Python API's."""

from typing import Annotated, Literal

from cyclopts import Parameter

import coterie
from coterie.cli import printing
from coterie.cli.arguments import Assignments, Flag, parse_assignments, stdout_to_stderr
from coterie.cli.language_printing import print_language

Actions = Literal["greedy", "sampled"] | None


def train(
    env: str | None = None,
    /,
    *,
    algo: str | None = None,
    recipe: str | None = None,
    curriculum: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    out: str | None = None,
    config: str | None = None,
    assignments: Assignments = (),
    init: str | None = None,
) -> None:
    """Train a team.

    Args:
        env: A name from `coterie list`, or file.py:function that makes your own.
        algo: A name from `coterie list`, or file.py:preset. Each environment has a default.
        recipe: tuned (the default), paper for the publication's settings, or general for no tuning.
        curriculum: landmarks, roles, lexicon, or a TOML file of stages.
        seed: Decides all that is random. By default 0.
        steps: Environment steps, summed over parallel copies.
        out: The run's folder. By default a new one under runs/.
        config: A TOML file of settings, such as a run's config.toml.
        assignments: KEY=VALUE, such as learner.gamma=0.9 or env.agents=4. May be repeated.
        init: A run whose networks to start from.
    """
    run = coterie.train(
        env,
        algo=algo,
        recipe=recipe,
        curriculum=curriculum,
        seed=seed,
        steps=steps,
        out=out,
        config=config,
        settings=parse_assignments(assignments),
        init=init,
    )
    printing.training_result(run)


def resume(run: str, /, *, steps: int | None = None, env: str | None = None) -> None:
    """Continue a run exactly where it stopped.

    Args:
        run: The run's folder.
        steps: Train to this many steps in all, which extends a finished run.
        env: Your own environment, if its file has moved.
    """
    printing.training_result(coterie.resume(run, steps=steps, env=env))


def eval_(
    run: str,
    /,
    *,
    episodes: int = 100,
    seed: int = 0,
    messages: Literal["normal", "mute", "shuffle"] = "normal",
    actions: Actions = None,
    best: Flag = False,
    env: str | None = None,
    assignments: Assignments = (),
    json: Flag = False,
) -> None:
    """Score a run's policy.

    Args:
        run: The run's folder.
        episodes: How many to play.
        seed: Decides the episodes.
        messages: Let listeners hear their speaker, nothing, or another episode's speaker.
        actions: By default, the way that the policy records.
        best: Use the policy that evaluated best, not the latest.
        env: Another environment with the same spaces.
        assignments: env.KEY=VALUE, channel.drop or channel.noise. May be repeated.
        json: Print one JSON object.
    """
    with stdout_to_stderr():
        scores = coterie.evaluate(
            run,
            episodes=episodes,
            seed=seed,
            messages=messages,
            actions=actions,
            best=best,
            env=env,
            settings=parse_assignments(assignments),
        )
    (printing.as_json if json else printing.scores)(scores)


def watch(
    run: str,
    /,
    *,
    out: str | None = None,
    seconds: float = 12.0,
    seed: int = 0,
    actions: Actions = None,
    best: Flag = False,
    env: str | None = None,
    assignments: Assignments = (),
) -> None:
    """Write a GIF of a run's team at work.

    Args:
        run: The run's folder.
        out: The GIF. By default watch.gif in the run's folder.
        seconds: About how long it plays.
        seed: Decides the episodes.
        actions: By default, the way that the policy records.
        best: Use the policy that evaluated best, not the latest.
        env: Another environment with the same spaces.
        assignments: env.KEY=VALUE, channel.drop or channel.noise. May be repeated.
    """
    settings = parse_assignments(assignments)
    path = coterie.watch(
        run,
        out=out,
        seconds=seconds,
        seed=seed,
        actions=actions,
        best=best,
        env=env,
        settings=settings,
    )
    printing.files_written([path])
    _say_actions(run, best, actions)


def language(
    run: str,
    /,
    *,
    other: Annotated[
        tuple[str, ...], Parameter(name="--with", negative="", json_list=False, show_default=False)
    ] = (),
    silent: str | None = None,
    episodes: int | None = None,
    best: Flag = False,
    env: str | None = None,
    json: Flag = False,
) -> None:
    """Show what each symbol tells, who listens, and whether messages help.

    Args:
        run: The run's folder.
        other: Another run, whose agents listen to these and speak to them. May be repeated.
        silent: A run that was trained in silence, whose score talking has to beat.
        episodes: How many to play for each metric. By default 500, or fewer if they are long.
        best: Use the policies that evaluated best, not the latest.
        env: Your own environment, if its file has moved.
        json: Print one JSON object.
    """
    with stdout_to_stderr():
        report = coterie.language(
            run, other=other, silent=silent, episodes=episodes, best=best, env=env
        )
    (printing.as_json if json else print_language)(report)


def check(env: str, /, *, assignments: Assignments = (), json: Flag = False) -> int:
    """Step an environment briefly, and say whether and how it can be trained.

    Args:
        env: A built-in name, or file.py:function that makes your own.
        assignments: env.KEY=VALUE, its options. May be repeated.
        json: Print one JSON object.
    """
    with stdout_to_stderr():
        result = coterie.check(env, settings=parse_assignments(assignments))
    (printing.as_json if json else printing.environment_check)(result)
    return 1 if result["error"] else 0


def export(run: str, /, *, out: str, best: Flag = False, actions: Actions = None) -> None:
    """Write one ONNX file per agent.

    Args:
        run: The run's folder, or a policy file.
        out: The folder for the files.
        best: Use the policy that evaluated best, not the latest.
        actions: By default, the way that the policy records.
    """
    printing.files_written(coterie.export(run, out=out, best=best, actions=actions).values())
    _say_actions(run, best, actions)


def list_(*, json: Flag = False) -> None:
    """List the built-in environments and algorithms.

    Args:
        json: Print one JSON object.
    """
    (printing.as_json if json else printing.listing)(coterie.listing())


def _say_actions(run: str, best: bool, actions: Actions) -> None:
    from coterie.runs.saved_policy import recorded_actions  # it is slow to import

    printing.line(f"Its actions are {actions or recorded_actions(run, best)}.")


ALL = (train, resume, eval_, watch, language, check, export, list_)
