"""The time of each engine and of each stage."""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
from common import heading, median_ms, table

from orchard_perception.api import OrchardError, Pipeline, Settings
from orchard_perception.frames.registration import register
from orchard_perception.inference.detector import Detector
from orchard_perception.records.names import MODELS
from orchard_perception.simulation.recording import Drive

ENGINES = {
    "eager": {"engine": "eager"},
    "fp32": {"device": "cpu", "precision": "fp32"},
    "bf16": {"device": "cpu", "precision": "bf16"},
    "default on a CPU": {"device": "cpu"},
    "cuda": {"device": "cuda"},
}


def engines(model: str) -> None:
    heading(f"Engines of {model}, 1280x720 with depth")
    frame, rows = next(Drive(seed=900).shots()).frame, []
    for name, settings in ENGINES.items():
        try:
            detector = Detector(Settings(model=model, **settings))
        except OrchardError as error:
            print(f"{name}: {error}")
            continue
        network = median_ms(partial(detector.engine, *detector.network_inputs(frame)), 15)
        whole = median_ms(partial(detector.detect, frame), 15)
        eager = rows[0][1::2] if rows else (network, whole)
        rows.append((detector.engine.name, network, eager[0] / network, whole, eager[1] / whole))
    table(
        ("engine", "network (ms)", "against eager", "arrays to detections (ms)", "against eager"),
        rows,
    )


def stages(model: str) -> None:
    heading(f"Pipeline.process with {model}, in ms")
    pipeline, rows = Pipeline(Settings(model=model)), []
    for size, density in (((640, 480), 10), ((1280, 720), 30), ((1920, 1080), 150)):
        frame = next(Drive(seed=901, size_px=size, fruit_per_m2=density).shots()).frame
        results = [pipeline.process(frame) for _ in range(15)]
        times = np.median([list(fruits.stage_ms.values()) for fruits in results], axis=0)
        rows.append((f"{size[0]}x{size[1]}", len(results[0]), *times, times.sum()))
    table(("image", "fruit", *results[0].stage_ms, "all"), rows)


def registration() -> None:
    heading("Registering 848x480 depth, in ms")
    drive = Drive(seed=905, size_px=(848, 480))
    depth_m, pose = next(drive.shots()).frame.depth_m, np.eye(4)
    pose[0, 3] = 0.015
    targets = (
        replace(drive, size_px=(1280, 720), distortion=d).camera for d in ((), (0.1, 0, 0, 0))
    )
    times = (median_ms(partial(register, depth_m, drive.camera, c, pose)) for c in targets)
    table(("into 1280x720", "with lens distortion"), [tuple(times)])


if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        engines(name)
        stages(name)
    registration()
