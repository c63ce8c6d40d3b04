"""Fits in a molecule's bonds, angles and torsions, which ``basis/valence.py`` defines.

- ``traits.py`` tells how large a term is expected to be, and ``likeness.py`` which terms are alike;
- ``polynomials.py`` makes features of those;
- ``growth.py`` proposes terms and rates them, in the rounds of ``fit.py`` and ``tailed.py``.
"""
