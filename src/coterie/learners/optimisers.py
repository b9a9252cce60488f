"""Optimisers, and `TrainState`: networks together with their targets and optimiser state."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
import optax
from jaxtyping import Array, PyTree

from coterie._internal.compilation import compiled
from coterie._internal.registry import Registry, wrong_result

type LearningRate = PyTree[float]  # one number, or a prefix of the parameters' tree


class TrainState[Params](NamedTuple):
    params: Params
    target: Params  # a slowly moving copy, or None where there is no use for one
    opt_state: optax.OptState

    def polyak_update(self, tau: Array | float) -> TrainState[Params]:
        """θ′ ← τ θ + (1 − τ) θ′ (thesis eq. 4.6)."""
        if self.target is None:
            return self
        return self._replace(target=optax.incremental_update(self.params, self.target, tau))


class OptimiserSettings(Protocol):
    """The `learner.` settings that an optimiser reads."""

    adam_eps: float
    grad_clip: float
    weight_decay: float
    lr_decay_steps: int


class Optimiser(ABC):
    """Weight decay and clipping, then an Optax transformation, then the learning rate."""

    def __init__(self, settings: OptimiserSettings) -> None:
        self.settings = settings
        if not isinstance(rule := self.transformation(), optax.GradientTransformation):
            raise wrong_result(self, "transformation", rule, "an optax.GradientTransformation")
        clip = optax.clip_by_global_norm(settings.grad_clip) if settings.grad_clip else None
        self._chain = optax.chain(
            self.l2_penalty() or optax.identity(), clip or optax.identity(), rule
        )

    @abstractmethod
    def transformation(self) -> optax.GradientTransformation:
        """It returns an Optax optimiser with a learning rate of 1, such as `optax.lion(1.0)`."""

    def l2_penalty(self) -> optax.GradientTransformation | None:
        decay = self.settings.weight_decay
        return optax.add_decayed_weights(decay, weights_only) if decay else None

    def init[Params](self, params: Params, *, target: bool = False) -> TrainState[Params]:
        copy: Any = jax.tree.map(np.array, params) if target else None
        return TrainState(params, copy, jax.tree.map(np.array, self._initial_state(params)))

    def traced_init[Params](self, params: Params, *, target: bool = False) -> TrainState[Params]:
        """`init` without NumPy, for `jax.eval_shape`."""
        copy: Any = params if target else None
        return TrainState(params, copy, self._chain.init(params))  # type: ignore[arg-type]

    def step[Params](
        self, state: TrainState[Params], gradient: Params, rate: LearningRate, steps: Array
    ) -> TrainState[Params]:
        """One step of descent. `steps` are the environment's so far, over which the rate decays."""
        params: Any = state.params
        updates, opt_state = self._chain.update(gradient, state.opt_state, params)  # type: ignore[arg-type]
        decay = optax.linear_schedule(1.0, 0.1, self.settings.lr_decay_steps)(steps)
        updates = jax.tree.map(lambda r, x: optax.tree.scale(r * decay, x), rate, updates)
        return state._replace(params=optax.apply_updates(params, updates), opt_state=opt_state)

    def _initial_state(self, params: Any) -> optax.OptState:
        if type(self) not in OPTIMISERS.built_in.values():
            return compiled(self._chain.init)(params)
        shapes = jax.eval_shape(self._chain.init, params)  # Adam's is zeros, with no compiling
        return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


class Adam(Optimiser):
    def transformation(self) -> optax.GradientTransformation:
        return optax.adam(1.0, eps=self.settings.adam_eps)


class AdamW(Adam):
    """Adam whose weight decay is decoupled from the gradient (Loshchilov and Hutter 2019)."""

    def transformation(self) -> optax.GradientTransformation:
        s = self.settings
        return optax.adamw(1.0, eps=s.adam_eps, weight_decay=s.weight_decay, mask=weights_only)

    def l2_penalty(self) -> None:
        return None


OPTIMISERS = Registry[Optimiser]("optimiser", Optimiser, {"adam": Adam, "adamw": AdamW})


def weights_only(params: Any) -> Any:
    """Marks the arrays named `weight`, and so leaves out biases and statistics."""
    return jax.tree.map_with_path(
        lambda path, _: jax.tree_util.keystr(path[-1:]) == ".weight", params
    )
