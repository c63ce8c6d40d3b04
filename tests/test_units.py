import pytest

from deltapes import DataError, units


@pytest.mark.parametrize(
    ("names", "size"),
    [
        (["eV", "EV"], 1),
        (["hartree", "Ha", "E_h", "a.u."], 27.211386),
        (["kcal/mol", "kcal mol^-1", "kcal mol⁻¹"], 0.04336410),
        (["kJ/mol"], 0.01036427),
        (["cm-1", "cm⁻¹", "1/cm"], 1.2398420e-4),
    ],
)
def test_energy_units(names, size):
    assert [units.energy_unit(name) for name in names] == pytest.approx([size] * len(names))


def test_length_and_force_units():
    assert units.LENGTH.size("Ang") == units.LENGTH.size("Å") == 1
    assert units.LENGTH.size("Bohr") == pytest.approx(0.52917721)
    assert units.force_unit("hartree/bohr") == units.force_unit("a.u.") == pytest.approx(51.422067)
    assert units.force_unit("kJ/mol/nm") == pytest.approx(0.001036427)


@pytest.mark.parametrize(
    ("convert", "name", "message"),
    [
        (units.energy_unit, "joule", "hartree"),
        (units.LENGTH.size, "eV", "bohr"),
        (units.force_unit, "hartree", "energy/length"),
        (units.force_unit, "kcal/mol", "unknown length unit"),
    ],
)
def test_unknown_units_say_what_is_allowed(convert, name, message):
    with pytest.raises(DataError, match=message):
        convert(name)
