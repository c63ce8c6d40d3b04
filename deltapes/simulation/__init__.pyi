from .dissociation import dissociation_energy
from .ground_state import GroundState
from .integrators import dynamics
from .monte_carlo import diffusion_monte_carlo
from .trajectories import Trajectories

__all__ = [
    "GroundState",
    "Trajectories",
    "diffusion_monte_carlo",
    "dissociation_energy",
    "dynamics",
]
