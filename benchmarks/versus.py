"""Every model, through the Python API, the command and the node, beside YOLO26n-seg."""

import contextlib
import io
import itertools
import subprocess
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import peer
from common import QUICK_MODELS, heading, median_ms, table
from node import Camera

from orchard_perception.api import Pipeline, Settings
from orchard_perception.cli.run import run
from orchard_perception.nodes.context import ros_executor
from orchard_perception.nodes.plan import plan
from orchard_perception.nodes.processes import started
from orchard_perception.simulation.recording import Drive, write_bag

SIZES = ((640, 480), (1280, 720), (1920, 1080))
RANGES_M = {5: (0.55, 0.7), 50: (0.95, 1.2), 300: (2.0, 2.3)}  # by the count of fruit in view
SHORT, LONG = 8, 128  # frames; the report draws eight of either


@cache
def rendered(drive: Drive) -> list:
    return list(drive.shots())


class Repeating(Drive):
    """The same four views again and again, since rendering is slow."""

    def shots(self):
        views = rendered(Drive(**vars(self) | {"frames": 4}))
        for index, shot in zip(range(self.frames), itertools.cycle(views)):
            origin = replace(shot.frame.origin, stamp_ns=10**18 + index * 10**8)
            yield replace(shot, frame=replace(shot.frame, origin=origin))


def drive_with(size: tuple[int, int], count: int) -> Repeating:
    drive = Repeating(seed=910, frames=4, size_px=size, range_m=RANGES_M[count], leaves_per_m2=80)
    camera, far = drive.camera, drive.range_m[1]
    area_m2 = far**2 * camera.width * camera.height / camera.fx**2
    return replace(drive, fruit_per_m2=1.25 * count / area_m2)  # some hang out of view


def command_ms(model: str, folder: Path) -> float:
    """Of each further frame, with reading the bag and writing the results."""

    def whole_ms(frames: int) -> float:
        with contextlib.redirect_stdout(io.StringIO()):
            return median_ms(lambda: run(folder / str(frames), folder / "out", model), 1)

    return (whole_ms(LONG) - whole_ms(SHORT)) / (LONG - SHORT)


def api_ms(pipeline: Pipeline, frames: list) -> float:
    turns = itertools.cycle(frames)
    return median_ms(lambda: pipeline.process(next(turns)), 24)


def offline(drives: list[Repeating]) -> None:
    heading("ms a frame: ours with masks and 3D, YOLO26n-seg on OpenVINO with masks alone")
    pipelines, rows = {model: Pipeline(Settings(model=model)) for model in QUICK_MODELS}, []
    for drive in drives:
        frames = [shot.frame for shot in drive.shots()]
        with tempfile.TemporaryDirectory() as folder:
            for length in (SHORT, LONG):
                write_bag(replace(drive, frames=length), Path(folder, str(length)))
            theirs = peer.measure([frame.color for frame in frames], len(next(drive.shots()).truth))
            (square, masks, precision), (fitted, *_) = theirs["square"], theirs["fitted"]
            for model, pipeline in pipelines.items():
                api, command = api_ms(pipeline, frames), command_ms(model, Path(folder))
                found = round(np.mean([len(pipeline.process(frame)) for frame in frames]))
                ours = "{}x{}".format(*drive.size_px), model, found, api, command
                ratios = square / api, square / command, fitted / command
                rows.append((*ours, masks, precision, square, fitted, *ratios))
    heads = "image,model,fruit,API,command,its masks,its precision,its square,its fitted"
    table((*heads.split(","), "square /API", "square /command", "fitted /command"), rows)


def nodes(drives: list[Repeating]) -> None:
    heading("The nodes, from a 30 Hz camera")
    rows = []
    with ros_executor([]) as executor:
        camera = Camera(executor, next(drives[0].shots()))
        for model in QUICK_MODELS:
            with started(plan(model, {"camera": "realsense"}), log=subprocess.DEVNULL) as running:
                for drive in drives:
                    camera.load(shot := next(drive.shots()))
                    camera.wait_for(running[model])
                    size = "{}x{}".format(*drive.size_px)
                    rows.append((size, model, len(shot.truth), *camera.measure(30, 3)))
    table(("image", "model", "fruit", "results (Hz)", "latency (ms)", "99th percentile"), rows)


if __name__ == "__main__":
    peer.prepare()
    walls = [drive_with(size, count) for size in SIZES for count in RANGES_M]
    offline(walls)
    nodes(walls)
