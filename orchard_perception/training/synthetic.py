"""Training images that no one had to label: simulated walls, and scenes without fruit."""

import string
from dataclasses import replace

import cv2
import numpy as np

from orchard_perception.records.camera import Camera
from orchard_perception.records.mask import Mask
from orchard_perception.simulation.depth_faults import smooth_noise
from orchard_perception.simulation.render import Renderer
from orchard_perception.simulation.scene import camera_pose, grow_wall
from orchard_perception.training.samples import Sample

_LEAST_VISIBLE = 0.12


def simulated_walls(
    rng: np.random.Generator, count: int, side_px: int, with_masks: bool
) -> list[Sample]:
    middle = (side_px - 1) / 2
    renderer = Renderer(Camera(side_px, side_px, side_px, side_px, middle, middle))
    samples = []
    for _ in range(count):
        near = float(np.exp(rng.uniform(np.log(0.35), np.log(1.3))))
        side_m = 1.2 * near + 0.3
        fruit_count = int(rng.uniform(0, 28) * side_m**2)
        scene = grow_wall(
            rng, (side_m, side_m), (near, near + 0.35), fruit_count, rng.uniform(40, 400)
        )
        view = renderer.render(scene, camera_pose(0, rng))
        fruits = [fruit for fruit in view.fruits if fruit.visible_fraction >= _LEAST_VISIBLE]
        masked = fruits if with_masks else []
        samples.append(
            Sample(
                view.color,
                np.array([fruit.mask.box_xyxy for fruit in fruits], float).reshape(-1, 4),
                np.zeros(len(fruits), int),
                view.depth_m,
                tuple(fruit.mask for fruit in masked),
                tuple(_whole(fruit.amodal_mask, side_px) for fruit in masked),
            )
        )
    return samples


def _whole(amodal: Mask, side_px: int) -> Mask | None:
    """The simulator's outlines end at the image's edge."""
    return amodal if min(amodal.box_xyxy) > 0 and max(amodal.box_xyxy) < side_px else None


def fruitless_scene(rng: np.random.Generator, side_px: int) -> Sample:
    """Man-made clutter: shaded panels, poles, lettering and stains, in every colour."""
    shape = side_px, side_px
    image = np.full((*shape, 3), _paint(rng), np.uint8)
    for _ in range(rng.integers(3, 60)):
        center, size = rng.uniform(0, side_px, 2), side_px * np.exp(rng.uniform(-4, -0.7))
        x, y = map(int, center)
        kind = rng.random()
        if kind < 0.5:
            corners = cv2.boxPoints(((x, y), tuple(size * rng.uniform(0.2, 2, 2)), 90 * kind**2))
            corners += rng.normal(0, size / 6, corners.shape)
            cv2.fillPoly(image, [corners.astype(np.int32)], _paint(rng), cv2.LINE_AA)
        elif kind < 0.7:
            end = tuple(map(int, rng.uniform(0, side_px, 2)))
            cv2.line(image, (x, y), end, _paint(rng), int(1 + size / 12), cv2.LINE_AA)
        elif kind < 0.9:
            text = "".join(rng.choice(list(string.ascii_letters + string.digits), 8))
            weight = int(1 + size / 25)
            cv2.putText(image, text, (x, y), 0, 0.3 + size / 60, _paint(rng), weight, cv2.LINE_AA)
        else:
            stain = smooth_noise(rng, shape, 8 + size / 3) + smooth_noise(rng, shape, 5) / 2
            image[stain > rng.uniform(0.8, 2)] = _paint(rng)
    shading = (
        1 + 0.2 * smooth_noise(rng, shape, 150) + 0.1 * rng.random() * smooth_noise(rng, shape, 9)
    )
    color = np.clip(image * shading[..., None], 0, 255).astype(np.uint8)
    return Sample(
        cv2.GaussianBlur(color, (0, 0), rng.uniform(0.4, 2)), np.empty((0, 4)), np.empty(0, int)
    )


def with_post(rng: np.random.Generator, sample: Sample) -> Sample:
    """Wood and paint have a fruit's colours, and the photos show little of either."""
    shape = height, width = sample.color.shape[:2]
    ys, xs = np.indices(shape, np.float32)
    lean, radius = rng.normal(0, 0.25), np.exp(rng.uniform(np.log(4), np.log(55)))
    across = (xs - rng.uniform(0, width) + lean * (ys - height / 2)) / radius
    wood = rng.uniform(90, 235) * np.cumprod([1, rng.uniform(0.65, 0.92), rng.uniform(0.6, 0.9)])
    red = rng.uniform((150, 15, 15), (255, 90, 70))
    paint = np.full((*shape, 3), (wood, wood, red, _paint(rng))[rng.integers(4)], np.float32)
    if rng.random() < 0.25:
        paint[(ys + rng.uniform(0, 200)) // (radius * rng.uniform(3, 9)) % 2 > 0] = rng.uniform(
            170, 250
        )
    grain = cv2.resize(smooth_noise(rng, (height // 10 + 2, width), 3), (width, height))
    light = (
        1
        - rng.uniform(0, 0.3) * (across + rng.uniform(-0.6, 0.6)) ** 2
        + rng.uniform(0, 0.1) * grain
    )
    light *= 1 - rng.uniform(0, 0.7) * (4 * smooth_noise(rng, shape, 30)).clip(0, 1)
    shown = (np.abs(across) < 1) & (smooth_noise(rng, shape, 28) < rng.uniform(0, 1.8))
    for left, top, right, bottom in sample.boxes_xyxy.astype(int) if not sample.masks else ():
        shown[top:bottom, left:right] = False
    for mask in sample.masks:
        shown[mask.window] &= ~mask.pixels
    opacity = cv2.blur(shown.astype(np.float32), (2, 2))
    post = (paint * light[..., None]).clip(0, 255).astype(np.uint8)
    return replace(sample, color=cv2.blendLinear(post, sample.color, opacity, 1 - opacity))


def _paint(rng: np.random.Generator) -> tuple[int, ...]:
    gray = rng.uniform(10, 250)
    return tuple(map(int, gray + rng.random() ** 0.7 * (rng.uniform(0, 255, 3) - gray)))
