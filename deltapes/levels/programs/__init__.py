"""Labels from other programs, by files: deltapes writes their inputs, and reads their outputs.

``inputs.py`` has what each program is told, and ``level.py`` the exchange of the files.
"""
