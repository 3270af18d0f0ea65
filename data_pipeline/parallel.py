"""Work spread over the cores, in order and with bounded look-ahead."""

import collections
import os
from collections.abc import Callable, Generator, Iterable
from concurrent import futures
from typing import TypeVar

import threadpoolctl

T = TypeVar("T")
U = TypeVar("U")


def ordered_map(function: Callable[[T], U], items: Iterable[T]) -> Generator[U, None, None]:
    """`map` on threads. Decoding, resampling, FFTs and hashing all release the interpreter lock."""
    workers = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    pending: collections.deque[futures.Future[U]] = collections.deque()
    pool = futures.ThreadPoolExecutor(workers)
    try:
        with threadpoolctl.threadpool_limits(1):  # The workers already fill the cores.
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 4 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
