"""From a molecule to its surface: sampling, choosing, labelling and active learning."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
