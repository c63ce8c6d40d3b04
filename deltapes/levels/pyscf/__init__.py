"""Levels of theory in PySCF. Each is computed as its name says, or is refused before any work.

PySCF is optional, so only ``calculator.py`` may be imported without it. That module loads the
others once it has found a sound version. PySCF has no type hints, so its objects are ``Any`` here.
"""
