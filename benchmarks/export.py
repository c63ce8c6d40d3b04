"""The exported ethanol surface under gcc and gfortran at -O2: ``python benchmarks/export.py``."""

import subprocess
import tempfile
import time
from pathlib import Path

from yardstick import best_times, dgemm, show, threads

import deltapes as dp

CALLS = 5000
LOOPS = {
    "gcc": (
        "c",
        """int pes_energy(const double *, double *, double *);
int main(void) {{
  double x[] = {{{x}}}, g[27], e;
  for (int i = 0; i < {calls}; i++) {{ x[0] += 1e-7; pes_energy(x, &e, g); }}
  return e > 0;
}}
""",
    ),
    "gfortran": (
        "f90",
        """use pes_surface
real(8) :: x(27) = [{x}], g(27), e
do i = 1, {calls}
  x(1) = x(1) + 1d-7
  call pes_energy(x, e, g)
end do
end
""",
    ),
}


def measure(model, compiler, folder):
    suffix, loop = LOOPS[compiler]
    source, caller = folder / f"pes.{suffix}", folder / f"loop.{suffix}"
    dp.export(model, source, driver=False)
    x = (", &\n" if suffix == "f90" else ", ").join(map(str, model.molecule.positions.ravel()))
    caller.write_text(loop.format(x=x, calls=CALLS), encoding="ascii")
    start = time.perf_counter()
    command = [compiler, "-O2", "-Wall", "-Werror", source, caller, "-lm", "-o", "loop"]
    subprocess.run(command, cwd=folder, check=True)
    compiling = time.perf_counter() - start
    with threads(1):
        job = lambda: subprocess.run(folder / "loop", check=True), CALLS
        unit, call = best_times(dgemm(), job)
    return [
        (f"{compiler}: seconds to compile", compiling, "≤ 30"),
        ("  a call", f"{call * 1e6:.1f} µs = {call / unit:.1f} L", "≤ 20"),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        ethanol = dp.pretrained("ethanol-b3lyp")
        show(
            "Exported ethanol-b3lyp",
            [row for each in LOOPS for row in measure(ethanol, each, Path(name))],
        )
