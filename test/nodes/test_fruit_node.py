import itertools
import signal
import threading
import time

import numpy as np
import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from orchard_perception.msg import FruitArray
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray, Detection3DArray
from visualization_msgs.msg import MarkerArray

from orchard_perception.frames.decoding import stamp_ns
from orchard_perception.nodes.fruit_messages import read_fruit_array, xyz
from orchard_perception.nodes.worker import NewestOnly

OUTPUTS = {
    "fruits": FruitArray,
    "detections_2d": Detection2DArray,
    "detections_3d": Detection3DArray,
    "masks": Image,
    "overlay": Image,
    "markers": MarkerArray,
}


def test_every_topic_carries_what_the_python_api_gives(robot, shots, pipeline):
    expected, messages = pipeline.process(shots[0].frame), robot.messages(shots[0], 5 * 10**9 + 7)
    heard = [robot.listen(kind, topic) for topic, kind in OUTPUTS.items()]
    process = robot.start("yolofuse", device="cpu")["yolofuse"]
    robot.until(lambda: all(heard), lambda: robot.send(messages))
    fruits, flat, solid, masks, overlay, markers = (received[0] for received in heard)
    assert all(
        m.header == messages["color/image"].header for m in (fruits, flat, solid, masks, overlay)
    )

    found, located = read_fruit_array(fruits, ""), expected.locations.located
    assert found.locations.statuses == expected.locations.statuses and len(located) > 10
    centers = expected.locations.centers_m
    assert found.locations.centers_m == pytest.approx(centers, abs=1e-4, nan_ok=True)
    left, _, right, _ = expected.detections.boxes_xyxy.T
    assert [d.bbox.center.position.x for d in flat.detections] == pytest.approx((left + right) / 2)
    assert [int(d.id) for d in solid.detections] == located.tolist()
    for detection, marker, index in zip(
        solid.detections, markers.markers[1:], located, strict=True
    ):
        pose = detection.results[0].pose
        assert (
            xyz(detection.bbox.center.position)
            == xyz(pose.pose.position)
            == xyz(marker.pose.position)
        )
        assert xyz(pose.pose.position) == tuple(found.locations.centers_m[index])
        assert np.array_equal(
            pose.covariance.reshape(6, 6)[:3, :3], found.locations.covariances_m2[index]
        )
        assert detection.bbox.size.z == found.locations.diameters_m[index]
    labels = np.frombuffer(masks.data, np.uint16).reshape(masks.height, masks.width)
    assert np.array_equal(
        labels[found.detections.masks[0].window] == 1, expected.detections.masks[0].pixels
    )
    assert (overlay.encoding, overlay.width) == ("rgb8", 848) and overlay.data != messages[
        "color/image"
    ].data

    process.send_signal(signal.SIGINT)
    assert process.wait(20) == 0


def test_silence_is_named_and_a_bad_frame_from_a_best_effort_camera_is_counted(robot, shots):
    fruits = robot.listen(FruitArray, "fruits")
    robot.start("yolofuse")
    robot.until(lambda: "waiting on" in robot.status("yolofuse")["message"])
    for topic in ("color/image", "depth/image", "color/camera_info"):
        assert f"{robot.get_namespace()}/{topic}" in robot.log.read_text()
    bad = robot.messages(shots[0], 10**9)
    bad["depth/image"].encoding = "8UC1"
    robot.until(
        lambda: "'8UC1'" in robot.status("yolofuse")["message"],
        lambda: robot.send(bad, qos_profile_sensor_data),
    )
    assert int(robot.status("yolofuse")["bad_frames"]) > 0 and not fruits
    robot.until(lambda: fruits, lambda: robot.send(robot.messages(shots[0], 2 * 10**9)))
    assert len(fruits[0].fruits) > 10


def test_two_lifecycle_cycles_with_a_setting_changed_between(robot, shots):
    def change(transition):
        return robot.call(
            ChangeState, "yolofuse/change_state", transition=Transition(id=transition)
        ).success

    fruits = robot.listen(FruitArray, "fruits")
    robot.start("yolofuse", autostart=False)
    assert not robot.set_parameter("yolofuse", "min_score", 7.0)
    for crop in ("apple", "peach"):
        assert robot.set_parameter("yolofuse", "crop", crop)
        assert change(Transition.TRANSITION_CONFIGURE) and change(Transition.TRANSITION_ACTIVATE)
        assert not robot.set_parameter("yolofuse", "device", "cpu")
        robot.until(
            lambda crop=crop: fruits and fruits[-1].fruits[0].label == crop,
            lambda: robot.send(robot.messages(shots[0], time.time_ns())),
        )
        assert change(Transition.TRANSITION_DEACTIVATE)
        robot.until(lambda: not robot.outputs["color/image"].get_subscription_count())
        assert change(Transition.TRANSITION_CLEANUP)


def test_a_looping_bag_keeps_giving_results(robot, wall_bag, shots):
    fruits = robot.listen(FruitArray, "fruits")
    robot.start("yolofuse", "bag_player", bag=str(wall_bag))
    robot.until(lambda: (np.diff([stamp_ns(message) for message in fruits]) < 0).sum() >= 3)
    assert {stamp_ns(m) for m in fruits} <= {shot.frame.origin.stamp_ns for shot in shots}


@pytest.mark.parametrize(
    ("executable", "parameters", "cause"),
    [
        ("yolofuse", {"min_scor": 0.5}, "did you mean 'min_score'"),
        ("yolofuse", {"weights": "absent.safetensors"}, "cannot read weights"),
        ("yolofuse", {"color_topic": "no spaces"}, "not a valid topic name"),
        ("bag_player", {"bag": "absent.bag"}, "does not exist"),
        ("fruit_map", {}, "set target_frame"),
    ],
)
def test_a_node_that_cannot_start_says_why(robot, executable, parameters, cause):
    assert robot.start(executable, **parameters)[executable].wait(120) == 1
    assert cause in robot.log.read_text().splitlines()[-1]


def test_a_busy_worker_skips_to_the_newest_item():
    done, entered, release = [], threading.Semaphore(0), threading.Event()

    def work(item):
        entered.release()
        release.wait()
        done.append(item)

    worker = NewestOnly(work, done.append)
    worker.offer(0)
    entered.acquire()
    for item in range(1, 5):
        worker.offer(item)
    release.set()
    entered.acquire()
    worker.close()
    assert (done, worker.dropped) == ([0, 4], 3)


def test_a_model_slower_than_its_camera_drops_frames_and_still_answers(robot, shots):
    fruits, stamps = robot.listen(FruitArray, "fruits"), itertools.count(10**9, 10**7)
    process = robot.start("swin_mask_rcnn", device="cpu")["swin_mask_rcnn"]

    def burst():
        for _ in range(4):
            robot.send(robot.messages(shots[0], next(stamps)))

    robot.until(
        lambda: fruits and int(robot.status("swin_mask_rcnn").get("dropped_while_busy", 0)), burst
    )
    assert all(fruit.amodal_mask for fruit in fruits[0].fruits) and len(fruits[0].fruits) > 10
    burst()
    process.send_signal(signal.SIGTERM)
    assert process.wait(20) == 0
