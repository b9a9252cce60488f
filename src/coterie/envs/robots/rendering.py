"""Pictures of a robot, with each agent's limbs in its own colour."""

import colorsys
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from coterie.envs.rendering.opengl import open_context
from coterie.envs.robots import mjcf

if TYPE_CHECKING:
    from coterie.envs.robots.robot import Robot

WIDTH, HEIGHT = 480, 320
TORSO = (0.42, 0.45, 0.52)
SKY, HORIZON = (0.62, 0.76, 0.92), (0.93, 0.95, 0.98)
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


def colours(agents: int) -> list[tuple[float, float, float]]:
    if agents <= len(PALETTE):
        return list(PALETTE[:agents])
    return [colorsys.hsv_to_rgb(agent / agents, 0.75, 0.9) for agent in range(agents)]


class Camera:
    """Follows one copy. It draws a restyled twin of the model, so the physics is untouched."""

    def __init__(self, robot: "Robot") -> None:
        _, self._gl = open_context(WIDTH, HEIGHT)
        self._steps_per_frame, self._due = robot.steps_per_frame, False
        self._model = model = mjcf.build(_stage(mjcf.parse(robot.mjcf)))
        self._data = mujoco.MjData(model)
        trees = [joint.tree for joint in robot.skeleton.limbs.values()] or [1]
        self._geoms = np.isin(model.body_rootid[model.geom_bodyid], trees)
        self._travels = bool(robot.skeleton.roots)
        self._paint(robot)
        self._view = self._frame_the_robot()
        self._height = self._view.lookat[2]

        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + 1000)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_FOG] = True
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self.close = weakref.finalize(self, _release, self._gl, self._context)
        self.close.atexit = False  # by then the display may be gone

    def follow(self, qpos: np.ndarray, step: int) -> None:
        self._data.qpos[:] = qpos
        self._due = step % self._steps_per_frame == 0

    def pictures(self) -> Iterator[np.ndarray]:
        """The pose last followed, unless it falls between two frames."""
        return iter([self.draw()] if self._due else [])

    def draw(self) -> np.ndarray:
        model, data, view = self._model, self._data, self._view
        mujoco.mj_fwdPosition(model, data)
        if self._travels:
            x, y, z = data.geom_xpos[self._geoms].mean(axis=0)
            # It rises only for a robot that would leave the picture, so that it does not bob.
            view.lookat[:] = x, y, max(self._height, z - view.distance / 8)
        # Shadows fall only near a light, so the sun travels too.
        data.light_xpos[0] = view.lookat - view.distance * data.light_xdir[0]
        mujoco.mjv_updateCamera(model, data, view, self._scene)  # the floor is laid under it
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, view, everything, self._scene)

        self._gl.make_current()
        picture = np.empty((HEIGHT, WIDTH, 3), np.uint8)
        viewport = mujoco.MjrRect(0, 0, WIDTH, HEIGHT)
        mujoco.mjr_render(viewport, self._scene, self._context)
        mujoco.mjr_readPixels(picture, None, viewport, self._context)
        return picture[::-1].copy()

    def _paint(self, robot: "Robot") -> None:
        model = self._model
        model.geom_matid[self._geoms] = -1
        model.geom_rgba[self._geoms, :3] = TORSO
        segments = model.body_weldid[model.geom_bodyid]
        for part, colour in zip(robot.parts.values(), colours(len(robot.parts)), strict=True):
            bodies = [joint.body for joint in next(robot.skeleton.rings(part.joints, 0))]
            model.geom_rgba[np.isin(segments, bodies), :3] = colour

    def _frame_the_robot(self) -> mujoco.MjvCamera:
        model, data, view = self._model, self._data, mujoco.MjvCamera()
        mujoco.mj_kinematics(model, data)
        centres, radii = data.geom_xpos[self._geoms], model.geom_rbound[self._geoms]
        # A robot on a fixed base reaches all round it.
        view.lookat[:] = (
            centres.mean(axis=0) if self._travels else data.xpos[model.geom_bodyid[self._geoms][0]]
        )
        reach = (np.linalg.norm(centres - view.lookat, axis=1) + radii).max()
        flat = not data.xaxis[model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE, :2].any()
        view.distance = 3.8 * reach
        view.azimuth, view.elevation = (90, -60) if flat else (110, -16)
        model.stat.extent = view.distance  # the unit of the fog, the shadows and the clipping
        return view


def _release(gl: Any, context: mujoco.MjrContext) -> None:
    gl.make_current()  # or this would free another camera's buffers
    context.free()
    gl.free()


def _stage(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Replace the model's sky, floor and lights with ours."""
    kinds, builtin = mujoco.mjtTexture, mujoco.mjtBuiltin
    for old in [*spec.lights, *(t for t in spec.textures if t.type == kinds.mjTEXTURE_SKYBOX)]:
        spec.delete(old)
    for name, kind, pattern, (first, second) in [
        ("coterie_sky", kinds.mjTEXTURE_SKYBOX, builtin.mjBUILTIN_GRADIENT, (SKY, HORIZON)),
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
    visual.map.fogstart, visual.map.fogend, visual.rgba.fog = 1.5, 6, (*HORIZON, 1)
    return spec
