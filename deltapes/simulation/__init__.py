"""Running a potential: in ASE, in batched dynamics, and in diffusion Monte Carlo."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
