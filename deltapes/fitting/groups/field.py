"""The force field under the groups. Its terms are typed by their atoms alone, so it transfers."""

from collections.abc import Sequence

import numpy as np

from deltapes.data.dataset import Dataset
from deltapes.fitting.force_field.force_matching import match_forces
from deltapes.terms.force_field.parameters import Parameters
from deltapes.terms.groups.topology import Topology

#: With forces, this many frames of each molecule settle the few parameters.
ENOUGH_FRAMES = 100


def fit_field(topologies: Sequence[Topology], datasets: Sequence[Dataset]) -> Parameters:
    """Match one field to several molecules, by setting their frames side by side as one system."""
    count = max(map(len, datasets))
    if with_forces := all(data.has_forces.any() for data in datasets):
        datasets, count = [data[data.has_forces] for data in datasets], min(count, ENOUGH_FRAMES)
    rng = np.random.default_rng(0)
    datasets = [data[np.resize(rng.permutation(len(data)), count)] for data in datasets]
    firsts = np.cumsum([0, *(len(data.numbers) for data in datasets)])
    whole = Topology(
        np.concatenate([each.numbers for each in topologies]),
        np.vstack([each.bonds + first for each, first in zip(topologies, firsts, strict=False)]),
    )
    system = Dataset(
        whole.numbers,
        np.hstack([data.positions + 100.0 * place for place, data in enumerate(datasets)]),
        np.sum([data.energies for data in datasets], axis=0),
        np.hstack([np.asarray(data.forces) for data in datasets]) if with_forces else None,
    )
    return match_forces(
        whole.layout, {name: {} for name in whole.layout.types}, system, np.ones(count)
    )


def no_field(topology: Topology) -> Parameters:
    """Return a field of no strength: a correction's baseline holds the bonds already."""
    slack = {"k": 0.0, "length": 1.0, "depth": 1.0, "angle": 90.0}
    return {
        name: {key: slack[key] for key in topology.layout.needs(name)}
        for name in topology.layout.types
    }
