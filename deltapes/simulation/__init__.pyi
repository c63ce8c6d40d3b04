from .ground_state import GroundState
from .monte_carlo import diffusion_monte_carlo, dissociation_energy
from .trajectories import Trajectories, dynamics

__all__ = [
    "GroundState",
    "Trajectories",
    "diffusion_monte_carlo",
    "dissociation_energy",
    "dynamics",
]
