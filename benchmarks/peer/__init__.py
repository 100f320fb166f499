"""Ultralytics, set up under out/peer and run there as another process."""

import json
import os
import shutil
import subprocess
import venv
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np

from orchard_perception.training.synthetic import simulated_walls

HERE = Path(__file__).parent
HOME = HERE.parents[1] / "out" / "peer"
PYTHON = HOME / "venv" / "bin" / "python"
UV = HERE.parents[1] / ".uv" / "bin" / "uv"  # from make setup
SIDE_PX = 192
# What keep_freed_memory does for us. It halves the time of the peer's masks.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}


def prepare() -> None:
    """Installs, trains and exports whatever is missing."""
    _install()
    _run("prepare")


def tune(data: Path, minutes: float, folder: Path) -> tuple[int, float, dict[str, list]]:
    """Its epochs, its seconds, and what it then finds in each validation image."""
    _install()
    copy = shutil.copytree(data, folder / "data")  # it leaves caches among the labels
    for each in (copy, *copy.rglob("*")):
        each.chmod(0o755)
    return json.loads(_run("tune", str(copy), str(minutes)).splitlines()[-1])


def _install() -> None:
    wanted = (HERE / "requirements.txt").read_text()
    wanted += f"openvino=={version('openvino')}\n"  # both sides get one runtime
    stamp = HOME / "installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    venv.create(HOME / "venv", clear=True, symlinks=True)
    install = [UV, "pip", "install", "--quiet", "--python", PYTHON, "--requirements", "-"]
    subprocess.run(install, input=wanted, text=True, check=True)
    _write_data()
    stamp.write_text(wanted)


def measure(colors: list[np.ndarray], fruit: int) -> dict[str, list]:
    np.save(HOME / "frames.npy", colors)
    return json.loads(_run("time", "frames.npy", str(fruit)).splitlines()[-1])


def _run(*arguments: str) -> str:
    with (HOME / "log").open("a") as log:
        command = [PYTHON, HERE / "yolo.py", *arguments]
        return subprocess.check_output(
            command, cwd=HOME, env=os.environ | ALLOCATOR, stderr=log, text=True
        )


def _write_data() -> None:
    for number, wall in enumerate(simulated_walls(np.random.default_rng(0), 320, SIDE_PX, True)):
        lines = []
        for mask in wall.masks:
            contours, _ = cv2.findContours(mask.pixels.astype(np.uint8), 0, 1)
            points = max(contours, key=len)[:, 0] + (mask.left + 0.5, mask.top + 0.5)
            lines += ["0 " + " ".join(map(str, points.ravel() / SIDE_PX))] * (len(points) > 3)
        for split in ("train", "val")[: 1 + (number < 64)]:
            for kind in ("images", "labels"):
                (HOME / kind / split).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(HOME / "images" / split / f"{number}.png"), wall.color[..., ::-1])
            (HOME / "labels" / split / f"{number}.txt").write_text("\n".join(lines))
    (HOME / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [apple]\n")
