"""A robot of your own: a swimmer with any number of segments, and an agent for every few joints.

coterie train examples/segmented_swimmer.py:make --set env.segments=7 --set env.k=2
"""

import numpy as np

from coterie.envs.robots import Robot

SWIMMER = """
<mujoco model="segmented swimmer">
  <option density="4000" viscosity="0.1" integrator="RK4" timestep="0.01"/>
  <default>
    <geom type="capsule" size="0.1" contype="0" conaffinity="0"/>
    <joint axis="0 0 1" armature="0.1"/>
    <motor gear="150" ctrlrange="-1 1"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" pos="0 0 -0.1" size="0 0 1"/>
    <body name="head">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <joint name="heading"/>
      <geom fromto="0 0 0 -1 0 0"/>
      {tail}
    </body>
  </worldbody>
  <actuator>{motors}</actuator>
</mujoco>
"""
SEGMENT = """
<body pos="-1 0 0">
  <joint name="{joint}" range="-100 100"/>
  <geom fromto="0 0 0 -1 0 0"/>
  {tail}
</body>
"""


def reward(before, after):
    """Forward speed less a little for effort. Every array has a row for each copy of the robot."""
    speed = (after.joint_position("x") - before.joint_position("x")) / after.dt
    return speed - 1e-4 * np.square(after.ctrl).sum(axis=1)


def make(segments=5, joints_per_agent=2, **options):
    """Any other `env.` setting, such as `k`, is passed on as one of the robot's options."""
    if segments < 2 or joints_per_agent < 1:
        raise ValueError("A swimmer needs two segments or more, and each agent needs a joint.")
    joints = [f"joint_{index:02}" for index in range(1, segments)]
    tail = ""
    for joint in reversed(joints):
        tail = SEGMENT.format(joint=joint, tail=tail)
    motors = "".join(f'<motor joint="{joint}"/>' for joint in joints)
    partition = [joints[i : i + joints_per_agent] for i in range(0, len(joints), joints_per_agent)]
    mjcf = SWIMMER.format(tail=tail, motors=motors)
    return Robot(mjcf, partition, reward, frame_skip=4, options=options)
