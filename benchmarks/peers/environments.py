"""The peers' pinned versions, and a virtual environment for each."""

import shutil
import subprocess
import sys
from importlib.metadata import version

TORCH, VISION = "torch==2.14.1", "torchvision==0.29.1"
MPE2, ROBOTS, VMAS = "mpe2==1.2.0", "gymnasium-robotics==1.4.2", "vmas==1.5.2"

# The first requirement is the peer itself.
REQUIREMENTS = {
    "XuanCe": ["xuance==1.4.4", TORCH, VISION, MPE2, ROBOTS],
    "AgileRL": ["agilerl==2.58.0", "peft==0.22.0", TORCH, MPE2, ROBOTS],  # peft is undeclared
    "BenchMARL": ["benchmarl==1.5.2", "torchrl==0.11.1", TORCH, VISION, VMAS],
    "JaxMARL": ["jaxmarl==0.2.0", f"jax=={version('jax')}"],
    "VMAS": [VMAS, TORCH],
    "mpe2": [MPE2],
}


def python_of(peer, folder):
    """The peer's interpreter. Its environment is created if it is missing."""
    home = folder.absolute() / peer.lower()
    python = home / "bin" / "python"
    if home.exists():
        return python
    if not (uv := shutil.which("uv")):
        sys.exit(f"{peer} is not in {home}, and installing it needs uv: pip install uv")
    print(f"Installing {peer} in {home}", file=sys.stderr)
    try:
        for words in (
            ["venv", "--python", sys.executable, home],
            ["pip", "install", "--python", python, *REQUIREMENTS[peer]],
        ):
            subprocess.run([uv, "--quiet", *words], check=True)
    except BaseException:
        shutil.rmtree(home, ignore_errors=True)  # or half of it would pass for the whole
        raise
    return python
