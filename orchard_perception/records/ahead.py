"""Overlapping the making of items with their use."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor


def one_ahead[Item](items: Iterable[Item]) -> Generator[Item]:
    """The same items, each made on another thread while the caller uses the one before."""
    iterator = iter(items)

    def fetch() -> Item | None:
        return next(iterator, None)

    with ThreadPoolExecutor(1) as thread:
        upcoming = thread.submit(fetch)
        while (item := upcoming.result()) is not None:
            upcoming = thread.submit(fetch)
            yield item
