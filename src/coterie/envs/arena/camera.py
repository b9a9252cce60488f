"""A robot's front camera, ray-cast in JAX.

The camera is level and higher than everything in the arena. So each pixel's ray is a constant, all
that moves lies below the horizon, the floor's depth depends on the row alone and a wall's on the
column alone. Only spheres need solving pixel by pixel.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from coterie.envs.arena.radar import draw_radar
from coterie.envs.arena.scene import BALL_RADIUS, ROBOT_RADIUS, WALL, WALL_HEIGHT, EgocentricScene
from coterie.envs.arena.shading import RGB, blend, coverage, pack, shade, unpack
from coterie.envs.rendering.colours import LANDMARK_COLOURS

EYE_HEIGHT = 0.36
FOCAL_LENGTH = 0.6  # in picture widths: a view of 80 degrees
SKY_FRACTION = 3 / 8  # of the picture's height; the radar fits in it
TILE_SIZE = WALL / 4

SKY_COLOUR, HAZE_COLOUR = (168, 198, 230), (216, 226, 236)
FLOOR_COLOUR, WALL_COLOUR = (176, 172, 164), (156, 164, 178)
ROBOT_COLOUR, VISOR_COLOUR = (250, 250, 252), (36, 42, 58)

Rays = tuple[Array, Array]  # each column's ray, along the world's x and y


class Sphere(NamedTuple):
    centre: Float[Array, " 2"]  # ahead and to the left
    height: float  # of its centre above the floor
    radius: float
    colour: RGB


class Camera:
    def __init__(self, size: int, radar: bool) -> None:
        self.size, self.radar = size, radar
        self.sky_rows, self.focal = round(SKY_FRACTION * size), FOCAL_LENGTH * size  # in pixels
        # For each unit that a ray goes ahead, it goes this far to the left and down.
        centres = np.arange(size, dtype=np.float32) + 0.5
        self.left = (size / 2 - centres) / self.focal
        self.down = centres[: size - self.sky_rows] / self.focal

    def __call__(self, ego: EgocentricScene) -> UInt8[Array, "size size 3"]:
        balls = [
            Sphere(centre, BALL_RADIUS, BALL_RADIUS, colour)
            for centre, colour in zip(ego.balls, LANDMARK_COLOURS.values(), strict=False)
        ]
        body = Sphere(ego.partner, ROBOT_RADIUS, ROBOT_RADIUS, ROBOT_COLOUR)
        head = Sphere(ego.partner, 0.245, 0.065, ROBOT_COLOUR)
        visor = Sphere(ego.partner + 0.03 * ego.partner_facing, 0.255, 0.045, VISOR_COLOUR)

        cos, sin = ego.facing[0], ego.facing[1]
        rays = cos - self.left * sin, sin + self.left * cos

        def row(down: Array) -> Array:
            light = self._tiles(down, ego, rays) * self._shadows(down, [*balls, body])
            rgb = self._walls(shade(FLOOR_COLOUR, light), down, ego, rays)
            return pack(self._spheres(rgb, down, [*balls, body, head, visor]))

        # XLA does not fuse across a loop. Without these two it casts each ray once per channel, and
        # slows whatever reads the picture: they make the camera over ten times faster.
        packed = jnp.concatenate([self._sky(ego), jax.lax.map(row, self.down)])
        return jax.lax.map(unpack, packed)

    def _sky(self, ego: EgocentricScene) -> Array:
        side = self.sky_rows
        rgb = blend(
            SKY_COLOUR, HAZE_COLOUR, np.linspace(0, 1, side, dtype=np.float32)[:, None] ** 2
        )
        sky = jnp.broadcast_to(pack(rgb), (side, self.size))
        if not self.radar:
            return sky
        return jnp.concatenate([pack(draw_radar(ego, rgb, side)), sky[:, side:]], axis=1)

    def _tiles(self, down: Array, ego: EgocentricScene, rays: Rays) -> Array:
        """A faint chequerboard, blurred with distance so that it does not shimmer."""
        depth = EYE_HEIGHT / down
        sharpness = 4 * TILE_SIZE * self.focal * down / depth
        stripes = []
        for start, along in zip(ego.position, rays, strict=True):
            phase = (start + depth * along) / (2 * TILE_SIZE) + 0.25
            stripes.append(
                jnp.clip(sharpness * (abs(phase - jnp.floor(phase) - 0.5) - 0.25), -1, 1)
            )
        return 1 + 0.04 * stripes[0] * stripes[1]

    def _shadows(self, down: Array, spheres: list[Sphere]) -> Array:
        depth, light = EYE_HEIGHT / down, jnp.ones(())
        for (x, y), _, radius, _ in spheres:
            squared = (depth - x) ** 2 + (depth * self.left - y) ** 2
            light *= jnp.minimum(0.45 + squared * (0.36 / radius**2), 1)
        return light

    def _walls(self, floor: RGB, down: Array, ego: EgocentricScene, rays: Rays) -> RGB:
        # Nearness is one over depth, which stays finite for a ray that runs along a wall.
        near_x, near_y = (
            jnp.maximum(along / (WALL - start), -along / (WALL + start))
            for start, along in zip(ego.position, rays, strict=True)
        )
        nearness = jnp.maximum(near_x, near_y)
        above_foot = self.focal * (EYE_HEIGHT * nearness - down)
        above_top = self.focal * ((EYE_HEIGHT - WALL_HEIGHT) * nearness - down)
        top_edge = coverage(above_top + 0.03 * self.focal * nearness)
        light = jnp.where(near_x > near_y, 0.94, 1.03) + 0.12 * top_edge
        rgb = blend(floor, shade(WALL_COLOUR, light), coverage(above_foot))
        return blend(rgb, HAZE_COLOUR, coverage(above_top))

    def _spheres(self, rgb: RGB, down: Array, spheres: list[Sphere]) -> RGB:
        ahead = jax.lax.rsqrt(1 + self.left**2 + down**2)  # makes each ray one unit long
        nearest = jnp.full((), jnp.inf)  # how far each ray has gone before it hit something
        for (x, y), height, radius, colour in spheres:
            below = EYE_HEIGHT - height
            squared = x**2 + y**2 + below**2
            closest = ahead * (x + self.left * y + down * below)  # to the ray's closest point
            inside = closest * abs(closest) - squared + radius**2  # positive where the ray hits
            half_chord = jnp.sqrt(jnp.maximum(inside, 0))
            distance = closest - half_chord
            alpha = coverage(inside * (self.focal / (2 * radius) / jnp.sqrt(squared)))
            alpha = jnp.where(distance < nearest, alpha, 0)
            nearest = jnp.where(alpha > 0.5, distance, nearest)
            # How squarely the surface faces a light between the camera and straight above.
            diffuse = (half_chord + below - distance * ahead * down) * (0.6 / radius)
            rgb = blend(rgb, shade(colour, 0.62 + 0.42 * diffuse), alpha)
        return rgb
