"""The checks by which a surface is judged. Each takes a potential or an ASE calculator."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
