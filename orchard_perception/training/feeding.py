"""Batches made ahead, while the network works."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import cv2
import torch

from orchard_perception.records.process import stop_with_parent
from orchard_perception.training.batches import Batch

BatchAt = Callable[[int, int], Batch]  # from its number and its side
_AHEAD = 3  # for each worker
_MOST_WORKERS = 8
_batch_at: BatchAt  # in a worker


def worker_count(device: torch.device) -> int:
    """On a few cores, a process of its own would cost the network more than it saves."""
    cores = len(os.sched_getaffinity(0)) // int(os.getenv("LOCAL_WORLD_SIZE", "1"))
    return min(max(cores - 1, 0) if device.type == "cuda" else cores // 6, _MOST_WORKERS)


class Feeder:
    """Gives just what `batch_at` would, and soonest if the numbers rise by `stride`."""

    def __init__(self, batch_at: BatchAt, workers: int, stride: int) -> None:
        """Without `workers`, a thread makes them."""
        cv2.setNumThreads(0)  # its threads would not survive a fork, and would stall torch's
        # A second set of torch threads would spin on the cores of the first.
        self._pool: Executor = ThreadPoolExecutor(1, "batches", torch.set_num_threads, (1,))
        self._make = _make if workers else batch_at
        if workers:
            # Forked workers share the labels, which would take seconds to send.
            fork = multiprocessing.get_context("fork")
            self._pool = ProcessPoolExecutor(workers, fork, _start_worker, (batch_at,))
        self._offsets = range(0, stride * (1 + _AHEAD * max(workers, 1)), stride)
        self._ordered: dict[tuple[int, int], Future[Batch]] = {}

    def at(self, number: int, side: int) -> Batch:
        wanted = [(number + offset, side) for offset in self._offsets]
        for stale in self._ordered.keys() - set(wanted):
            self._ordered.pop(stale).cancel()
        for key in wanted:
            if key not in self._ordered:
                self._ordered[key] = self._pool.submit(self._make, *key)
        return self._ordered.pop(wanted[0]).result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(-1)
        torch.set_num_threads(torch.get_num_threads())  # for threads yet to start


def _start_worker(batch_at: BatchAt) -> None:
    global _batch_at
    _batch_at = batch_at
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    stop_with_parent()
    torch.set_num_threads(1)


def _make(number: int, side: int) -> Batch:
    return _batch_at(number, side)
