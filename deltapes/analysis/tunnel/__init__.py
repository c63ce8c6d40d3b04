"""Tunnelling between the equivalent wells of a surface.

``wells`` finds them and the paths that join them, ``instanton`` gives the coupling along one path,
and ``splitting`` turns that, or a variational calculation, into the levels and their report.
"""
