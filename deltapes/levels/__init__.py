"""Computing labels: levels of theory, the workers that run them, and the store that keeps them.

``level.py`` has the contract, ``Level``, and its kinds. ``labelling.py`` turns a user's argument
into one of them, and runs it on the frames that a store lacks.
"""
