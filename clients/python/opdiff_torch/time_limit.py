"""Ends a trace that never would, at the line where it is."""

from __future__ import annotations

import signal
import threading
import traceback
from contextlib import contextmanager
from types import FrameType
from typing import Iterator

from .tracer import NotTraced, users_line

# Of the processor, so that a busy machine ends no trace. One that computes no values takes well under a second.
MAX_SECONDS = 20.0


def _give_up(_: int, frame: FrameType | None) -> None:
    line = users_line(traceback.extract_stack(frame))
    raise NotTraced(f"the reference is still running{line} after {MAX_SECONDS:g} s: look for an endless loop")


@contextmanager
def time_limit() -> Iterator[None]:
    # Only Unix has the timer, and only the main thread gets signals. Elsewhere opdiff's longer limit ends the wait.
    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGVTALRM, _give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
