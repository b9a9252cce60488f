"""A group's end of the channel: a network that sends discrete symbols, and attends to others'.

A symbol stands for a point on a small grid. A sender's output is rounded to that grid, and the
gradient passes straight through the rounding (finite scalar quantisation, Mentzer et al. 2024).
So a listener's gradient reaches the sender, though only symbols ever cross.
"""

from abc import abstractmethod
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from coterie.losses import uniformity_loss
from coterie.nets.config import NetworkConfig
from coterie.nets.layers import Linear, rms_norm
from coterie.nets.per_agent import agent_row, select_agent
from coterie.spec import Channel, Group
from coterie.spec.channel import SILENCE, Interference, Messages

MAX_AXES = 4  # of a symbol's grid. More axes suit unlike things, and finer ones suit numbers
MAX_HEADS = 3
PREFERENCE_GAIN = 8.0  # so that a listener soon learns whom to attend to
SATURATION = 2.0  # beyond this input, a tanh passes little gradient
SATURATION_WEIGHT, UNIFORMITY_WEIGHT = 0.01, 0.2
# In training under a cost, the chances that an agent's choice to speak or not is overruled.
# Without them a team would fall silent before its messages were worth anything, and for good.
SPEAKS_ANYWAY, HOLDS_BACK = 0.25, 0.1

# For each sender, its symbols' points and then a 1, or all zeros if nothing arrived.
Signal = Float[Array, "senders ... signal"]


class Sent(NamedTuple):
    symbols: Int[Array, "agents ... length"]  # that an agent has ready, even if it stays silent
    points: Float[Array, "agents ... axes"]  # before rounding
    speaks: Float[Array, "agents ... 1"]  # 0 or 1, with a gradient
    loss: Float[Array, "agents ..."]  # the cost of speaking, and what keeps a code from collapsing

    @property
    def messages(self) -> Messages:
        return jnp.where(self.speaks > 0.5, self.symbols, SILENCE)

    @property
    def signal(self) -> Signal:
        return jnp.concatenate([self.points * self.speaks, self.speaks], axis=-1)

    def explored(self, interference: Interference) -> tuple[Array, Array]:
        """Whether each agent speaks in training under a cost, and the chance that it had to."""
        chance = jnp.where(self.speaks > 0.5, 1 - HOLDS_BACK, SPEAKS_ANYWAY)
        return (interference[..., -1:] < chance).astype(chance.dtype), chance


class Delivery(eqx.Module):
    """How messages get from senders to listeners. Its arrays have agents as their first axis."""

    @abstractmethod
    def __call__(self, channel: Channel, sent: Sent) -> Signal:
        """What listeners get, given what the whole team sent."""


class Communicator(eqx.Module):
    hidden_layer: Linear
    sender: Linear  # gives a message's points and, last, whether to speak
    queries: Linear
    preferences: Float[Array, "agents heads senders"]  # for each sender, whatever it says
    links: Float[Array, "agents senders"]  # not trained
    channel: Channel = eqx.field(static=True)

    def __init__(self, inputs: int, group: Group, config: NetworkConfig) -> None:
        spec, sharing, rng, width = config.spec, config.sharing(group), config.rng, config.hidden[0]
        assert spec.channel
        self.channel, size = spec.channel, signal_size(spec.channel)
        self.hidden_layer = Linear(inputs, width, rng, sharing)
        # Outputs of order one, so that messages tell observations apart from the start.
        self.sender = Linear(width, size, rng, sharing.without_identity, (6 / width) ** 0.5)
        self.queries = Linear(width, heard_size(self.channel), rng, sharing.without_identity)
        links = self.channel.hears[spec.slices[spec.groups.index(group)]]
        # A listener's weights start with a sum of about 1.
        start = -np.log(np.maximum(links.sum(1), 1))[:, None, None] / PREFERENCE_GAIN
        start = np.broadcast_to(start, (group.size, head_count(self.channel), len(spec.agents)))
        self.preferences, self.links = jax.device_put((np.float32(start), np.float32(links)))

    def hidden(self, features: Float[Array, "agents ... inputs"]) -> Array:
        return jax.nn.relu(rms_norm(self.hidden_layer(features)))

    def send(self, hidden: Float[Array, "agents ... width"]) -> Sent:
        channel, outputs = self.channel, self.sender(hidden)
        points = jnp.tanh(outputs[..., :-1])
        speaks = jnp.ones_like(outputs[..., -1:])
        if channel.cost:
            gate = outputs[..., -1:] / 8 + 2  # open until there has been time to learn to listen
            speaks = _straight_through((gate > 0).astype(gate.dtype), jax.nn.sigmoid(2 * gate))
            outputs = jnp.concatenate([outputs[..., :-1], gate], axis=-1)
        saturation = (jax.nn.relu(abs(outputs) - SATURATION) ** 2).mean(-1)
        loss = SATURATION_WEIGHT * saturation + UNIFORMITY_WEIGHT * uniformity_loss(points)
        loss += channel.cost * speaks[..., 0]
        return Sent(quantise(channel, points), points, speaks, loss)

    def receive(self, hidden: Float[Array, "agents ... width"], signal: Signal) -> Array:
        """Σⱼ σ(q · mⱼ + bⱼ) mⱼ over the senders j that an agent hears, for each head.

        A sigmoid in place of attention's softmax (Ramapuram et al. 2024) lets a head find that no
        message matches, or that several do.
        """
        agents, heads, senders = self.preferences.shape
        size = signal.shape[-1]
        queries = self.queries(hidden).reshape(agents, -1, heads, size)
        bias, links = PREFERENCE_GAIN * self.preferences, (self.links > 0)[:, None]
        signal = signal.reshape(senders, -1, size)
        weights = jax.nn.sigmoid(jnp.einsum("abhc,sbc->bahs", queries, signal) + bias) * links
        heard = jnp.einsum("bahs,sbc->abhc", weights, signal)
        return heard.reshape(*hidden.shape[:-1], -1)

    def for_agent(self, index: int) -> Self:
        def parts(net: Self) -> tuple[object, ...]:
            return net.hidden_layer, net.sender, net.queries, net.preferences, net.links

        layers = select_agent(parts(self)[:3], index)
        rows = (agent_row(self.preferences, index), agent_row(self.links, index))
        return eqx.tree_at(parts, self, (*layers, *rows))


