"""Two half cheetahs side by side, their torsos tied by a tendon."""

from copy import deepcopy
from pathlib import Path
from xml.etree.ElementTree import SubElement, parse, tostring

import numpy as np

from coterie.envs.robots.moment import Moment


def couple(cheetah: Path) -> str:
    """The pair's MJCF. Each name gains the suffix 0 or 1; the total mass stays that of one."""
    root = parse(cheetah).getroot()
    for section, tag in (("worldbody", "body"), ("actuator", "motor")):
        (parent,) = root.findall(section)
        originals = parent.findall(tag)
        for suffix in "01":
            for twin in map(deepcopy, originals):
                for element in twin.iter():
                    for key in element.attrib.keys() & {"name", "joint"}:
                        element.attrib[key] += suffix
                parent.append(twin)
        for original in originals:
            parent.remove(original)

    tendon = SubElement(SubElement(root, "tendon"), "spatial", limited="true", range="1.5 3.5")
    tendon.attrib.update(stiffness="0.1", width="0.015", rgba="0.25 0.25 0.3 1")
    for index, torso in enumerate(root.findall("worldbody/body")):
        x, _, z = torso.attrib["pos"].split()
        torso.set("pos", f"{x} {2 * index - 1} {z}")
        SubElement(torso, "site", name=f"knot{index}")
        SubElement(tendon, "site", site=f"knot{index}")
    return tostring(root, encoding="unicode")


def tendon_jacobian(now: Moment) -> np.ndarray:
    """How the tendon's length changes with the x and z of the first torso, then the second."""
    direction = (now.site_xpos[:, 1, ::2] - now.site_xpos[:, 0, ::2]) / now.ten_length
    return np.concatenate([-direction, direction], axis=1)
