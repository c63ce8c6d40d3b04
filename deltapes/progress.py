"""Progress bars, and the log that says what a fit chose."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

log = logging.getLogger("deltapes")
#: Work that has gone on for so many seconds shows its progress.
PATIENCE = 2.0
_started: ContextVar[float | None] = ContextVar("started", default=None)


@contextmanager
def one_task() -> Iterator[None]:
    """Count the wait for the bars within from now, so that many short steps show as a long one."""
    token = _started.set(_started.get() or time.monotonic())
    try:
        yield
    finally:
        _started.reset(token)


def progress(items: Iterable[Any] | None, what: str, **options: Any) -> Any:
    """Return a bar that shows once the user has waited, in a terminal or a notebook."""
    from tqdm import tqdm

    waited = time.monotonic() - (_started.get() or time.monotonic())
    # Even then a bar of an instant would only flicker.
    delay = max(PATIENCE - waited, 0.1)
    return tqdm(items, desc=what, delay=delay, leave=False, disable=not _is_watched(), **options)


def say(news: object) -> None:
    """Tell of long work, beside any bar and apart from a command's results."""
    print(news, file=sys.stderr, flush=True)


@cache
def mention(news: str) -> None:
    """Say something once, in a terminal or a notebook."""
    if _is_watched():
        say(news)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
