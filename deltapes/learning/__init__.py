"""Active learning: sample geometries, choose among them, label them, and refit.

``loop.py`` has the one loop, ``folder.py`` its state on disk, and ``goals.py`` what it can be run
for. ``ladder.py`` runs it level by level, and ``recipes.py`` has the calls that users make.
"""
