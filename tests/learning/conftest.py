import pytest


@pytest.fixture
def no_dynamics(monkeypatch):
    """Leave the two slowest samplers out of each round."""
    for sampler in "sample_dynamics", "sample_path":
        monkeypatch.setattr(f"deltapes.learning.sampling.{sampler}", lambda *_, **__: [])
