"""Learning a reaction, from its equation to its rates and collisions."""

import numpy as np
import pytest
from ase import Atoms
from surfaces import Leps

import deltapes as dp
from deltapes.cli import main
from deltapes.data.equations import sides_of
from deltapes.levels.fragments import with_fragments_alone
from deltapes.levels.level import Level
from deltapes.units import WAVENUMBER

EXCHANGE = "H + H2 -> H2 + H"
TEMPERATURES = [200, 300, 1000]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("exchange")


@pytest.fixture(scope="module")
def cheap(folder):
    return dp.learn(EXCHANGE, levels=[Leps(0.2)], folder=folder, workers=1, target=3 * WAVENUMBER)


@pytest.fixture(scope="module")
def model(cheap, folder):
    levels = [cheap.model, Leps(0.14, dispersion=4.0)]
    return dp.learn(EXCHANGE, levels=levels, folder=folder / "high", workers=1, budget=30).model


def test_few_labels_give_the_rates_within_their_error_bars(model):
    truth = dp.analysis.rates(Leps(0.14, dispersion=4.0), "D + H2", TEMPERATURES)
    rates = dp.analysis.rates(model, "D + H2", TEMPERATURES)
    np.testing.assert_allclose(rates.constants, truth.constants, rtol=0.1)
    assert (abs(rates.constants - truth.constants) < 4 * rates.errors).all()
    assert (rates.errors < 0.1 * rates.constants).all()
    assert abs(rates.barrier - truth.barrier) < min(4 * rates.barrier_error, 2e-3)
    assert rates.equation == "D + H2 -> HD + H"


def test_collisions_keep_their_energy_and_say_when_they_leave_the_data(model):
    within = dp.simulation.collisions(model, energy=1.0, trajectories=1000)
    assert within.drifts.max() < 0.01
    assert within.left_data.mean() < 0.01
    with pytest.warns(dp.ExtrapolationWarning, match="left the surface's data"):
        beyond = dp.simulation.collisions(model, energy=6.0, trajectories=200, b_max=1.0)
    assert np.mean(beyond.drifts > 0.01) < 0.02
    assert "left the surface's data" in str(beyond)


def test_a_finished_run_labels_nothing_more(cheap, folder):
    again = dp.learn(EXCHANGE, levels=[Leps(0.2)], folder=folder, workers=1, target=3 * WAVENUMBER)
    assert cheap.reached
    assert again.rungs[0].labels == cheap.rungs[0].labels


def test_the_commands_know_a_saved_models_reaction(cheap, folder, tmp_path, capsys):
    saved = str(folder / "model.h5")
    assert main(["rate", saved, "--temperature", "300", "500", "-o", str(tmp_path / "k.csv")]) == 0
    assert len((tmp_path / "k.csv").read_text("utf-8").splitlines()) == 3
    collide = ["collide", saved, "D + H2", "--energy", "0.5", "--states", "none", "1,0"]
    assert main([*collide, "--trajectories", "200", "--seed", "3"]) == 0
    assert "HD + H" in capsys.readouterr().out
    assert main(["tunnel", saved]) == 1
    assert "deltapes rate" in capsys.readouterr().err


def test_a_reaction_without_a_barrier_is_learned_for_its_collisions(tmp_path):
    run = dp.learn(EXCHANGE, levels=[Leps(0.4)], folder=tmp_path, workers=1)
    with pytest.raises(dp.analysis.NoBarrierError):
        dp.analysis.rates(run.model)
    options = {"energy": 0.3, "trajectories": 200, "b_max": 3.0}
    ours, true = (dp.simulation.collisions(p, "H + H2", **options) for p in (run.model, Leps(0.4)))
    assert ours.cross_section == pytest.approx(true.cross_section, abs=2 * true.error)


@pytest.mark.filterwarnings("ignore:Doubtful")
def test_an_isomerisation_has_a_rate_per_second(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["rate", "HCN -> HNC", "--levels", "GFN2-xTB", "--temperature", "1000"]) == 0
    printed = capsys.readouterr().out
    assert "k (1/s)" in printed
    assert "not made for barriers" in printed
    model = dp.load("HCN_to_HNC-labels/model.h5")
    forth, back = (dp.analysis.rates(model, start, 1000) for start in ("HCN", "HNC"))
    assert forth.barrier - back.barrier == pytest.approx(forth.reaction_energy, abs=1e-5)
    from tblite.ase import TBLite

    xtb = TBLite(verbosity=0, accuracy=0.01)
    ends = (
        dp.analysis.saddle(xtb, forth.saddle, fmax=1e-3),
        dp.analysis.minimize(xtb, forth.path[0], fmax=1e-3),
    )
    barrier = np.subtract(*(atoms.get_potential_energy() for atoms in ends))
    assert forth.barrier == pytest.approx(barrier, abs=3e-3)


class Recording(Level):
    name = "recording"
    is_quantum_chemistry = True

    def __init__(self):
        self.asked = []

    def compute(self, atoms, wanted):
        self.asked.append((str(atoms.symbols), atoms.info["multiplicity"]))
        return {
            "energy": np.array(len(atoms) ** 2.0),
            "forces": np.full((len(atoms), 3), len(atoms)),
        }


def test_far_fragments_are_labelled_alone_in_their_own_states():
    sides = sides_of("O + H2 -> OH + H")
    recording = Recording()
    level = with_fragments_alone(recording, sides)
    atoms = Atoms(sides[0].numbers, sides[0].positions, info={"charge": 0, "multiplicity": 3})
    labels = level.compute(atoms, ["energy", "forces"])
    assert (labels["energy"], list(labels["forces"][1:, 0])) == (5, [2, 2])
    atoms.positions[0] = atoms.positions[1] + [3, 0, 0]
    assert level.compute(atoms, ["energy"]) == {"energy": 9}
    assert recording.asked == [("O", 3), ("H2", 1), ("OH2", 3)]


def test_another_program_gets_the_fragments_as_inputs_of_their_own(tmp_path):
    with pytest.raises(dp.workflows.AwaitedOutputs) as awaited:
        dp.learn(EXCHANGE, levels=["B3LYP/cc-pVDZ"], folder=tmp_path, program="orca")
    texts = [path.read_text("utf-8") for path in awaited.value.problems]
    sizes = [sum(line.lstrip().startswith("H ") for line in text.splitlines()) for text in texts]
    assert sizes.count(1) == 1
    assert all(("xyz 0 1" in text) == (size == 2) for text, size in zip(texts, sizes, strict=True))
    assert sizes.count(3) > sizes.count(2) > 5


@pytest.mark.parametrize(
    ("equation", "options", "message"),
    [
        ("H2O", {"goal": "reaction"}, "from its equation"),
        (EXCHANGE, {"goal": "spectrum"}, "must be 'reaction'"),
        (EXCHANGE, {"multiplicity": 4}, "multiplicity 2, and not with 4"),
        (EXCHANGE, {"charge": 1}, "no charge of 1"),
        ("H + OH -> H2O", {}, "unfit for H . OH -> H2O: the open shells"),
        ("H + C2H6 -> H2 + C2H5", {}, "10,080 permutations"),
    ],
)
def test_what_cannot_be_learned_is_refused_before_any_label(equation, options, message, tmp_path):
    with pytest.raises(dp.DataError, match=message):
        dp.learn(equation, levels=["GFN2-xTB"], folder=tmp_path / "labels", **options)
    assert not (tmp_path / "labels").exists()
