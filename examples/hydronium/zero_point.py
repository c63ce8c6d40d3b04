"""The zero-point energy of H3O+ by deltapes and by PyVibDMC: ``python zero_point.py``."""

import tempfile
import warnings

import numpy as np
import pyvibdmc

import deltapes as dp
from deltapes.simulation.ground_state import standard_error
from deltapes.units import BOHR, HARTREE, WAVENUMBER

# PyVibDMC takes the mass of the commonest isotope.
MASSES = {"H": 1.00782503, "O": 15.99491462}


def by_pyvibdmc(model, minimum, walkers, steps, timestep):
    zero = model.energy(minimum)
    surface = pyvibdmc.Potential_Direct(lambda x: (model.energy(x * BOHR) - zero) / HARTREE)
    with tempfile.TemporaryDirectory() as folder:
        np.random.seed(0)  # noqa: NPY002 (PyVibDMC draws from numpy's global generator)
        pyvibdmc.DMC_Sim(
            sim_name="run",
            output_folder=folder,
            num_walkers=walkers,
            num_timesteps=steps,
            equil_steps=steps // 5,
            log_every=1000,
            delta_t=timestep,
            atoms=minimum.get_chemical_symbols(),
            potential=surface,
            start_structures=minimum.positions[None] / BOHR,
        ).run()
        energies = pyvibdmc.SimInfo(f"{folder}/run_sim_info.hdf5").get_vref()[steps // 5 :, 1]
    return HARTREE * energies.mean(), HARTREE * standard_error(energies)[0]


def main(walkers=5000, steps=10_000, timestep=5):
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    low, high = dp.datasets.load("h3o-b3lyp"), dp.datasets.load("h3o-ccsdt")
    model = dp.DeltaModel(dp.PIP(7).fit(low), dp.PIP(4)).fit(high)
    ours = dp.simulation.diffusion_monte_carlo(
        model, walkers=walkers, steps=steps, timestep_au=timestep, masses=MASSES
    )
    results = {
        "deltapes": (ours.zero_point_energy, ours.error),
        "PyVibDMC": by_pyvibdmc(model, ours.minimum, walkers, steps, timestep),
    }
    for name, (energy, error) in results.items():
        print(f"{name}: {energy / WAVENUMBER:,.1f} ± {error / WAVENUMBER:.1f} cm⁻¹")
    return results


if __name__ == "__main__":
    main()
