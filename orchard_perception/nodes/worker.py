"""Slow work off the executor's thread, always on the newest item."""

import threading
from collections.abc import Callable


class NewestOnly[Item]:
    def __init__(self, work: Callable[[Item], None], on_error: Callable[[Exception], None]) -> None:
        self._work, self._on_error, self._changed = work, on_error, threading.Condition()
        self._waiting: Item | None = None
        self._working = self._closing = False
        self.dropped = 0
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def busy(self) -> bool:
        with self._changed:
            return self._working or self._waiting is not None

    def offer(self, item: Item) -> None:
        with self._changed:
            self.dropped += self._waiting is not None
            self._waiting = item
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._working = False
                self._changed.wait_for(lambda: self._closing or self._waiting is not None)
                if self._closing or self._waiting is None:
                    return
                item, self._waiting, self._working = self._waiting, None, True
            try:
                self._work(item)
            except Exception as error:  # the next item may well be fine
                self._on_error(error)