class OverChannel(Delivery):
    """In training: the messages that arrive, with the gradient of those that arrive unchanged."""

    alive: Bool[Array, "agents ..."]
    interference: Interference | None

    def __call__(self, channel: Channel, sent: Sent) -> Signal:
        arrived = sent.messages
        if self.interference is not None:
            if channel.cost:
                spoke, _ = sent.explored(self.interference)
                sent = sent._replace(speaks=_straight_through(spoke, sent.speaks))
            arrived = channel.transmit(sent.messages, self.interference[..., :-1], jnp)
        intact = (arrived == sent.messages).all(-1, keepdims=True)
        signal = _straight_through(dequantise(channel, arrived), sent.signal * intact)
        return signal * self.alive[..., None]


class Unrounded(Delivery):
    """For critics, which only training has: real numbers, which always arrive."""

    alive: Bool[Array, "agents ..."]

    def __call__(self, channel: Channel, sent: Sent) -> Signal:
        return sent.signal * self.alive[..., None]


class Given(Delivery):
    """In use: these messages, whatever was sent."""

    messages: Int[Array, "senders ... length"]

    def __call__(self, channel: Channel, sent: Sent) -> Signal:
        return dequantise(channel, self.messages)


def quantise(channel: Channel, points: Float[Array, "... axes"]) -> Int[Array, "... length"]:
    """Each bit of a symbol halves one axis. A top bit that would leave the vocabulary is 0."""
    places, axes, depths = _bits(channel)
    points = points.reshape(*points.shape[:-1], channel.length, -1)
    along = jnp.stack([points[..., axis] for axis in axes], axis=-1)
    cells = jnp.floor((along + 1) * 2.0**depths).clip(0, 2.0 ** (depths + 1) - 1)
    symbols = (_is_odd(cells) * places).sum(-1)
    return jnp.where(symbols < channel.symbols, symbols, symbols - places[-1]).astype(jnp.int32)


def dequantise(channel: Channel, messages: Messages) -> Signal:
    """Each symbol's point on a grid that spans [-1, 1]."""
    (places, axes, depths), symbols = _bits(channel), messages.astype(jnp.float32)[..., None]
    bits = _is_odd(jnp.floor(symbols / places))
    had_choice = (bits > 0) | (symbols + places < channel.symbols) | (places < places[-1])
    steps = (axes[:, None] == np.unique(axes)) / 2.0 ** depths[:, None]
    points = ((2 * bits - 1) * had_choice) @ np.float32(steps / steps.sum(0))
    arrived = (messages[..., :1] != SILENCE).astype(jnp.float32)
    return jnp.concatenate([points.reshape(*arrived.shape[:-1], -1) * arrived, arrived], axis=-1)


def signal_size(channel: Channel) -> int:
    return channel.length * len(np.unique(_bits(channel)[1])) + 1


def head_count(channel: Channel) -> int:
    return min(max(map(len, channel.links)), MAX_HEADS)


def heard_size(channel: Channel | None) -> int:
    """Of what `receive` gives an agent."""
    return head_count(channel) * signal_size(channel) if channel else 0


def _bits(channel: Channel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each bit of a symbol: its value, its axis, and how often that axis was halved before."""
    bits = np.arange((channel.symbols - 1).bit_length())
    return (2**bits).astype(np.float32), bits % MAX_AXES, (bits // MAX_AXES).astype(np.float32)


def _is_odd(whole: Array) -> Array:
    return whole - 2 * jnp.floor(whole / 2)


def _straight_through(value: Array, differentiable: Array) -> Array:
    return value + (differentiable - jax.lax.stop_gradient(differentiable))
