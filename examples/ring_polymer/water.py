"""Ring-polymer dynamics of a water molecule on a shipped model, run by i-PI.

    pip install ipi
    python examples/ring_polymer/water.py

At 300 K water is in its vibrational ground state. So the polymer's mean potential energy must be
half the zero-point energy, to within anharmonicity, where classical atoms would have 313 cm⁻¹.
"""

from contextlib import chdir
from tempfile import TemporaryDirectory

import ase.io
import numpy as np
from ipi.scripting import InteractiveSimulation

import deltapes as dp
from deltapes.simulation import ipi_driver

MODEL = "h2o-ccsdt"
#: Thermostatted ring-polymer dynamics (Rossi, Ceriotti and Manolopoulos, 2014). The same file runs
#: as ``i-pi input.xml``. All beads go to the model in one batch.
INPUT = """
<simulation verbosity="quiet" threading="False">
  <ffdirect name="deltapes" pbc="False">
    <pes>custom</pes>
    <pes_path>{driver}</pes_path>
    <parameters>{{model: {model}, template: start.xyz}}</parameters>
    <batch_size>{beads}</batch_size>
  </ffdirect>
  <output prefix="water"/>
  <prng><seed>1</seed></prng>
  <system>
    <initialize nbeads="{beads}">
      <file mode="ase">start.xyz</file>
      <velocities mode="thermal" units="kelvin">{temperature}</velocities>
    </initialize>
    <forces><force forcefield="deltapes"/></forces>
    <ensemble><temperature units="kelvin">{temperature}</temperature></ensemble>
    <motion mode="dynamics">
      <dynamics mode="nvt">
        <timestep units="femtosecond">0.25</timestep>
        <thermostat mode="pile_g">
          <tau units="femtosecond">50</tau>
          <pile_lambda>0.5</pile_lambda>
        </thermostat>
      </dynamics>
    </motion>
  </system>
</simulation>
"""


def potential_energies(beads=64, temperature=300, samples=200):
    """Return the polymer's potential energy above the minimum, in eV, every 10 fs."""
    model = dp.pretrained(MODEL)
    minimum = dp.analysis.minimize(model)
    energies = []
    with TemporaryDirectory() as folder, chdir(folder):
        # i-PI wants a cell, though a molecule feels nothing of it.
        ase.io.write("start.xyz", ase.Atoms(minimum.numbers, minimum.positions, cell=[50] * 3))
        settings = {"model": MODEL, "beads": beads, "temperature": temperature}
        simulation = InteractiveSimulation(INPUT.format(driver=ipi_driver.__file__, **settings))
        simulation.run(400, write_outputs=False)
        for _ in range(samples):
            simulation.run(40, write_outputs=False)
            energies.append(simulation.properties("potential"))
    return np.array(energies) - model.energy(minimum)


if __name__ == "__main__":
    heights = potential_energies() / dp.units.WAVENUMBER
    half = dp.analysis.spectrum(dp.pretrained(MODEL)).zero_point_energy / dp.units.WAVENUMBER / 2
    error = heights.std() / np.sqrt(len(heights))
    print(f"mean potential energy {heights.mean():,.0f} ± {error:.0f} cm⁻¹")
    print(f"half the zero-point energy {half:,.0f} cm⁻¹")
