"""Starting and ending rclpy."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.timer import Timer

from orchard_perception.records.errors import SettingsError, one_line
from orchard_perception.records.interrupts import raise_pending_interrupt


class _InterruptibleExecutor(SingleThreadedExecutor):
    """Ctrl-C takes effect between its turns."""

    def spin_once(self, timeout_sec: float | None = None) -> None:
        super().spin_once(timeout_sec)
        raise_pending_interrupt()


@contextmanager
def ros_executor(arguments: list[str] | None = None) -> Iterator[SingleThreadedExecutor]:
    """rclpy's own signal handlers would end the context before a node had said its last."""
    try:
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise SettingsError(f"ROS cannot start: {one_line(error)}; check --ros-args") from None
    executor = _InterruptibleExecutor()
    try:
        yield executor
    finally:
        nodes = executor.get_nodes()
        executor.shutdown()
        for node in nodes:
            node.destroy_node()
        rclpy.shutdown()


def spin_until(executor: SingleThreadedExecutor, deadline: float) -> None:
    """`deadline` is on the monotonic clock."""
    while (left := deadline - time.monotonic()) > 0:
        executor.spin_once(left)


def steady_timer(node: Node, period_s: float, callback: Callable[[], None]) -> Timer:
    """One on the node's own clock would stop with a paused bag, under use_sim_time."""
    return node.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))
