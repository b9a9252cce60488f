"""Frames of the particle worlds, for `watch`."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from coterie.envs.base import Frames
from coterie.envs.particle.physics import Bodies
from coterie.envs.rendering import colours, talking
from coterie.envs.rendering.canvas import Canvas, interpolate, unit_vector
from coterie.envs.rendering.colours import BLUE, DARK, GREEN, GREY, RED, WHITE, Colour, tint
from coterie.spec import AnyArray

SIZE = 480
TRAIL_SECONDS = 0.25


def draw_talking(before: Bodies, after: Bodies, goals: AnyArray, sent: AnyArray) -> Frames:
    own_goals, one_speaker = np.roll(goals, 1), len(goals) == 1
    for bodies in interpolate(before, after):
        canvas = grid_canvas(bodies, margin=0.42)
        draw_trails(canvas, bodies.position, bodies.velocity, talking.AGENT_RADIUS, GREY)
        talking.draw_goals(canvas, bodies.landmarks, bodies.position, own_goals)
        speakers: AnyArray = bodies.position
        if one_speaker:  # this speaker has no body, so it sits in a corner
            speakers = (canvas.half_width - 45 * canvas.pixel) * np.array([[-1, 1]])
            talking.draw_agent(canvas, speakers[0], "S", goal=None)
        for index, (position, goal) in enumerate(zip(bodies.position, own_goals, strict=True)):
            talking.draw_agent(canvas, position, "L" if one_speaker else str(index), goal)
        talking.draw_messages(canvas, speakers, sent, goals)
        canvas.caption(talking.LEGEND)
        yield canvas.to_array()


def draw_spread(before: Bodies, after: Bodies, radius: float) -> Frames:
    for bodies in interpolate(before, after):
        canvas = grid_canvas(bodies, margin=0.38)
        to_agents = distances(bodies.landmarks, bodies.position)
        covered = to_agents.min(axis=1) < radius
        colliding = (distances(bodies.position, bodies.position) < 2 * radius).sum(axis=1) > 1
        draw_trails(canvas, bodies.position, bodies.velocity, radius, BLUE)
        for landmark, nearest in zip(bodies.landmarks, to_agents.argmin(axis=1), strict=True):
            canvas.dotted_line(landmark, bodies.position[nearest], tint(GREY, 0.5))
        for position, hit in zip(bodies.position, colliding, strict=True):
            canvas.disc(position, radius, tint(RED if hit else BLUE, 0.35))
            canvas.ring(position, radius, 3 * canvas.pixel, RED if hit else BLUE)
        for landmark, done in zip(bodies.landmarks, covered, strict=True):
            canvas.disc(landmark, 0.062, WHITE)
            canvas.disc(landmark, 0.05, GREEN if done else DARK)
        canvas.caption(f"{covered.sum()} of {len(covered)} landmarks covered.   Red: a collision.")
        yield canvas.to_array()


def draw_predator_prey(
    before: Bodies,
    after: Bodies,
    count: int,
    radii: Sequence[float],
    view_radius: float,
    torus: bool,
) -> Frames:
    """There are `count` predators. `radii` are those of a predator, a prey and an obstacle."""
    # The torus is drawn as the middle tile of nine, so whatever overhangs an edge shows opposite.
    tiles = 2 * np.array(list(product((-1, 0, 1), repeat=2)) if torus else [(0, 0)])

    def tiled(points: AnyArray) -> np.ndarray:
        return (points[:, None] + tiles).reshape(-1, 2)

    for bodies in interpolate(before, after):
        half_width = 1.0 if torus else fit_half_width(bodies, margin=0.38)
        canvas = Canvas(SIZE, half_width, tint(GREY, 0.15))
        predators, prey = map(tiled, np.split(bodies.position, [count]))
        velocities = np.split(bodies.velocity.repeat(len(tiles), axis=0), [len(predators)])
        sides = ((predators, radii[0], RED), (prey, radii[1], GREEN))

        draw_view_circles(canvas, predators, view_radius)
        canvas.grid()
        for (centres, radius, colour), velocity in zip(sides, velocities, strict=True):
            draw_trails(canvas, centres, velocity, radius, colour)
        for centre in tiled(bodies.landmarks):
            canvas.disc(centre, radii[2], tint(DARK, 0.7))
        for centre in prey[distances(prey, predators).min(axis=1) < radii[0] + radii[1]]:
            draw_catch(canvas, centre, 0.22)
        for centres, radius, colour in sides:
            for centre in centres:
                canvas.disc(centre, radius + 1.5 * canvas.pixel, WHITE)
                canvas.disc(centre, radius, colour)
        if not torus:  # there the strip would hide a part of the world
            canvas.caption("Red predators see as far as their circles, and chase the green prey.")
        yield canvas.to_array()


def draw_view_circles(canvas: Canvas, centres: AnyArray, radius: float) -> None:
    """Light up what any predator can see."""
    radius = min(radius, 3 * canvas.half_width)  # this covers the picture; more is only slower
    centres = centres[np.abs(centres).max(axis=1) < canvas.half_width + radius]
    for centre in centres:
        canvas.disc(centre, radius, colours.BACKGROUND)
    for centre in centres:
        canvas.ring(centre, radius, 1.3 * canvas.pixel, tint(RED, 0.3))


def draw_catch(canvas: Canvas, centre: AnyArray, radius: float) -> None:
    """The star that marks a catch."""
    spikes = unit_vector(np.linspace(0, 2 * np.pi, 24, endpoint=False))
    spikes[::2] *= 0.68
    canvas.polygon(centre + radius * spikes, colours.GOLD)


def draw_trails(
    canvas: Canvas, centres: AnyArray, velocities: AnyArray, radius: float, colour: Colour
) -> None:
    for centre, velocity in zip(centres, velocities, strict=True):
        tip = centre - TRAIL_SECONDS * velocity
        canvas.teardrop(centre, 0.85 * radius, tip, tint(colour, 0.16))


def grid_canvas(bodies: Bodies, margin: float) -> Canvas:
    canvas = Canvas(SIZE, fit_half_width(bodies, margin))
    canvas.grid()
    return canvas


def fit_half_width(bodies: Bodies, margin: float) -> float:
    """A half-width that shows every body. It is constant until one leaves the starting square."""
    beyond = max(float(np.abs(bodies.position).max()) - 1, 0)
    eased = np.hypot(beyond, 0.08) - 0.08  # so that the zoom starts gently
    return (1 + eased) * (1 + margin)


def distances(origins: AnyArray, targets: AnyArray) -> np.ndarray:
    return np.linalg.norm(origins[:, None] - targets, axis=-1)
