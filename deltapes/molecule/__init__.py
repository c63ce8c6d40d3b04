"""Elements, geometry, the bond graph and the symmetry of a molecule."""
