"""SIGINT and SIGTERM as a KeyboardInterrupt, raised only where it does no harm."""

import math
import re
import signal
import time
import traceback
from dataclasses import dataclass
from types import FrameType

_ECHO_S = 2  # Ctrl-C reaches a node from the terminal, and again from its launcher
_RETRY_S = 0.002
# An exception in these is dropped, or turned into another error by the C that called them.
_UNINTERRUPTIBLE = re.compile(r"numba\.core\.serialize|llvmlite|\.(msg|srv)\._|\.__del__$")
# An exception in the midst of an executor's turn leaves half-made tasks and held locks.
_EXECUTOR = re.compile(r"^rclpy\.executors\.")
_LONGEST_TURN_S = 1  # a longer one is in a callback, such as one that compiles a network


@dataclass
class _Interrupts:
    """Times are on the monotonic clock."""

    pending_since: float | None = None
    raised_at: float = -math.inf


_interrupts = _Interrupts()


def interrupt_on_signals() -> None:
    """SIGINT and SIGTERM raise KeyboardInterrupt, but an echo does not cut the clean-up short."""
    global _interrupts
    _interrupts = _Interrupts()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, _on_signal)


def raise_pending_interrupt() -> None:
    """For a place where it is safe, such as between two turns of an executor."""
    if _interrupts.pending_since is None:
        return
    _interrupts.raised_at = time.monotonic()
    _interrupts.pending_since = None
    signal.setitimer(signal.ITIMER_REAL, 0)
    raise KeyboardInterrupt


def _on_signal(_: int, frame: FrameType | None) -> None:
    now = time.monotonic()
    if now - _interrupts.raised_at <= _ECHO_S:
        return
    if _interrupts.pending_since is None:
        _interrupts.pending_since = now
    if _must_wait(frame, now - _interrupts.pending_since):
        signal.setitimer(signal.ITIMER_REAL, _RETRY_S)
    else:
        raise_pending_interrupt()


def _must_wait(frame: FrameType | None, waited_s: float) -> bool:
    stack = (caller for caller, _ in traceback.walk_stack(frame))
    functions = [f"{f.f_globals.get('__name__')}.{f.f_code.co_name}" for f in stack]
    if any(map(_UNINTERRUPTIBLE.search, functions)):
        return True
    return waited_s < _LONGEST_TURN_S and any(map(_EXECUTOR.search, functions))
