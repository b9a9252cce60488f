"""The `env.` settings of a robot."""

from typing import Any, Literal, get_args

from pydantic import field_validator

from coterie._internal.options import Options

Category = Literal[
    "position", "velocity", "motor_force", "body_position", "body_velocity", "body_force"
]


class RobotOptions(Options):
    """Who drives which joints, and what each agent and the critic see."""

    k: int | Literal["all"] = 1
    """An agent sees joints up to this many edges from its own. "all" shows it the full state."""

    categories: tuple[tuple[Category, ...], ...] = (("position", "velocity"), ("position",))
    """What is seen of a joint at distance 0, 1 and so on. The last list serves all beyond it."""

    torso: bool = True
    """Whether agents see the root's pose and velocity, without its x and y position."""

    partition: tuple[tuple[str, ...], ...] | None = None
    """A list of joint names for each agent, in place of the robot's own partition."""

    state: Literal["full", "joints"] = "full"
    """What critics see: Gymnasium's observation, or only the joints' positions and velocities."""

    @field_validator("k", mode="before")
    @classmethod
    def _is_a_distance(cls, k: Any) -> Any:
        if k != "all" and (type(k) is not int or k < 0):
            raise ValueError('give a whole number from 0 up, or "all"')
        return k

    @field_validator("categories", mode="before")
    @classmethod
    def _lists_categories(cls, categories: Any) -> Any:
        if not _is_nested(categories):
            raise ValueError('give a list for each distance, such as [["position"], ["position"]]')
        for name in (name for level in categories for name in level):
            if name not in get_args(Category):
                raise ValueError(f"{name!r} is not one of {', '.join(get_args(Category))}")
        return categories

    @field_validator("partition", mode="before")
    @classmethod
    def _lists_joints(cls, partition: Any) -> Any:
        if partition is not None and not _is_nested(partition):
            raise ValueError('give a list of joint names for each agent, such as [["a"], ["b"]]')
        return partition

    def categories_at(self, distance: int) -> tuple[Category, ...]:
        return self.categories[min(distance, len(self.categories) - 1)]


def _is_nested(value: Any) -> bool:
    lists = list | tuple
    return isinstance(value, lists) and bool(value) and all(isinstance(v, lists) for v in value)
