"""Ends a trace that never would, at the line where it is."""

from __future__ import annotations

import signal
import threading
import time
import traceback
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Iterator

from .tracer import NotTraced, users_line

# Of the tracing thread's own time, so that neither a busy machine nor PyTorch's spinning workers end a trace.
MAX_SECONDS = 20.0
TICK_SECONDS = 0.1


def _check(start: float, _: int, frame: FrameType | None) -> None:
    if time.thread_time() - start < MAX_SECONDS:
        return
    line = users_line(traceback.extract_stack(frame))
    raise NotTraced(f"the reference is still running{line} after {MAX_SECONDS:g} s: look for an endless loop")


@contextmanager
def time_limit() -> Iterator[None]:
    # Only Unix has the timer, and only the main thread gets signals. Elsewhere opdiff's longer limit ends the wait.
    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGVTALRM, partial(_check, time.thread_time()))
    signal.setitimer(signal.ITIMER_VIRTUAL, TICK_SECONDS, TICK_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
