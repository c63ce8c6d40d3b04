"""Quasi-classical trajectories (Truhlar and Muckerman, in Atom–Molecule Collision Theory, 1979).

collisions.py runs them. starts.py draws their first geometries and velocities, flight.py is their
rule for the stepper, and outcomes.py tells what came of them. diatomics.py passes between a
diatomic's quantum numbers and its classical motion.
"""
