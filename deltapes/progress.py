"""Progress bars, and the log that says what a fit chose."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

log = logging.getLogger("deltapes")


def progress(items: Iterable[Any] | None, what: str, **options: Any) -> Any:
    """Return a bar that shows after two seconds, in a terminal or a notebook."""
    from tqdm import tqdm

    hidden = False if "ipykernel" in sys.modules else None
    return tqdm(items, desc=what, delay=2, leave=False, disable=hidden, **options)


def say(news: object) -> None:
    """Tell of long work, beside any bar and apart from a command's results."""
    print(news, file=sys.stderr, flush=True)
