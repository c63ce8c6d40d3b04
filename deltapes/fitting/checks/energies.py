"""Checks of the energies alone: that they have one zero, and the size that their unit implies.

A wrong unit is found without a second set of labels, from how much the energies change with the
geometry. No molecule is much stiffer than a typical one. Interaction energies and differences
between levels are much softer, so soft energies are refused only where they also have the size or
the shape of a whole surface.

The smallest wrong unit is a factor of 23, so rough estimates are enough. The margins are held from
both sides by the tests: no part of a public set may alarm, and each of ``MIX_UPS`` must be named.
"""

from itertools import product

import numpy as np

from deltapes import units
from deltapes.arrays import Array, Indices
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError, listed
from deltapes.fitting.checks.common import SKIP, RawLabels, near
from deltapes.molecule.bonds import BONDED, COLLIDING, bond_lengths, bonded_angles
from deltapes.molecule.geometry import angle_cosines, atom_pairs, best_turn, distances

#: The Morse curve of a typical single bond: its depth (eV) and range parameter (1/Å).
DEPTH, RATE = 4.75, 2.0
#: The elements between which every bond of ordinary length is stiff.
STIFF_ELEMENTS = 1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 34, 35, 53
#: A whole surface has a bond's minimum within this distance (Å) of its length in the lowest frames.
SHIFT = 0.035


def _mix_ups() -> dict[str, float]:
    """Return the advice for each wrong unit, and by what factor it makes the energies too large."""
    factors = {}
    for read, true in product(("eV", "hartree"), units.ENERGIES):
        if true not in (read, "rydberg"):
            size = units.ENERGIES[read] / units.ENERGIES[true]
            error = f"{max(size, 1 / size):,.1f} times too {'large' if size > 1 else 'small'}"
            factors[f"{true} read as {read} ({error}: read them with energy_unit={true!r})"] = size
    return dict(sorted(factors.items(), key=lambda item: item[1]))


MIX_UPS = _mix_ups()
#: Hartree read as eV, which alone makes energies too small.
TOO_SOFT = [name for name, factor in MIX_UPS.items() if factor < 1]


def check_one_zero(labels: RawLabels) -> None:
    """Raise if the energies form two narrow groups far apart, as totals and relative ones do."""
    data, _, _, counted = labels
    ranked = np.sort(data.energies[counted])
    if len(ranked) < 4:
        return
    low, high = np.split(ranked, [np.argmax(np.diff(ranked)) + 1])
    # A few stray frames are no group. They are left to the fit's audit.
    are_groups = min(len(low), len(high)) >= max(2, len(ranked) / 10)
    # No bond is as strong as 15 eV, so no reaction leaves such a gap among the energies.
    if are_groups and high[0] - low[-1] > max(15, 10 * low.std(), 10 * high.std()):
        is_high = data.energies >= high[0]
        groups = np.flatnonzero(counted & is_high), np.flatnonzero(counted & ~is_high)
        raise mixed_zeros(data.source, *groups, float(np.median(high) - np.median(low)))


def mixed_zeros(source: str, frames: Indices, others: Indices, shift: float) -> DataError:
    """Return the error for some frames whose zero is ``shift`` (eV) above that of the others.

    It lists the smaller group, or the later one.
    """
    if (len(frames), others[0]) > (len(others), frames[0]):
        return mixed_zeros(source, others, frames, -shift)
    # A run of frames goes on past those that take no part in the fit.
    runs = np.split(frames, 1 + np.flatnonzero(np.diff(np.searchsorted(others, frames))))
    where = listed([f"{run[0]}–{run[-1]}" if len(run) > 1 else run[0] for run in runs], 10)
    return DataError(
        f"the energies in {source} have two zeros: frames {where} lie {abs(shift):.4g} eV "
        f"{'above' if shift > 0 else 'below'} what the other {len(others):,} imply. They may be "
        f"totals among relative energies, or from another level of theory. "
        f"Shift or drop them. {SKIP}"
    )


