"""Colour arithmetic that a CPU can vectorise.

A trailing axis of three channels would keep XLA from using whole vector registers. So a colour is
three separate arrays while it is worked on, and then packed into one 32-bit integer a pixel.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, UInt8

from coterie.spec import AnyArray

RGB = Sequence[
    AnyArray | float
]  # red, green and blue from 0 to 255: numbers or arrays that broadcast


def coverage(pixels_inside: AnyArray) -> Array:
    """The fraction of a pixel that a shape covers, from how far inside the shape its centre is."""
    return jnp.clip(pixels_inside + 0.5, 0, 1)


def blend(under: RGB, over: RGB, alpha: AnyArray) -> RGB:
    return [below + alpha * (above - below) for below, above in zip(under, over, strict=True)]


def shade(rgb: RGB, light: AnyArray) -> RGB:
    return [channel * light for channel in rgb]


def pack(rgb: RGB) -> Int32[Array, "..."]:
    red, green, blue = (jnp.clip(channel, 0, 255).astype(jnp.int32) for channel in rgb)
    return red | green << 8 | blue << 16


def unpack(packed: Int32[Array, "..."]) -> UInt8[Array, "... 3"]:
    return jax.lax.bitcast_convert_type(packed, jnp.uint8)[..., :3]
