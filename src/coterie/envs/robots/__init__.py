"""Multi-Agent MuJoCo: one robot, whose motors are shared out among a team of agents."""

from coterie.envs.robots.data import PhysicsData
from coterie.envs.robots.options import RobotOptions
from coterie.envs.robots.robot import Robot
from coterie.envs.robots.senses import Senses
from coterie.envs.robots.starts import Jitter
from coterie.envs.robots.tasks import NAMES, make

__all__ = ["NAMES", "Jitter", "PhysicsData", "Robot", "RobotOptions", "Senses", "make"]
