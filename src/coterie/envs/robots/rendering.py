"""Pictures of a robot, with each agent's limbs in its own colour."""

import colorsys
import weakref
from collections.abc import Collection
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from coterie.envs.rendering.opengl import open_context
from coterie.envs.robots.joints import BodyPart, JointGraph
from coterie.envs.robots.mjcf import compile_model, parse_mjcf

WIDTH, HEIGHT = 480, 320
TORSO = (0.42, 0.45, 0.52)
SKY, HAZE = (0.62, 0.76, 0.92), (0.93, 0.95, 0.98)
TILES = (0.80, 0.82, 0.85), (0.72, 0.75, 0.79)
# Okabe and Ito's palette, which the colour-blind can tell apart.
PALETTE = (
    (0.90, 0.62, 0.00),
    (0.00, 0.45, 0.70),
    (0.00, 0.62, 0.45),
    (0.84, 0.37, 0.00),
    (0.80, 0.47, 0.65),
    (0.34, 0.71, 0.91),
    (0.94, 0.89, 0.26),
)


def agent_colours(agents: int) -> list[tuple[float, float, float]]:
    if agents <= len(PALETTE):
        return list(PALETTE[:agents])
    return [colorsys.hsv_to_rgb(agent / agents, 0.75, 0.9) for agent in range(agents)]


class RobotRenderer:
    """Draws poses with a camera that follows them. It restyles a model of its own."""

    def __init__(self, mjcf: str | Path, graph: JointGraph, parts: Collection[BodyPart]) -> None:
        _, self._gl = open_context(WIDTH, HEIGHT)
        self._model = model = compile_model(_restyle(parse_mjcf(mjcf)))
        self._data = mujoco.MjData(model)
        trees = [joint.tree for joint in graph.limbs.values()] or [1]
        self._geoms = np.isin(model.body_rootid[model.geom_bodyid], trees)
        self._is_mobile = bool(graph.roots)
        self._colour_limbs(graph, parts)
        self._camera = self._initial_camera()
        self._height = self._camera.lookat[2]

        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + 1000)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_FOG] = True
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self.close = weakref.finalize(self, _release, self._gl, self._context)
        self.close.atexit = False  # by then the display may be gone

    def draw(self, qpos: np.ndarray) -> np.ndarray:
        model, data, camera = self._model, self._data, self._camera
        data.qpos[:] = qpos
        mujoco.mj_fwdPosition(model, data)
        if self._is_mobile:
            x, y, z = data.geom_xpos[self._geoms].mean(axis=0)
            # It rises only for a robot that would leave the picture, so that it does not bob.
            camera.lookat[:] = x, y, max(self._height, z - camera.distance / 8)
        # Shadows fall only near a light, so the light moves too.
        data.light_xpos[0] = camera.lookat - camera.distance * data.light_xdir[0]
        mujoco.mjv_updateCamera(model, data, camera, self._scene)  # the floor is laid under it
        option, all_objects = mujoco.MjvOption(), mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, option, None, camera, all_objects, self._scene)

        self._gl.make_current()
        picture = np.empty((HEIGHT, WIDTH, 3), np.uint8)
        viewport = mujoco.MjrRect(0, 0, WIDTH, HEIGHT)
        mujoco.mjr_render(viewport, self._scene, self._context)
        mujoco.mjr_readPixels(picture, None, viewport, self._context)
        return picture[::-1].copy()

    def _colour_limbs(self, graph: JointGraph, parts: Collection[BodyPart]) -> None:
        model = self._model
        model.geom_matid[self._geoms] = -1
        model.geom_rgba[self._geoms, :3] = TORSO
        segments = model.body_weldid[model.geom_bodyid]
        for part, colour in zip(parts, agent_colours(len(parts)), strict=True):
            bodies = [joint.body for joint in next(graph.by_distance(part.joints, 0))]
            model.geom_rgba[np.isin(segments, bodies), :3] = colour

    def _initial_camera(self) -> mujoco.MjvCamera:
        model, data, camera = self._model, self._data, mujoco.MjvCamera()
        mujoco.mj_kinematics(model, data)
        centres, radii = data.geom_xpos[self._geoms], model.geom_rbound[self._geoms]
        # A robot on a fixed base can move all round it, so the base is the centre.
        base = data.xpos[model.geom_bodyid[self._geoms][0]]
        camera.lookat[:] = centres.mean(axis=0) if self._is_mobile else base
        extent = (np.linalg.norm(centres - camera.lookat, axis=1) + radii).max()
        is_planar = not data.xaxis[model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE, :2].any()
        camera.distance = 3.8 * extent
        camera.azimuth, camera.elevation = (90, -60) if is_planar else (110, -16)
        model.stat.extent = camera.distance  # the unit of the fog, the shadows and the clipping
        return camera


def _release(gl: Any, context: mujoco.MjrContext) -> None:
    gl.make_current()  # or this would free another renderer's buffers
    context.free()
    gl.free()


def _restyle(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Replace the model's sky, floor and lights with ours."""
    kinds, builtin = mujoco.mjtTexture, mujoco.mjtBuiltin
    for old in [*spec.lights, *(t for t in spec.textures if t.type == kinds.mjTEXTURE_SKYBOX)]:
        spec.delete(old)
    for name, kind, pattern, (first, second) in [
        ("coterie_sky", kinds.mjTEXTURE_SKYBOX, builtin.mjBUILTIN_GRADIENT, (SKY, HAZE)),
        ("coterie_tiles", kinds.mjTEXTURE_2D, builtin.mjBUILTIN_CHECKER, TILES),
    ]:
        spec.add_texture(
            name=name, type=kind, builtin=pattern, rgb1=first, rgb2=second, width=256, height=256
        )
    floor = spec.add_material(name="coterie_floor", texuniform=True, specular=0)
    floor.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "coterie_tiles"
    for geom in spec.geoms:
        if geom.type == mujoco.mjtGeom.mjGEOM_PLANE:
            # A size of zero draws it without end, as fast robots need.
            geom.material, geom.rgba, geom.size = floor.name, (1, 1, 1, 1), (0, 0, 1)

    sun = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
    spec.worldbody.add_light(type=sun, dir=(0.3, 0.3, -1), diffuse=[0.35] * 3, specular=[0.2] * 3)
    visual = spec.visual
    visual.headlight.ambient, visual.headlight.diffuse = [0.55] * 3, [0.3] * 3
    visual.global_.offwidth, visual.global_.offheight, visual.global_.fovy = WIDTH, HEIGHT, 45
    visual.quality.shadowsize, visual.quality.offsamples = 2048, 4
    visual.map.znear, visual.map.zfar, visual.map.shadowclip = 0.05, 10, 1.8
    visual.map.fogstart, visual.map.fogend, visual.rgba.fog = 1.5, 6, (*HAZE, 1)
    return spec
