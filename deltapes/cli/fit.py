"""``deltapes fit``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import deltapes as dp
from deltapes.cli.common import (
    Reading,
    check_output,
    data_files,
    is_reference_set,
    open_data,
    open_model,
)
from deltapes.settings import require


def fit(
    data: list[str],
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    degree: int | None = None,
    baseline: str | None = None,
    low: str | None = None,
    test: float = 0.0,
    symmetry: str = "auto",
    max_terms: int | None = None,
    morse_range: Literal["auto"] | float | None = None,
    force_weight: float = 1.0,
    ridge: float | None = None,
    energy_weighting: float | None = None,
    guard: bool = True,
    check_labels: bool = True,
    note: str = "",
    overwrite: bool = False,
    reading: Reading | None = None,
) -> None:
    """Fit a polynomial surface, or a correction to a baseline, and save it.

    Parameters
    ----------
    data
        Data files, or the name of a reference set.
    output
        The model file to write.
    degree
        The polynomial's degree: by default 3, and 2 for a correction.
    baseline
        A model file, a shipped model, or "coulomb".
    low
        The baseline's own level at the same geometries, read like the data.
    test
        The fraction of frames to hold out and report errors on.
    symmetry
        "auto", "full", or block sizes such as "4 1".
    max_terms
        Keep only so many terms, those that matter most.
    morse_range
        In Å, or "auto"; by default 2 bohr.
    force_weight
        At 1, energies and forces count equally in atomic units.
    ridge
        By default it is chosen on held-out frames.
    energy_weighting
        The energy (eV) above the lowest at which a frame's errors count half.
    guard
        Bound the surface outside the training data.
    check_labels
        Look for wrong signs and units.
    note
        Free text to keep in the file.
    overwrite
        Replace the output if it exists.
    """
    check_output(output, overwrite, [baseline, low, *data_files(data, reading)])
    require("--test", test, 0)
    if low is not None and baseline is None:
        raise dp.DataError("--low goes with --baseline")
    frames = open_data(data, reading)
    train, held_out = frames.split(test) if test else (frames, None)
    given: dict[str, Any] = {"morse_range": morse_range, "ridge": ridge}
    model: Any = dp.PIP(
        (2 if baseline else 3) if degree is None else degree,
        symmetry=symmetry,
        max_terms=max_terms,
        force_weight=force_weight,
        energy_weighting=energy_weighting,
        guard=guard,
        check_labels=check_labels,
        **{name: value for name, value in given.items() if value is not None},
    )
    if baseline is None:
        model.fit(train)
    else:
        cheap = None
        if low is not None:
            own = replace(reading or Reading(), energies=None, forces=None, level=None)
            cheap = open_data([low], None if is_reference_set(low) else own)
            cheap = cheap.split(test)[0] if test and len(cheap) == len(frames) else cheap
        potential = dp.Coulomb() if baseline == "coulomb" else open_model(baseline)
        model = dp.DeltaModel(potential, model, guard=guard).fit(train, low=cheap)
    model.save(output, note)
    print(model)
    if held_out is not None:
        print(f"\nHeld-out frames. {model.evaluate(held_out)}")
    print(f"\nSaved {output}")
