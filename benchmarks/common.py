"""What the benchmarks share."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

from orchard_perception.api import Detections
from orchard_perception.cli.shared import print_table
from orchard_perception.inference.quiet_openvino import openvino
from orchard_perception.nodes.plan import local_only
from orchard_perception.records.process import keep_freed_memory
from orchard_perception.simulation.render import TrueFruit

DATA = Path(os.getenv("ORCHARD_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
ORCHARD = [sys.executable, "-m", "orchard_perception.cli.main"]

# Those that keep up with a camera on two cores. The long benchmarks run only these.
QUICK_MODELS = ("yolofuse", "orchardnet")

keep_freed_memory()
os.environ.update(local_only())
os.environ.setdefault("ROS_DOMAIN_ID", "87")


def heading(title: str) -> None:
    cpu = openvino.Core().get_property("CPU", "FULL_DEVICE_NAME").strip()
    print(f"\n== {title} ({cpu}, {os.cpu_count()} cores, Python {platform.python_version()})")


def table(heads: tuple[str, ...], rows: list[tuple]) -> None:
    print_table((heads, [[f"{c:.3g}" if isinstance(c, float) else c for c in r] for r in rows]))


def median_ms(work: Callable[[], object], repeats: int = 30) -> float:
    work()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times))


def run_command(*arguments: object) -> tuple[float, int, str]:
    """Its seconds, its most memory in MB, and its output."""
    started, peak, command = time.perf_counter(), 0, [*ORCHARD, *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None:
            peak = max(peak, run.memory_info().rss)
            time.sleep(0.02)
        assert run.returncode == 0, f"{command} failed"
        return time.perf_counter() - started, peak // 10**6, run.stdout.read().decode()


def true_detections(truth: list[TrueFruit], masks: bool = True, amodal: bool = False) -> Detections:
    return Detections(
        np.array([fruit.mask.box_xyxy for fruit in truth]),
        np.ones(len(truth)),
        ("apple",) * len(truth),
        tuple(fruit.mask for fruit in truth) if masks else (),
        tuple(fruit.amodal_mask for fruit in truth) if amodal else (),
    )
