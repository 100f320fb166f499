"""Plays a ROS 1 or ROS 2 bag's camera and transforms, once someone listens."""

import time
from dataclasses import astuple
from itertools import islice
from pathlib import Path
from typing import Any

from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs import msg as sensor_msgs
from tf2_msgs.msg import TFMessage

from orchard_perception.frames.bag import Bag
from orchard_perception.frames.topics import find_topics
from orchard_perception.nodes import diagnostics, qos
from orchard_perception.nodes.context import spin_until
from orchard_perception.nodes.inputs import as_played, resolve
from orchard_perception.nodes.parameters import declare_settings
from orchard_perception.records.errors import SettingsError

_SETTLE_S = 0.3  # a reader learns of a match a moment after the writer does
_CLOCK_STEP_NS = 10_000_000


class BagPlayer(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self._settings = declare_settings(self)
        if not self._settings.bag:
            raise SettingsError("bag_player needs a bag; set the parameter 'bag'")
        self._playing, self._passes = False, 0
        self._bag = Bag(Path(self._settings.bag).expanduser())
        self._clock_output = self.create_publisher(Clock, "/clock", qos.RESULTS)
        diagnostics.Diagnostics(self, self._state)

    def play(self, executor: SingleThreadedExecutor) -> None:
        with self._bag as bag:
            topics = find_topics(bag, self._settings.named_topics, self._settings.is_aerial)
            outputs = {
                topic: self.create_publisher(
                    getattr(sensor_msgs, bag.types[topic].split("/")[-1]),
                    resolve(self, as_played(topic)),
                    qos.PLAYBACK,
                )
                for topic in filter(None, astuple(topics))
            }
            camera = list(outputs.values())
            outputs["/tf"] = self.create_publisher(TFMessage, "/tf", qos.TF)
            outputs["/tf_static"] = self.create_publisher(TFMessage, "/tf_static", qos.TF_STATIC)
            # What comes only once must not come after the first images.
            early = filter(None, (topics.depth_info, "/tf_static"))
            firsts = [first for topic in early for first in islice(bag.serialized([topic]), 1)]
            while not all(publisher.get_subscription_count() for publisher in camera):
                executor.spin_once(0.05)
            spin_until(executor, time.monotonic() + _SETTLE_S)
            for topic, _, message in firsts:
                outputs[topic].publish(message)
            spin_until(executor, time.monotonic() + _SETTLE_S * bool(firsts))
            self._playing = True
            while self._settings.loop or not self._passes:
                seconds = self._play_once(bag, outputs, executor)
                self._passes += 1
                frame_period = seconds / max(bag.count(topics.color) - 1, 1)
                spin_until(executor, time.monotonic() + max(frame_period, 0.03))
            for publisher in camera:
                publisher.wait_for_all_acked(Duration(seconds=5))

    def _play_once(
        self, bag: Bag, outputs: dict[str, Any], executor: SingleThreadedExecutor
    ) -> float:
        started, first_ns, clock_ns = time.monotonic(), None, None
        for topic, time_ns, message in bag.serialized(outputs):
            first_ns = time_ns if first_ns is None else first_ns
            spin_until(executor, started + (time_ns - first_ns) / 1e9 / self._settings.rate)
            if clock_ns is None or time_ns - clock_ns >= _CLOCK_STEP_NS:
                clock_ns = time_ns
                self._clock_output.publish(Clock(clock=Time(nanoseconds=time_ns).to_msg()))
                executor.spin_once(0)  # even when the disk cannot keep up
            outputs[topic].publish(message)
        return time.monotonic() - started

    def _state(self) -> diagnostics.State:
        values = {"bag": self._settings.bag, "passes": self._passes}
        if troubles := self._bag.troubles:
            return diagnostics.WARN, troubles[0], values
        return diagnostics.OK, "playing" if self._playing else "waiting for a listener", values
