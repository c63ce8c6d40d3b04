"""What can be said of atoms without any energy: their elements, bonds, symmetry and order.

``Molecule`` in molecule.py is the centre. It is built from geometry.py, bonds.py and symmetry.py,
and matching.py brings a caller's atoms into its order. Where no one molecule is fixed,
perception.py finds each frame's bonds, and clusters.py its monomers.

Only neighbours.py, following.py, perception.py and clusters.py need numba. Reading a file imports
none of them, and so starts quickly.
"""
