"""A simulated wall, the shipped model, the map and examples/pick_wall.py, all over DDS.

The arm is ideal: it goes exactly where it is told, and a fruit comes off if the grasp is within
15 mm of its centre and the gripper touches no branch on the way.
"""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import QUICK_MODELS, heading, table
from geometry_msgs.msg import PoseArray
from rclpy.node import Node
from scipy.spatial import KDTree
from sensor_msgs import msg as sensor_msgs
from std_msgs.msg import Bool
from tf2_msgs.msg import TFMessage

from orchard_perception.api import Settings
from orchard_perception.nodes import qos
from orchard_perception.nodes.context import ros_executor
from orchard_perception.nodes.fruit_messages import xyz
from orchard_perception.nodes.plan import plan
from orchard_perception.nodes.processes import started
from orchard_perception.simulation.recording import Drive, serialize
from orchard_perception.simulation.render import Renderer
from orchard_perception.simulation.scene import Scene, camera_pose

SETTINGS = Settings()
GRIPPER = SETTINGS.gripper
CLIENT = Path(__file__).resolve().parents[1] / "examples" / "pick_wall.py"


def room_m(
    points: np.ndarray, radii: np.ndarray | float, grasp: np.ndarray, pregrasp: np.ndarray
) -> float:
    """From the gripper's side to the nearest of some balls."""
    length = np.linalg.norm(pregrasp - grasp)
    along = (points - grasp) @ (pregrasp - grasp) / length
    beside = np.sqrt((((points - grasp) ** 2).sum(1) - along**2).clip(0)) - radii
    return beside[(along >= 0) & (along <= length)].min(initial=1) - GRIPPER.radius_m


def branch_balls(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    starts, ends, steps = scene.branches_m[:, :3], scene.branches_m[:, 3:6], np.linspace(0, 1, 40)
    points = starts[:, None] + steps[:, None] * (ends - starts)[:, None]
    return points.reshape(-1, 3), np.repeat(scene.branches_m[:, 6], len(steps))


def leaf_points(scene: Scene) -> np.ndarray:
    along, across = (
        grid.ravel() for grid in np.meshgrid(np.linspace(-1, 1, 15), np.linspace(-1, 1, 7))
    )
    length, width, fold = scene.leaf_shapes.T[..., None]
    side = width * across * (1 - along**2) * (1 - 0.3 * along)
    local = np.stack([length * along, side, fold * np.abs(side)], -1)
    return (local @ scene.leaf_axes + scene.leaf_centers_m[:, None]).reshape(-1, 3)


class Orchard(Node):
    """The camera scans the wall in a figure of eight, 0.5 m wide and 0.24 m high."""

    def __init__(self, seed: int) -> None:
        super().__init__("orchard")
        self.drive = Drive(seed, frames=20, rate_hz=5, speed_m_s=0.13, range_m=(0.6, 1.0))
        self.scene, self.renderer, self.frames = self.drive.scene(), Renderer(self.drive.camera), 0
        self.original, self.outputs = self.scene, {}
        self.seen, self.picked, self.attempts = set(), set(), []
        self.answer = self.create_publisher(Bool, "arm/picked", 1)
        self.create_subscription(PoseArray, "arm/path", self.move, 1)
        self.create_timer(1 / self.drive.rate_hz, self.shoot)

    def shoot(self) -> None:
        pose = camera_pose(0.25 * np.sin(self.frames / 4))
        pose[2, 3] += 0.12 * np.sin(self.frames / 2)
        shot = self.drive.shoot(self.renderer, self.scene, pose, self.frames)
        self.frames += 1
        self.seen |= {
            fruit.id
            for fruit in shot.truth
            if fruit.visible_fraction >= 0.3
            and np.linalg.norm(fruit.center_m) < SETTINGS.picking.max_reach_m
        }
        for topic, (kind, data) in serialize(shot).items():
            if topic not in self.outputs:
                message = getattr(sensor_msgs, kind.split("/")[-1], TFMessage)
                self.outputs[topic] = self.create_publisher(message, topic, qos.PLAYBACK)
            self.outputs[topic].publish(data)

    def move(self, path: PoseArray) -> None:
        pregrasp, grasp = (np.array(xyz(pose.position)) for pose in path.poses)
        error_m, fruit = KDTree(self.scene.fruit_centers_m).query(grasp)
        good = bool(error_m <= 0.015 and room_m(*branch_balls(self.scene), grasp, pregrasp) >= 0)
        self.attempts.append(good)
        if good:
            centers = self.scene.fruit_centers_m.copy()
            centers[fruit] = 0, -10, 0  # into the bin, behind the camera
            self.scene = replace(self.scene, fruit_centers_m=centers)
            self.picked.add(fruit)
        self.answer.publish(Bool(data=good))

    def reachable(self) -> set[int]:
        """Fruit that were 30% visible within reach, with a way in that is truly free of leaves and
        branches, within the gripper's angle of the wall's normal."""
        rng, (branches, radii), leaves = (
            np.random.default_rng(0),
            branch_balls(self.original),
            leaf_points(self.original),
        )
        points, radii = np.vstack([branches, leaves]), np.pad(radii, (0, len(leaves)))
        ways = rng.normal(size=(1000, 3))
        ways /= np.linalg.norm(ways, axis=1, keepdims=True)
        ways, tree, found = (
            ways[-ways[:, 1] > np.cos(np.radians(GRIPPER.max_angle_deg))],
            KDTree(points),
            set(),
        )
        for fruit in self.seen:
            center, radius = (
                self.original.fruit_centers_m[fruit],
                self.original.fruit_shapes[fruit, 0],
            )
            near = np.array(tree.query_ball_point(center, 0.25), int)
            near = near[np.linalg.norm(points[near] - center, axis=1) > radius]
            if any(
                room_m(
                    points[near], radii[near], center, center + way * (radius + GRIPPER.approach_m)
                )
                >= 0
                for way in ways
            ):
                found.add(fruit)
        return found


def pick_wall(model: str, seed: int) -> tuple[int, ...]:
    nodes = plan(model, {"camera": "realsense", "target_frame": "odom"}, harvest=True)
    with ros_executor([]) as executor, started(nodes, log=subprocess.DEVNULL) as processes:
        executor.add_node(orchard := Orchard(seed))
        client = subprocess.Popen([sys.executable, CLIENT], stdout=subprocess.PIPE, text=True)
        try:
            while client.poll() is None and orchard.frames < 1500:
                assert all(p.poll() is None for p in processes.values()), "a node has failed"
                executor.spin_once(0.1)
        finally:
            client.kill()
        print(f"wall {seed}:", client.communicate()[0].splitlines()[-1])
        reachable = orchard.reachable()
    counts = orchard.attempts, orchard.picked, orchard.seen, reachable, orchard.picked & reachable
    return tuple(map(len, counts))


if __name__ == "__main__":
    heading("Closed loop on simulated walls")
    rows = []
    for model in sys.argv[1:] or QUICK_MODELS:
        walls = [pick_wall(model, seed) for seed in range(3000, 3010)]
        attempts, good, seen, reachable, picked = np.sum(walls, axis=0)
        rows.append(
            (model, attempts, 100 * good / attempts, seen, reachable, 100 * picked / reachable)
        )
    table(
        ("model", "attempts", "good (%)", "fruit in sight", "reachable", "of those, picked (%)"),
        rows,
    )
