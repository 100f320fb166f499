"""Inputs and helpers that tests in several folders use."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from rosbags.rosbag2 import Writer

from orchard_perception.api import Camera, Detections, Frame, Mask, Origin
from orchard_perception.frames.bag import Bag
from orchard_perception.frames.messages import typestore
from orchard_perception.simulation.recording import Drive

REPOSITORY = Path(__file__).resolve().parents[1]
DATA = REPOSITORY.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="../shared/data is absent")

TYPES = typestore(is_ros1=False)
ORCHARD = [sys.executable, "-m", "orchard_perception.cli.main"]
SMALL_DRIVE = Drive(seed=41, frames=6, speed_m_s=0.5, size_px=(848, 480), leaves_per_m2=120)
PINHOLE = Camera(640, 480, 600, 600, 319.5, 239.5)
KINECT_LENS = (0.7799, -2.9803, 0.00075, 0.00006, 1.6998, 0.6572, -2.8119, 1.6302)
KINECT = Camera(1280, 720, 604.9, 604.9, 636.9, 367.5, KINECT_LENS)
FISHEYE = Camera(800, 600, 400, 402, 401, 298, (-0.02, 0.03, -0.01, 0.002), fisheye=True)


def orchard(*arguments, **options):
    command = [*ORCHARD, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def true_detections(truth, masks=True):
    boxes, given = [f.mask.box_xyxy for f in truth], [f.mask for f in truth] if masks else ()
    return Detections(boxes, np.ones(len(truth)), ("apple",) * len(truth), given)


def full(mask, size):
    image = np.zeros(size[::-1], bool)
    image[mask.window] = mask.pixels
    return image


def balls_frame(camera, centers, diameters, origin=Origin()):  # noqa: B008
    """Red balls before a green wall, worked out apart from the simulator, and their masks."""
    pixels = np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)))
    rays = np.dstack([camera.rays(pixels), np.ones(pixels.shape[:2])])
    depth, owner = np.full(pixels.shape[:2], 3.5), np.full(pixels.shape[:2], -1)
    for index, (center, diameter) in enumerate(zip(np.array(centers), diameters, strict=True)):
        a, b = (rays**2).sum(2), rays @ center
        reach = b * b - a * (center @ center - diameter**2 / 4)
        hit = np.where(reach > 0, (b - np.sqrt(np.abs(reach))) / a, np.inf)
        owner[hit < depth], depth = index, np.minimum(hit, depth)
    color = np.where(owner[..., None] >= 0, (200, 30, 30), (40, 110, 40)).astype(np.uint8)
    return Frame(color, depth, camera, origin), [
        Mask.trimmed(owner == i) for i in range(len(diameters))
    ]


def detections_of(masks, label="ball"):
    return Detections(
        [m.box_xyxy for m in masks], np.ones(len(masks)), (label,) * len(masks), masks
    )


def header(stamp_ns=0, frame_id="camera"):
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    return SimpleNamespace(
        stamp=SimpleNamespace(sec=seconds, nanosec=nanoseconds), frame_id=frame_id
    )


def tf_message(parent, child, stamp_ns, xyz=(0, 0, 0), quaternion=(0, 0, 0, 1)):
    transform = SimpleNamespace(
        translation=SimpleNamespace(**dict(zip("xyz", xyz, strict=True))),
        rotation=SimpleNamespace(**dict(zip("xyzw", quaternion, strict=True))),
    )
    stamped = SimpleNamespace(
        header=header(stamp_ns, parent), child_frame_id=child, transform=transform
    )
    return SimpleNamespace(transforms=[stamped])


def rewrite_bag(source, target, change):
    """`change(topic, index, message)` gives the (topic, message) pairs that replace a message."""
    connections, counts = {}, {}
    with Bag(source) as bag, Writer(target, version=8) as writer:
        for old_topic, time_ns, old in bag.messages(bag.types):
            counts[old_topic] = counts.get(old_topic, -1) + 1
            for topic, message in change(old_topic, counts[old_topic], old):
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=TYPES)
                writer.write(connections[topic], time_ns, TYPES.serialize_cdr(message, kind))
    return target


def planted(rows=7, columns=12, missing=((3, 5),), pixel_m=0.1, angle_deg=20):
    """An orchard of shaded 4 m crowns on soil, drawn apart from training's, and their centres."""
    rng, side = np.random.default_rng(0), round(84 / pixel_m)
    places = [
        complex(5.5 * (c - columns / 2), 8 * (r - rows / 2 + 0.5))
        for r in range(rows)
        for c in range(columns)
        if (r, c) not in missing
    ]
    centers = (np.array(places) * np.exp(1j * np.radians(angle_deg)) + 44 + 42j) / pixel_m
    centers = centers.view(float).reshape(-1, 2)

    def discs(shift_m):
        image = np.zeros((side, side), np.uint8)
        for x, y in (centers + shift_m / pixel_m).round().astype(int).tolist():
            cv2.circle(image, (x, y), round(2 / pixel_m), 1, -1)
        return image[..., None] > 0

    leaves = cv2.resize(rng.normal(1, 0.25, (220, 220)), (side, side))[..., None]
    soil = np.where(discs(0.9), 0.45, 1) * (170, 140, 105) * (1 + (leaves - 1) / 8)
    return np.where(discs(0), leaves * (62, 100, 48), soil).clip(0, 255).astype(np.uint8), centers
