"""A robot's front camera, ray-cast in JAX.

The camera is level and higher than everything in the arena. So each pixel's ray is a constant, all
that moves lies below the horizon, the floor's depth depends on the row alone and a wall's on the
column alone. Only spheres need solving pixel by pixel.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt8

from coterie.envs.arena.paint import Paint, blend, edge, lit, pack, unpack
from coterie.envs.arena.radar import draw_radar
from coterie.envs.arena.scene import BALL_RADIUS, ROBOT_RADIUS, WALL, WALL_HEIGHT, Surroundings
from coterie.envs.talk import COLOURS

HEIGHT = 0.36
FOCAL_LENGTH = 0.6  # in picture widths: a view of 80 degrees
HORIZON = 3 / 8  # the share of the picture above it, where the radar fits
TILE = WALL / 4

SKY, HAZE = (168, 198, 230), (216, 226, 236)
FLOOR, WALLS = (176, 172, 164), (156, 164, 178)
SHELL, VISOR = (250, 250, 252), (36, 42, 58)


class Sphere(NamedTuple):
    centre: Any  # ahead and to the left
    height: float  # of its centre above the floor
    radius: float
    colour: Paint


class Camera:
    def __init__(self, size: int, radar: bool) -> None:
        self.size, self.radar = size, radar
        self.horizon, self.focus = round(HORIZON * size), FOCAL_LENGTH * size
        # For each unit that a ray goes ahead, it goes this far to the left and down.
        centres = np.arange(size, dtype=np.float32) + 0.5
        self.left = (size / 2 - centres) / self.focus
        self.down = centres[: size - self.horizon] / self.focus

    def __call__(self, around: Surroundings) -> UInt8[Array, "size size 3"]:
        balls = [
            Sphere(centre, BALL_RADIUS, BALL_RADIUS, colour)
            for centre, colour in zip(around.balls, COLOURS.values(), strict=False)
        ]
        body = Sphere(around.partner, ROBOT_RADIUS, ROBOT_RADIUS, SHELL)
        head = Sphere(around.partner, 0.245, 0.065, SHELL)
        visor = Sphere(around.partner + 0.03 * around.partner_facing, 0.255, 0.045, VISOR)

        ray = self._in_world(around.facing)

        def row(down: Array) -> Array:
            light = self._tiles(down, around, ray) * self._shadows(down, [*balls, body])
            paint = self._walls(lit(FLOOR, light), down, around, ray)
            return pack(self._spheres(paint, down, [*balls, body, head, visor]))

        # XLA does not fuse across a loop. Without these two it casts each ray once per channel, and
        # slows whatever reads the picture: they make the camera over ten times faster.
        words = jnp.concatenate([self._sky(around), jax.lax.map(row, self.down)])
        return jax.lax.map(unpack, words)

    def _in_world(self, facing: Array) -> tuple[Array, Array]:
        """Each column's ray along the world's x and y."""
        return facing[0] - self.left * facing[1], facing[1] + self.left * facing[0]

    def _sky(self, around: Surroundings) -> Array:
        side = self.horizon
        paint = blend(SKY, HAZE, np.linspace(0, 1, side, dtype=np.float32)[:, None] ** 2)
        sky = jnp.broadcast_to(pack(paint), (side, self.size))
        if not self.radar:
            return sky
        return jnp.concatenate([pack(draw_radar(around, paint, side)), sky[:, side:]], axis=1)

    def _tiles(self, down: Array, around: Surroundings, ray: tuple[Array, Array]) -> Array:
        """A faint chequerboard, blurred with distance so that it does not shimmer."""
        depth = HEIGHT / down
        sharpness = 4 * TILE * self.focus * down / depth
        waves = []
        for start, along in zip(around.position, ray, strict=True):
            phase = (start + depth * along) / (2 * TILE) + 0.25
            waves.append(jnp.clip(sharpness * (abs(phase - jnp.floor(phase) - 0.5) - 0.25), -1, 1))
        return 1 + 0.04 * waves[0] * waves[1]

    def _shadows(self, down: Array, spheres: list[Sphere]) -> Array:
        depth, light = HEIGHT / down, jnp.ones(())
        for (x, y), _, radius, _ in spheres:
            squared = (depth - x) ** 2 + (depth * self.left - y) ** 2
            light *= jnp.minimum(0.45 + squared * (0.36 / radius**2), 1)
        return light

    def _walls(
        self, floor: Paint, down: Array, around: Surroundings, ray: tuple[Array, Array]
    ) -> Paint:
        # Nearness is one over depth, which stays finite for a ray that runs along a wall.
        near_x, near_y = (
            jnp.maximum(along / (WALL - start), -along / (WALL + start))
            for start, along in zip(around.position, ray, strict=True)
        )
        nearness = jnp.maximum(near_x, near_y)
        above_foot = self.focus * (HEIGHT * nearness - down)
        above_top = self.focus * ((HEIGHT - WALL_HEIGHT) * nearness - down)
        cap = edge(above_top + 0.03 * self.focus * nearness)
        light = jnp.where(near_x > near_y, 0.94, 1.03) + 0.12 * cap
        return blend(blend(floor, lit(WALLS, light), edge(above_foot)), HAZE, edge(above_top))

    def _spheres(self, paint: Paint, down: Array, spheres: list[Sphere]) -> Paint:
        ahead = jax.lax.rsqrt(1 + self.left**2 + down**2)  # makes each ray one unit long
        nearest = jnp.full((), jnp.inf)  # how far each ray has gone before it hit something
        for (x, y), height, radius, colour in spheres:
            drop = HEIGHT - height
            squared = x**2 + y**2 + drop**2
            passing = ahead * (x + self.left * y + down * drop)  # to the ray's closest point
            inside = passing * abs(passing) - squared + radius**2  # positive where the ray hits
            half_chord = jnp.sqrt(jnp.maximum(inside, 0))
            distance = passing - half_chord
            cover = edge(inside * (self.focus / (2 * radius) / jnp.sqrt(squared)))
            cover = jnp.where(distance < nearest, cover, 0)
            nearest = jnp.where(cover > 0.5, distance, nearest)
            # How squarely the surface faces a light between the camera and straight above.
            sunward = (half_chord + drop - distance * ahead * down) * (0.6 / radius)
            paint = blend(paint, lit(colour, 0.62 + 0.42 * sunward), cover)
        return paint
