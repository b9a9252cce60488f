"""Pictures of JaxMARL's and VMAS's environments, whose own viewers need a display."""

from typing import Any

import numpy as np

from coterie.envs.rendering.canvas import Canvas, unit_vector
from coterie.envs.rendering.colours import BLUE, GREY, RED, WHITE, tint
from coterie.spec import View

SIZE = 420  # pixels


def draw_jaxmarl(env: Any, state: Any, view: View, step: int) -> np.ndarray:
    """A battle, particles or a kitchen. For any other, the numbers that each agent observes."""
    while hasattr(state, "env_state") or hasattr(state, "enemy_policy_state"):
        state = state.env_state if hasattr(state, "env_state") else state.state
    if hasattr(state, "maze_map"):
        return _kitchen(env, state)
    if hasattr(state, "unit_health"):
        canvas = _battle(env, state)
    else:
        canvas = _particles(env, state) if hasattr(state, "p_pos") else _observations(view)
    canvas.caption(f"step {step}")
    return canvas.to_array()


def draw_vmas(env: Any) -> np.ndarray:
    world = env.world
    reach = max(world.x_semidim or 1.2, world.y_semidim or 1.2)
    canvas = Canvas(SIZE, 1.15 * max(reach, *(a.state.pos[0].abs().max() for a in world.agents)))
    canvas.grid()
    for entity in (entity for entity in world.entities if entity.is_rendering[0]):
        colour = np.reshape(np.asarray(entity.color, float), (-1, np.shape(entity.color)[-1]))[0]
        rgb, shape = tuple(round(255 * x) for x in colour[:3]), entity.shape
        centre, angle = entity.state.pos[0].numpy(force=True), float(entity.state.rot[0])
        if hasattr(shape, "radius"):
            canvas.disc(centre, shape.radius, rgb if entity.collide else tint(rgb, 0.5))
            continue
        width = shape.width if type(shape).__name__ == "Box" else 3 * canvas.pixel
        along, across = unit_vector(angle + np.array([0, np.pi / 2])) * [[shape.length], [width]]
        corners = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
        canvas.polygon([centre + (x * along + y * across) / 2 for x, y in corners], rgb)
    canvas.caption(f"step {int(env.steps[0])}")
    return canvas.to_array()


def _battle(env: Any, state: Any) -> Canvas:
    """Allies are blue and enemies red, and each fades as it loses health."""
    centre = np.array([env.map_width, env.map_height]) / 2
    canvas = Canvas(SIZE, centre.max())
    radii, health = (
        np.asarray(x)[state.unit_types] for x in (env.unit_type_radiuses, env.unit_type_health)
    )
    for unit in np.flatnonzero(state.unit_alive):
        colour, place = RED if state.unit_teams[unit] else BLUE, state.unit_positions[unit] - centre
        canvas.disc(place, radii[unit], tint(colour, state.unit_health[unit] / health[unit]))
        canvas.ring(place, radii[unit], canvas.pixel, colour)
    return canvas


def _particles(env: Any, state: Any) -> Canvas:
    canvas = Canvas(SIZE, 1.15 * max(1.2, abs(state.p_pos).max()))
    canvas.grid()
    for place, radius, colour in reversed([*zip(state.p_pos, env.rad, env.colour, strict=False)]):
        canvas.disc(place, float(radius), tuple(map(int, colour[:3])))
    return canvas


def _kitchen(env: Any, state: Any) -> np.ndarray:
    from jaxmarl.viz.overcooked_visualizer import TILE_PIXELS, OvercookedVisualizer

    border = env.agent_view_size - 2
    return OvercookedVisualizer._render_grid(
        state.maze_map[border:-border, border:-border],
        tile_size=TILE_PIXELS,
        agent_dir_idx=state.agent_dir_idx,
        agent_inv=state.agent_inv,
    )


def _observations(view: View) -> Canvas:
    """A band of cells for each agent: blue above zero, and red below."""
    rows = [row for observation in view.observations for row in observation.vector]
    width = int(np.ceil(np.sqrt(max(sum(map(len, rows)), 1))))
    padded = [
        np.pad(np.tanh(row), (0, -len(row) % width + width), constant_values=np.nan) for row in rows
    ]
    cells = np.concatenate(padded).reshape(-1, width, 1)
    colours = WHITE + abs(cells) * (np.where(cells > 0, BLUE, RED) - WHITE)
    pixels = np.where(np.isnan(cells), GREY, colours).astype(np.uint8)
    canvas = Canvas(SIZE, 1)
    canvas.paste(pixels.repeat(8, 0).repeat(8, 1), 0.85)
    return canvas
