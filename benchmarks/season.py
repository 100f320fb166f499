"""The node at 30 Hz while faults come one after another, then idle: season.py [MINUTES [MODEL]]."""

import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np
import psutil
from common import heading, table
from node import Camera
from orchard_perception.msg import FruitArray
from rclpy.serialization import deserialize_message

from orchard_perception.api import Pipeline, Settings
from orchard_perception.frames.decoding import stamp_ns
from orchard_perception.nodes.context import ros_executor, spin_until
from orchard_perception.nodes.fruit_messages import read_fruit_array
from orchard_perception.nodes.plan import plan
from orchard_perception.nodes.processes import started
from orchard_perception.simulation.recording import TOPICS, Drive

RATE_HZ, FAULT_S, CALM_S, HOUR_NS = 30, 2, 3, 3600 * 10**9


class CheckedCamera(Camera):
    """Compares each result with what the Python API gives for the frame of that stamp."""

    def __init__(self, executor, shot, model: str) -> None:
        super().__init__(executor, shot)
        self.pipeline, self.expected = Pipeline(Settings(model=model, camera="realsense")), {}
        self.results = self.wrong = self.newest_ns = 0
        self.show(shot)

    def show(self, shot) -> None:
        self.load(shot)
        self.centers = self.pipeline.process(shot.frame).locations.centers_m

    def send(self, stamp: int) -> None:
        self.expected[stamp] = self.centers
        super().send(stamp)

    def hear(self, data: bytes) -> None:
        message = deserialize_message(data, FruitArray)
        found = read_fruit_array(message, "").locations.centers_m
        self.newest_ns, self.results = stamp_ns(message), self.results + 1
        expected = self.expected[self.newest_ns]
        same = found.shape == expected.shape and np.allclose(found, expected, 0, 1e-3, True)
        self.wrong += not same


def faults(camera: CheckedCamera, usual) -> dict:
    small = next(Drive(seed=904, size_px=(640, 480)).shots())
    blind = replace(usual, frame=replace(usual.frame, depth_m=0 * usual.frame.depth_m))

    def film(shot=usual, rate_hz=RATE_HZ, shift_ns=0) -> None:
        camera.show(shot)
        camera.run(rate_hz, FAULT_S * rate_hz, shift_ns)

    def unplug() -> None:
        for publisher in camera.publishers.values():
            camera.node.destroy_publisher(publisher)
        camera.publishers.clear()
        spin_until(camera.executor, time.monotonic() + FAULT_S)

    def garble() -> None:
        kind, data = camera.messages[TOPICS.depth]
        camera.messages[TOPICS.depth] = kind, data.replace(b"16UC1", b"?????", 1)
        camera.run(RATE_HZ, FAULT_S * RATE_HZ)

    def lose_depth() -> None:
        del camera.messages[TOPICS.depth]
        camera.run(RATE_HZ, FAULT_S * RATE_HZ)

    return {
        "unplugged": unplug,
        "another resolution": lambda: film(small),
        "clock ahead": lambda: film(shift_ns=HOUR_NS),
        "clock behind": lambda: film(shift_ns=-HOUR_NS),
        "flood": lambda: film(rate_hz=200),
        "empty depth": lambda: film(blind),
        "garbled depth": garble,
        "no depth": lose_depth,
    }


def main(minutes: str = "60", model: str = "orchardnet") -> None:
    heading(f"{model}: {minutes} minutes of faults at {RATE_HZ} Hz, 1280x720")
    usual, recoveries, memory_mb = next(Drive(seed=903).shots()), defaultdict(list), []
    with (
        ros_executor([]) as executor,
        started(plan(model, {"camera": "realsense"}), log=subprocess.DEVNULL) as nodes,
    ):
        camera, process = CheckedCamera(executor, usual, model), psutil.Process(nodes[model].pid)

        def recover() -> float:
            camera.show(usual)
            ended_ns = time.time_ns()
            while not ended_ns < camera.newest_ns < time.time_ns():
                assert nodes[model].poll() is None, "the node has failed"
                camera.run(RATE_HZ, 1)
            return (time.time_ns() - ended_ns) / 1e9

        recover()
        every_fault, end = faults(camera, usual), time.monotonic() + 60 * float(minutes)
        while time.monotonic() < end:
            for name, fault in every_fault.items():
                fault()
                recoveries[name].append(recover())
                camera.run(RATE_HZ, CALM_S * RATE_HZ)
            memory_mb.append(process.memory_info().rss / 1e6)
            print(f"round {len(memory_mb)}: {memory_mb[-1]:.0f} MB", file=sys.stderr)
        spin_until(executor, time.monotonic() + 1)
        process.cpu_percent()
        spin_until(executor, time.monotonic() + 10)
        idle = process.cpu_percent()
    table(
        ("fault", "times", "slowest recovery (s)"),
        [(n, len(s), max(s)) for n, s in recoveries.items()],
    )
    table(
        ("results", "wrong", "memory after one round (MB)", "at the end", "idle (% of a core)"),
        [(camera.results, camera.wrong, round(memory_mb[0]), round(memory_mb[-1]), idle)],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