def check_stiffness(labels: RawLabels) -> None:
    """Raise if the energies are in another unit than they were read in."""
    frames = np.flatnonzero(labels.trusted)
    if len(frames) < 2:
        return
    data = labels.data[frames[:: len(frames) // 400 + 1]]
    strain = Strain(data)
    spread = strain.spread()
    excess = strain.excess()
    stiffness, margin, is_well = strain.wells()
    of_total = _mix_up_of_total(data)

    def refusal(problem: str, likely: list[str]) -> DataError:
        causes = "; or ".join(likely)
        advice = f"They look like {causes}" if likely else "State their unit with energy_unit="
        return DataError(f"the energies in {data.source} {problem}. {advice}. {SKIP}")

    if of_total == TOO_SOFT and spread < 0.25:
        raise refusal("are the size of a total energy in hartree, and too soft", TOO_SOFT)
    if of_total and of_total != TOO_SOFT and (spread > 1.5 or excess > 1):
        raise refusal("are too large for these atoms, and too stiff", of_total)
    if stiffness - margin / 2 > 8 and excess > 0.4:
        problem = f"make the bonds about {stiffness:,.0f} times as stiff as typical ones"
        raise refusal(problem, near(MIX_UPS, stiffness, 3))
    if excess > 1:
        rise = np.sort(data.energies)[len(data) // 2] - data.energies.min()
        raise refusal(
            f"differ by {rise:,.1f} eV between similar geometries: either they are too stiff for "
            "a molecule, or they do not share one zero",
            [name for name, factor in MIX_UPS.items() if excess < factor < 40 * excess],
        )
    if is_well and 0.5 < stiffness * units.HARTREE < 2.5:
        raise refusal("have a well at each bond's length, but are far too soft", TOO_SOFT)


def _mix_up_of_total(data: Dataset) -> list[str]:
    """Return any mix-up that makes the energies all-electron totals to within 5%.

    The free atoms' energies are the Thomas–Fermi series with Scott's and Schwinger's terms.
    """
    z = data.numbers
    # The correlation energy of H₂ in eV is about its total energy in hartree.
    if z.max() < 3:
        return []
    total = np.sum(-0.7687 * z ** (7 / 3) + 0.5 * z**2 - 0.2699 * z ** (5 / 3)) * units.HARTREE
    return near(MIX_UPS, np.median(data.energies) / total, 1.05)


class Strain:
    """Sets the energies against those of typical bonds, at rest in the frames of lowest energy.

    Attributes
    ----------
    ends : (pairs, 2), atomic numbers
    lengths : (frames, pairs), Å
    resting : (pairs,), the median lengths in the lowest tenth of the frames
    stretch, bonded : (pairs,), those over the sums of the covalent radii, and which are bonds
    depths : (bonds,), of each bond's typical Morse curve, eV
    """

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.ends = data.numbers[atom_pairs(len(data.numbers))]
        self.lengths = distances(data.positions)
        # Among many coordinates, no single frame has them all at rest.
        count = 1 if len(data.numbers) == 2 else len(data) // 10 + 1
        self.resting = np.median(self.lengths[np.argsort(data.energies)[:count]], axis=0)
        self.stretch = self.resting / bond_lengths(data.numbers)
        self.bonded = self.stretch < BONDED
        # As in Badger's rule (1934), a short bond is stiffer, and one between large atoms softer.
        short = np.clip(self.stretch, 0.75, 1) ** -4
        large = np.minimum(1.3 / self.resting, 1) ** 1.5
        self.depths = (DEPTH * short * large)[self.bonded]

    def extensions(self, origin: Array) -> Array:
        """Return ``u = 1 − exp(−a (r − r₀))``, (frames, bonds). A bond's energy is ``D·u²``."""
        return 1 - np.exp(-RATE * (self.lengths - origin)[:, self.bonded])

    def spread(self) -> float:
        """Return the spread of the energies over that of typical bonds; infinite if none moves."""
        both = self.data.energies, self.extensions(self.resting) ** 2 @ self.depths
        given, typical = np.subtract(*np.percentile(both, [80, 20], axis=1))
        return given / typical if typical > 1e-3 else np.inf

    def excess(self) -> float:
        """Return how many times the median frame lies higher than any molecule's could."""
        energies, positions = self.data.energies, self.data.positions
        # The very lowest energy may belong to a failed calculation.
        frame = np.argsort(energies)[len(energies) // 20]
        origin = self.lengths[frame]
        bonds = self.extensions(origin) ** 2 @ self.depths

        # Distances hardly change when a planar or linear molecule twists, so places count too.
        centred = positions - positions.mean(axis=1, keepdims=True)
        shifts = centred @ best_turn(centred, centred[frame]) - centred[frame]
        moves = np.hstack([np.abs(self.lengths - origin), np.linalg.norm(shifts, axis=-1)])
        # Bends, torsions and contacts are allowed a force of 4 eV/Å, up to 1 eV.
        soft = np.minimum(4 * moves.max(axis=1), 1)

        # A Morse curve is too soft in a collision, and wherever a bond is seldom longer than in
        # the low frame, since that frame may itself lie far up the wall.
        in_well = self.bonded & (origin < np.quantile(self.lengths, 0.9, 0, method="lower"))
        onset = np.where(in_well, COLLIDING * origin, np.inf)
        wall = _repulsion(self.ends, np.minimum(self.lengths, onset))

        allowed = bonds + soft + np.abs(wall - wall[frame]) + 0.01
        ratios = np.delete(np.abs(energies - energies[frame]) / allowed, frame)
        # The median of a few frames is less sure, and gets a wider margin.
        return float(np.percentile(ratios, 50, method="lower") / (3 + 10 / len(energies)))

    def wells(self) -> tuple[float, float, bool]:
        """Regress the energies on the bonds' Morse energy, a slope for each kind, and the angles.

        Returns
        -------
        stiffness : the bonds' over that of typical ones. It is 0 if the frames are too few, the
            bonds hardly move, or some may be weak by nature
        margin : five or more of its standard errors
        is_well : whether the energies are mostly a well around each bond's resting length. A
            difference between levels mostly slopes, and an interaction energy ignores the bonds
        """
        ends, stretch = self.ends[self.bonded], self.stretch[self.bonded]
        longest = np.where((ends == 1).all(axis=1), 1.25, 1.15)
        is_ordinary = np.isin(ends, STIFF_ELEMENTS).all(axis=1) & (stretch > 0.74)
        extensions = self.extensions(self.resting)
        morse = extensions**2 @ self.depths
        slopes = _by_kind(extensions * self.depths, np.sort(ends))
        columns = np.column_stack([morse, slopes, self._bends()])
        spare = len(columns) - columns.shape[1] - 1
        if spare < 5 or morse.std() < 0.005 or not (is_ordinary & (stretch < longest)).all():
            return 0.0, 0.0, False

        columns -= columns.mean(axis=0)
        energies = self.data.energies - self.data.energies.mean()
        inverse = np.linalg.pinv(columns)
        fit = inverse @ energies
        misfit = np.linalg.norm(energies - columns @ fit) / np.sqrt(spare)
        margin = (5 + 30 / spare) * misfit * np.linalg.norm(inverse[0])
        # The slope b moves the minimum of k u² + b u by b / 2k in u, which is about RATE (r − r₀).
        is_centred = np.abs(fit[1 : 1 + slopes.shape[1]]).max() < 2 * fit[0] * RATE * SHIFT
        is_two_sided = min(extensions.max(), -extensions.min()) > RATE * SHIFT
        is_explained = fit[0] > margin and misfit < 0.6 * energies.std()
        return fit[0], float(margin), is_centred and is_two_sided and is_explained

    def _bends(self) -> Array:
        """Return the sums of cos θ and of cos² θ over each kind of angle, (frames, 2 kinds)."""
        angles = bonded_angles(self.bonded)
        cosines = angle_cosines(self.data.positions, angles)
        elements = self.data.numbers[angles]
        kinds = np.column_stack([np.sort(elements[:, ::2]), elements[:, 1]])
        return np.hstack([_by_kind(cosines, kinds), _by_kind(cosines**2, kinds)])


def _by_kind(values: Array, elements: Indices) -> Array:
    """Sum values (frames, terms) over the terms that have the same row of elements."""
    kinds, kind_of_term = np.unique(elements, axis=0, return_inverse=True)
    return values @ np.eye(len(kinds))[kind_of_term.ravel()]


def _repulsion(ends: Array, lengths: Array) -> Array:
    """Return the screened nuclear repulsion of Ziegler, Biersack and Littmark (1985), (frames,)."""
    scaled = lengths * np.sum(ends**0.23, axis=1) / (0.8854 * units.BOHR)
    terms = ((0.1818, 3.2), (0.5099, 0.9423), (0.2802, 0.4029), (0.02817, 0.2016))
    screening = sum(share * np.exp(-decay * scaled) for share, decay in terms)
    return (screening / lengths) @ ends.prod(axis=1) * units.HARTREE * units.BOHR
