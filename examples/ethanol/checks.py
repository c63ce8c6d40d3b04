"""What both parts of the study measure and print."""

import textwrap
import warnings

import numpy as np
from fits import PAPER

import deltapes as dp
from deltapes import analysis
from deltapes.molecule.rotors import Rotor
from deltapes.plots import finish, new_figure
from deltapes.report import table
from deltapes.units import WAVENUMBER

#: The C–C–O–H dihedral of each stationary point. The paper also calls anti "eclipsed".
POINTS = {"trans": 180, "gauche": 60, "anti": 120, "syn": 0}
SADDLES = ("anti", "syn")
#: All the data order their atoms C(H₂), C(H₃), O, …
HYDROXYL, METHYL = (0, 2), (0, 1)


def guesses(surface):
    """Return the surface's minimum with its hydroxyl group turned to each of the ``POINTS``."""
    minimum = analysis.minimize(surface)
    rotor = Rotor.about(surface.molecule, *HYDROXYL)
    turned = {name: minimum.copy() for name in POINTS}
    for name, atoms in turned.items():
        atoms.positions = rotor.turn(atoms.positions, POINTS[name] - rotor.angle(atoms.positions))
    return turned


def stationary_point(surface, name, guess):
    """Return one of the ``POINTS``, or None if the surface has no such point within its data."""
    find = analysis.saddle if name in SADDLES else analysis.minimize
    try:
        with warnings.catch_warnings(action="error", category=dp.ExtrapolationWarning):
            atoms = find(surface, guess, steps=300)
    except (dp.DataError, dp.ExtrapolationWarning):
        return None
    dihedral = Rotor.about(surface.molecule, *HYDROXYL).angle(atoms.positions)
    return atoms if abs(min(dihedral, 360 - dihedral) - POINTS[name]) < 30 else None


class Survey:
    """A surface's stationary points, their frequencies, and its rigid methyl rotor."""

    def __init__(self, surface, starts):
        found = {name: stationary_point(surface, name, guess) for name, guess in starts.items()}
        self.surface = surface
        self.points = {name: atoms for name, atoms in found.items() if atoms is not None}
        self.frequencies = {
            name: analysis.frequencies(surface, atoms) for name, atoms in self.points.items()
        }

    def height(self, name):
        """Return a point's energy above trans, cm⁻¹."""
        if not {name, "trans"} <= set(self.points):
            return None
        own, trans = self.surface.energy([self.points[name], self.points["trans"]])
        return (own - trans) / WAVENUMBER

    def methyl_scan(self, relax=False):
        if "trans" not in self.points:
            return None
        angles = np.linspace(0, 120, 13 if relax else 25)
        return analysis.torsion_scan(
            self.surface, self.points["trans"], METHYL, angles, relax=relax
        )

    def barrier(self, relax=False):
        scan = self.methyl_scan(relax)
        return scan and scan.barrier / WAVENUMBER


def evaluation(surface, data):
    """Return the errors in cm⁻¹, on frames within the training range or not."""
    with warnings.catch_warnings(action="ignore", category=dp.ExtrapolationWarning):
        return surface.evaluate(data)


def rmse(surface, data):
    return evaluation(surface, data).rmse


def mae(first, second):
    if first is None or second is None:
        return None
    return float(np.abs(np.subtract(first, second)).mean())


def beside(ours, theirs):
    """Return a cell ``ours (the paper's)``, with imaginary frequencies left negative."""
    return ("–" if ours is None else f"{ours:.0f}") + ("" if theirs is None else f" ({theirs:.0f})")


def show(title, note, header, rows):
    print(f"\n{title}\n{textwrap.fill(note, 100)}\n\n{table(header, rows)}")


def show_frequencies(title, note, point, columns):
    """Print columns of (our frequencies, the paper's), with every MAE taken from the columns."""
    direct = PAPER["direct"][point]

    def cell(pair, mode):
        return beside(*(None if values is None else values[mode] for values in pair))

    rows = [
        [mode + 1, value, *(cell(pair, mode) for pair in columns.values())]
        for mode, value in enumerate(direct)
    ]
    from_direct = (beside(*(mae(each, direct) for each in pair)) for pair in columns.values())
    rows.append(["MAE from F12", "", *from_direct])
    if any(theirs is not None for _, theirs in columns.values()):
        rows.append(["MAE from paper", "", *(mae(*pair) for pair in columns.values())])
    show(title, note, ["mode", "F12", *columns], rows)


def draw_methyl_rotors(surveys, path):
    figure, axes = new_figure()
    for name, survey in surveys.items():
        if (scan := survey.methyl_scan()) is not None:
            axes.plot(scan.angles, scan.energies / WAVENUMBER, label=name)
    axes.plot(60, PAPER["direct"]["barrier"], "k*", label="the paper's direct CCSD(T)")
    axes.set(xlabel="rigid turn of the methyl group (degrees)", ylabel="energy (cm⁻¹)")
    figure.set_figwidth(8)
    figure.legend(frameon=False, loc="outside right center")
    finish(figure, path)
