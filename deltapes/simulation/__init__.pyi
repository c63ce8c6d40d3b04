from .ground_state import GroundState
from .monte_carlo import diffusion_monte_carlo, dissociation_energy
from .scattering.collisions import collisions
from .scattering.results import Collisions
from .trajectories import Trajectories, dynamics

__all__ = [
    "Collisions",
    "GroundState",
    "Trajectories",
    "collisions",
    "diffusion_monte_carlo",
    "dissociation_energy",
    "dynamics",
]
