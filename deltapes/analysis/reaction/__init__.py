"""Rate constants. rates.py gives the result, by the theories in variational.py and tunnel/ring.py.

channels.py tells which reaction is meant, guess.py draws its path without any surface, route.py
finds its saddle, and path.py descends from there. statistics.py has the partition functions.
"""
