"""The force field under the groups. Its terms are typed by their atoms alone, so it transfers."""

from collections.abc import Sequence

import numpy as np

from deltapes.baselines.force_field.force_matching import match_forces
from deltapes.baselines.force_field.parameters import Layout, Parameters
from deltapes.baselines.force_field.topology import bonded_paths, by_type
from deltapes.data.dataset import Dataset
from deltapes.fitters.groups.topology import Topology

#: With forces, this many frames of each molecule settle the few parameters.
ENOUGH_FRAMES = 100


def layout_of(topology: Topology) -> Layout:
    """Return Morse bonds and angles, under names such as ``"CX4-CX4-HX1"``.

    Torsions are left to the groups. A dihedral term does not fade as its angles open, as real
    barriers do, and polynomials in distances can hardly undo it.
    """
    paths = [path for path in bonded_paths(topology.bonds) if len(path) < 4]
    types = by_type(paths, topology.labels)
    named = {"-".join(labels): own for labels, own in types.items()}  # type: ignore[arg-type]
    return Layout(named, morse=True, multiplicities=(), curvature=1.0)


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
    layout = layout_of(whole)
    return match_forces(layout, {name: {} for name in layout.types}, system, np.ones(count))
