"""Batches made ahead, in other processes, while the network works."""

import multiprocessing
import signal
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor

import cv2
import torch

from orchard_perception.records.process import stop_with_parent
from orchard_perception.training.batches import Batch

BatchAt = Callable[[int, int], Batch]  # from its number and its side
_AHEAD = 3  # for each worker
_batch_at: BatchAt  # in a worker


class Feeder:
    """Gives just what `batch_at` would, and soonest if the numbers rise by `stride`."""

    def __init__(self, batch_at: BatchAt, workers: int, stride: int) -> None:
        cv2.setNumThreads(0)  # its threads would not survive the fork
        # Forked workers share the labels, which would take seconds to send.
        self._pool = ProcessPoolExecutor(
            workers, multiprocessing.get_context("fork"), _start_worker, (batch_at,)
        )
        self._offsets = range(0, stride * (1 + _AHEAD * workers), stride)
        self._ordered: dict[tuple[int, int], Future[Batch]] = {}

    def at(self, number: int, side: int) -> Batch:
        wanted = [(number + offset, side) for offset in self._offsets]
        for stale in self._ordered.keys() - set(wanted):
            self._ordered.pop(stale).cancel()
        for key in wanted:
            if key not in self._ordered:
                self._ordered[key] = self._pool.submit(_make, *key)
        return self._ordered.pop(wanted[0]).result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(-1)


def _start_worker(batch_at: BatchAt) -> None:
    global _batch_at
    _batch_at = batch_at
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    stop_with_parent()
    torch.set_num_threads(1)


def _make(number: int, side: int) -> Batch:
    return _batch_at(number, side)
