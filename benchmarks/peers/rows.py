"""The table's rows: what each library is asked to do, and which of its figures is shown."""

from typing import NamedTuple

OURS = "Coterie"


class Job(NamedTuple):
    """A call of one function in a library's `time_*.py`, in a process of its own."""

    library: str
    task: str
    arguments: dict
    cores: int = 1
    cold: bool = False  # with an empty compilation cache
    repeats: int = 0  # of the process, after one that fills the caches; the median counts


class Row(NamedTuple):
    title: str
    figure: str  # update_ms, steps_per_second or seconds
    jobs: list[Job]


def all_rows(seconds, launches, distance, deadline, seed):
    def trainers(workload, *libraries, seconds=seconds, **how):
        arguments = {"workload": workload, "seconds": seconds}
        return [Job(library, "train", arguments, **how) for library in libraries]

    def on_mpe2(job):
        return job._replace(arguments=job.arguments | {"pettingzoo": True})

    def world(copies, *libraries):
        arguments = {"copies": copies, "seconds": seconds}
        jobs = [Job(library, "step_world", arguments) for library in (OURS, *libraries)]
        title = f"W3 world, {copies:,} {'copy' if copies == 1 else 'copies'}"
        return Row(title, "steps_per_second", jobs)

    # BenchMARL comes last, since it alone does not play mpe2.
    w1, *w1_peers = trainers("W1", OURS, "XuanCe", "AgileRL", "BenchMARL")
    w2, *w2_peers = trainers("W2", OURS, "XuanCe", "AgileRL")
    launch, *launch_peers = trainers(
        "W1", OURS, "XuanCe", "AgileRL", "BenchMARL", seconds=0, repeats=launches
    )
    race = {"distance": distance, "deadline": deadline, "seed": seed}
    return {
        "w1-update": Row(
            "W1 update (2×64, batch 1,024)", "update_ms", [w1._replace(task="update"), *w1_peers]
        ),
        "w1-world": Row(
            "W1 end to end, on the built-in world", "steps_per_second", [w1, *w1_peers]
        ),
        "w1-mpe2": Row("W1 end to end, on mpe2", "steps_per_second", [on_mpe2(w1), *w1_peers[:-1]]),
        "w1-two-cores": Row(
            "W1 end to end, on mpe2, Coterie with two cores",
            "steps_per_second",
            [on_mpe2(w1)._replace(cores=2), *w1_peers[:-1]],
        ),
        "w2-update": Row(
            "W2 update (400-300, batch 100)", "update_ms", [w2._replace(task="update"), *w2_peers]
        ),
        "w2-robot": Row("W2 end to end", "steps_per_second", [w2, *w2_peers]),
        "w3-single": world(1, "JaxMARL", "VMAS", "mpe2"),
        "w3-64": world(64, "JaxMARL", "VMAS"),
        "w3-1024": world(1024, "JaxMARL", "VMAS"),
        "launch-world": Row(
            "Launch to first update, warm cache", "seconds", [launch, *launch_peers]
        ),
        "launch-mpe2": Row(
            "Launch to first update, warm cache, on mpe2",
            "seconds",
            [on_mpe2(launch), *launch_peers[:-1]],
        ),
        "w4": Row(
            f"W4 time to a distance of {distance:.2f}, cold",
            "seconds",
            [Job(OURS, "learn", race, cold=True), Job("XuanCe", "learn", race)],
        ),
    }
