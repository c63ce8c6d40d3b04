"""``deltapes info``."""

from pathlib import Path

import deltapes as dp
from deltapes.cli.common import Reading, open_data, open_model


def info(source: str | None = None, /, *, reading: Reading | None = None) -> None:
    """Describe a model or a data file; without one, list the shipped models and reference sets.

    Parameters
    ----------
    source
        A model file, a data file, or the name of a shipped model or a reference set.
    """
    from deltapes.storage import model_files, shipped

    if source is None:
        print(f"deltapes {dp.__version__}")
        print("Shipped models:", ", ".join(shipped.names()))
        print("Reference sets:", ", ".join(dp.datasets.names()))
    elif source in shipped.names() or model_files.may_hold_model(Path(source)):
        if reading not in (None, Reading()):
            raise dp.DataError(f"{source} is a model: leave out the options for reading data")
        print(open_model(source))
    else:
        data = open_data([source], reading)
        span = (data.energies.max() - data.energies.min()) / dp.units.WAVENUMBER
        print(data)
        print(f"  molecule   {dp.Molecule.from_frames(data.numbers, data.positions)}")
        print(f"  energies   from {data.energies.min():.6f} eV, over {span:,.0f} cm⁻¹")
