"""Frames of the particle worlds, for `watch`."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from coterie.envs import talk_drawing
from coterie.envs.canvas import (
    INK,
    MUTED,
    PAPER,
    WHITE,
    Canvas,
    Colour,
    Values,
    direction,
    tint,
    tween,
)
from coterie.envs.particle import predator_prey as chase
from coterie.envs.particle import spread, talking
from coterie.envs.particle.physics import Bodies

SIZE = 480
RED, GREEN, BLUE = map(talk_drawing.landmark_colour, range(3))
GOLD = (255, 208, 84)
TRAIL_SECONDS = 0.25


def draw_talk(
    world: talking.PlaneGame, before: talking.State, after: talking.State
) -> Iterator[np.ndarray]:
    own, alone = np.roll(after.goals, 1), world.speakers == 1
    for bodies in tween(before.bodies, after.bodies):
        canvas = open_plane(bodies, margin=0.42)
        draw_trails(canvas, bodies.position, bodies.velocity, talk_drawing.AGENT_RADIUS, MUTED)
        talk_drawing.draw_goals(canvas, bodies.landmarks, bodies.position, own)
        speakers = bodies.position
        if alone:  # this speaker has no place in the world, so it sits in a corner
            speakers = (canvas.reach - 45 * canvas.pixel) * np.array([[-1, 1]])
            talk_drawing.draw_agent(canvas, speakers[0], "S", goal=None)
        for index, (position, goal) in enumerate(zip(bodies.position, own, strict=True)):
            talk_drawing.draw_agent(canvas, position, "L" if alone else str(index), goal)
        talk_drawing.draw_messages(canvas, speakers, after.messages[-1], after.goals)
        canvas.caption(talk_drawing.LEGEND)
        yield canvas.finish()


def draw_spread(world: spread.Spread, before: Bodies, after: Bodies) -> Iterator[np.ndarray]:
    radius = spread.RADIUS
    for bodies in tween(before, after):
        canvas = open_plane(bodies, margin=0.38)
        gaps = distances(bodies.landmarks, bodies.position)
        covered = gaps.min(axis=1) < radius
        colliding = (distances(bodies.position, bodies.position) < 2 * radius).sum(axis=1) > 1
        draw_trails(canvas, bodies.position, bodies.velocity, radius, BLUE)
        for landmark, nearest in zip(bodies.landmarks, gaps.argmin(axis=1), strict=True):
            canvas.dotted(landmark, bodies.position[nearest], tint(MUTED, 0.5))
        for position, hit in zip(bodies.position, colliding, strict=True):
            canvas.disc(position, radius, tint(RED if hit else BLUE, 0.35))
            canvas.ring(position, radius, 3 * canvas.pixel, RED if hit else BLUE)
        for landmark, done in zip(bodies.landmarks, covered, strict=True):
            canvas.disc(landmark, 0.062, WHITE)
            canvas.disc(landmark, 0.05, GREEN if done else INK)
        canvas.caption(f"{covered.sum()} of {world.count} landmarks covered.   Red: a collision.")
        yield canvas.finish()


def draw_chase(world: chase.PredatorPrey, before: Bodies, after: Bodies) -> Iterator[np.ndarray]:
    # On the torus a body that crosses an edge takes the short way.
    before = before._replace(position=after.position - world.wrap(after.position - before.position))
    return (chase_frame(world, bodies) for bodies in tween(before, after))


def chase_frame(world: chase.PredatorPrey, bodies: Bodies) -> np.ndarray:
    canvas = Canvas(SIZE, 1.0 if world.torus else framing(bodies, margin=0.38), tint(MUTED, 0.15))
    # The torus is drawn as the middle tile of nine, so whatever overhangs an edge shows opposite.
    tiles = 2 * np.array(list(product((-1, 0, 1), repeat=2)) if world.torus else [(0, 0)])

    def tiled(points: Values) -> np.ndarray:
        return (points[:, None] + tiles).reshape(-1, 2)

    predators, prey = map(tiled, np.split(bodies.position, [world.predators]))
    velocities = np.split(bodies.velocity.repeat(len(tiles), axis=0), [len(predators)])
    sides = ((predators, chase.PREDATOR_RADIUS, RED), (prey, chase.PREY_RADIUS, GREEN))

    draw_views(canvas, predators, world.view_radius)
    canvas.grid()
    for (centres, radius, colour), velocity in zip(sides, velocities, strict=True):
        draw_trails(canvas, centres, velocity, radius, colour)
    for centre in tiled(bodies.landmarks):
        canvas.disc(centre, chase.OBSTACLE_RADIUS, tint(INK, 0.7))
    for centre in prey[distances(prey, predators).min(axis=1) < chase.TOUCH]:
        draw_burst(canvas, centre, 0.22)
    for centres, radius, colour in sides:
        for centre in centres:
            canvas.disc(centre, radius + 1.5 * canvas.pixel, WHITE)
            canvas.disc(centre, radius, colour)
    if not world.torus:  # there the strip would hide a part of the world
        canvas.caption("Red predators see as far as their circles, and chase the green prey.")
    return canvas.finish()


def draw_views(canvas: Canvas, centres: Values, radius: float) -> None:
    """Light up what any predator can see."""
    radius = min(radius, 3 * canvas.reach)  # this covers the picture, and more would only be slow
    centres = centres[np.abs(centres).max(axis=1) < canvas.reach + radius]
    for centre in centres:
        canvas.disc(centre, radius, PAPER)
    for centre in centres:
        canvas.ring(centre, radius, 1.3 * canvas.pixel, tint(RED, 0.3))


def draw_burst(canvas: Canvas, centre: Values, radius: float) -> None:
    """The star that marks a catch."""
    spikes = direction(np.linspace(0, 2 * np.pi, 24, endpoint=False))
    spikes[::2] *= 0.68
    canvas.polygon(centre + radius * spikes, GOLD)


def draw_trails(
    canvas: Canvas, centres: Values, velocities: Values, radius: float, colour: Colour
) -> None:
    for centre, velocity in zip(centres, velocities, strict=True):
        tip = centre - TRAIL_SECONDS * velocity
        canvas.tail(centre, 0.85 * radius, tip, tint(colour, 0.16))


def open_plane(bodies: Bodies, margin: float) -> Canvas:
    canvas = Canvas(SIZE, framing(bodies, margin))
    canvas.grid()
    return canvas


def framing(bodies: Bodies, margin: float) -> float:
    """How far the picture reaches. It holds still until a body leaves the starting square."""
    beyond = max(float(np.abs(bodies.position).max()) - 1, 0)
    eased = np.hypot(beyond, 0.08) - 0.08  # so that the zoom starts gently
    return (1 + eased) * (1 + margin)


def distances(origins: Values, targets: Values) -> np.ndarray:
    return np.linalg.norm(origins[:, None] - targets, axis=-1)
