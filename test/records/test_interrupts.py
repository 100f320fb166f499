import subprocess
import sys

import pytest

# The signal comes while compiled code runs, so Python first sees it as Numba boxes the result.
INTERRUPTED_KERNEL = """
import ctypes, time
import numba, numpy
from orchard_perception.records.interrupts import interrupt_on_signals

send = getattr(ctypes.CDLL(None), "raise")
send.argtypes = [ctypes.c_int]

@numba.njit
def kernel():
    send(2)
    return numpy.zeros(1), numpy.zeros(1)

interrupt_on_signals()
try:
    kernel()
    time.sleep(60)
except KeyboardInterrupt:
    print("interrupted")
"""
# rclpy's C code builds and reads messages through their Python classes.
INTERRUPTED_MESSAGES = """
import signal
from rclpy.serialization import deserialize_message, serialize_message
from visualization_msgs.msg import Marker, MarkerArray
from orchard_perception.records.interrupts import interrupt_on_signals

def copy(message):
    return deserialize_message(serialize_message(message), MarkerArray)

message = copy(MarkerArray(markers=[Marker()]))
for _ in range(20):
    interrupt_on_signals()
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.001)
        while True:
            copy(message)
    except KeyboardInterrupt:
        pass
print("interrupted")
"""
# Python prints and drops what a finaliser raises.
INTERRUPTED_FINALISER = """
import signal, time
from orchard_perception.records.interrupts import interrupt_on_signals

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

interrupt_on_signals()
try:
    Garbage()
    time.sleep(10)
except KeyboardInterrupt:
    print("interrupted")
"""
# The signal comes at the first call of an executor's turn, then at the second, and so on.
INTERRUPTED_TURNS = """
import itertools, signal, sys
from rclpy.node import Node
from orchard_perception.nodes.context import ros_executor
from orchard_perception.records.interrupts import interrupt_on_signals

def signal_at(wanted):
    calls = itertools.count()
    def on_event(frame, event, _):
        if event == "call" and next(calls) == wanted:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGTERM)
    return on_event

served = []
with ros_executor([]) as executor:
    executor.add_node(node := Node("busy"))
    work = node.create_guard_condition(lambda: served.append(True))
    for call in range(300):
        interrupt_on_signals()
        try:
            sys.setprofile(signal_at(call))
            while True:
                work.trigger()
                executor.spin_once(1)
        except KeyboardInterrupt:
            served.clear()
        for _ in range(5):
            work.trigger()
            executor.spin_once(0)
        assert served, f"the executor is broken by a signal at call {call}"
print("interrupted")
"""
# A lifecycle transition can compile a network for a minute.
INTERRUPTED_LONG_CALLBACK = """
import signal, time
from rclpy.node import Node
from orchard_perception.nodes.context import ros_executor
from orchard_perception.records.interrupts import interrupt_on_signals

def compile_for_long():
    signal.raise_signal(signal.SIGINT)
    time.sleep(30)
    print("compiled")

interrupt_on_signals()
with ros_executor([]) as executor:
    executor.add_node(node := Node("busy"))
    node.create_timer(0.01, compile_for_long)
    try:
        while True:
            executor.spin_once(1)
    except KeyboardInterrupt:
        print("interrupted")
"""
PROGRAMS = {
    "numba": INTERRUPTED_KERNEL,
    "messages": INTERRUPTED_MESSAGES,
    "finaliser": INTERRUPTED_FINALISER,
    "executor": INTERRUPTED_TURNS,
    "long callback": INTERRUPTED_LONG_CALLBACK,
}


@pytest.mark.parametrize("place", PROGRAMS)
def test_ctrl_c_anywhere_is_a_plain_interrupt(place):
    command = [sys.executable, "-c", PROGRAMS[place]]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=50)
    assert (result.stdout, result.stderr) == ("interrupted\n", "")
