"""Active learning: sample geometries, choose among them, label them, and refit.

``loop.py`` has the one loop, and ``folder.py`` its state on disk. ``goals.py`` says what it can be
run for, and ``recipes.py`` runs it level by level for a molecule or a complex.
"""
