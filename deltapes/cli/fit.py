"""``deltapes fit``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import deltapes as dp
from deltapes.cli import common, options
from deltapes.cli.options import about
from deltapes.settings import require


def fit(
    data: options.Data,
    /,
    *,
    output: Annotated[Path, about("The model file to write.", "-o")],
    degree: Annotated[
        int | None, about("The polynomial's degree: by default 3, and 2 for a correction.")
    ] = None,
    baseline: Annotated[str | None, about('A model file, a shipped model, or "coulomb".')] = None,
    low: Annotated[
        str | None, about("The baseline's own level at the same geometries, read like the data.")
    ] = None,
    test: Annotated[float, about("The fraction of frames to hold out and report errors on.")] = 0.0,
    symmetry: Annotated[str, about('"auto", "full", or block sizes such as "4 1".')] = "auto",
    max_terms: Annotated[int | None, about("Keep only so many terms, the most useful.")] = None,
    morse_range: Annotated[
        Literal["auto"] | float | None, about('In Å, or "auto"; by default 2 bohr.')
    ] = None,
    force_weight: Annotated[
        float, about("At 1, energies and forces count equally in atomic units.")
    ] = 1.0,
    ridge: Annotated[float | None, about("By default it is chosen on held-out frames.")] = None,
    energy_weighting: Annotated[
        float | None,
        about("The energy (eV) above the lowest at which a frame's errors count half."),
    ] = None,
    guard: Annotated[bool, about("Bound the surface outside the training data.")] = True,
    check_labels: Annotated[bool, about("Look for wrong signs and units.")] = True,
    note: Annotated[str, about("Free text to keep in the file.")] = "",
    overwrite: options.Overwrite = False,
    reading: common.Reading | None = None,
) -> None:
    """Fit a polynomial surface, or a correction to a baseline, and save it."""
    common.check_output(output, overwrite, [baseline, low, *common.data_files(data, reading)])
    require("--test", test, 0)
    if low is not None and baseline is None:
        raise dp.DataError("--low goes with --baseline")
    frames = common.open_data(data, reading)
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
            own = replace(reading or common.Reading(), energies=None, forces=None, level=None)
            cheap = common.open_data([low], None if common.is_reference_set(low) else own)
            cheap = cheap.split(test)[0] if test and len(cheap) == len(frames) else cheap
        potential = dp.Coulomb() if baseline == "coulomb" else common.open_model(baseline)
        model = dp.DeltaModel(potential, model, guard=guard).fit(train, low=cheap)
    model.save(output, note)
    print(model)
    if held_out is not None:
        print(f"\nHeld-out frames. {model.evaluate(held_out)}")
    print(f"\nSaved {output}")
