import io
import sys

import pytest

from deltapes import progress
from deltapes.backends.jit import kernel


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("stream", "is_told"), [(Terminal, True), (io.StringIO, False)])
def test_compiling_is_mentioned_once_in_a_terminal(stream, is_told, monkeypatch):
    monkeypatch.setattr("sys.stderr", stderr := stream())
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    progress.mention.cache_clear()

    def doubled(x):
        return 2 * x

    compiled = kernel(doubled)
    compiled._cache.flush()
    assert (compiled(1), compiled(1.5)) == (2, 3)
    assert stderr.getvalue().count("Compiling") == is_told


def test_short_steps_of_a_long_task_show_their_bars(monkeypatch):
    monkeypatch.setattr("sys.stderr", Terminal())
    clock = [100.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    with progress.one_task():
        assert progress.progress(None, "first").delay == progress.PATIENCE
        clock[0] += 60
        with progress.one_task():
            assert progress.progress(None, "later").delay < 0.2
    assert progress.progress(None, "apart").delay == progress.PATIENCE
