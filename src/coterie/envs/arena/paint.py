"""Colour arithmetic that a CPU can vectorise.

A trailing axis of three channels would keep XLA from using whole vector registers. So a colour is
three separate arrays while it is worked on, and then one 32-bit word a pixel.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, UInt8

Paint = Sequence[Any]  # red, green and blue from 0 to 255: numbers or arrays that broadcast


def edge(pixels_inside: Any) -> Array:
    """The share of a pixel that a shape covers, from how far inside the shape its centre is."""
    return jnp.clip(pixels_inside + 0.5, 0, 1)


def blend(under: Paint, over: Paint, cover: Any) -> Paint:
    return [below + cover * (above - below) for below, above in zip(under, over, strict=True)]


def lit(paint: Paint, light: Any) -> Paint:
    return [channel * light for channel in paint]


def pack(paint: Paint) -> Int32[Array, "..."]:
    red, green, blue = (jnp.clip(channel, 0, 255).astype(jnp.int32) for channel in paint)
    return red | green << 8 | blue << 16


def unpack(words: Int32[Array, "..."]) -> UInt8[Array, "... 3"]:
    return jax.lax.bitcast_convert_type(words, jnp.uint8)[..., :3]
