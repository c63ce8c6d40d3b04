"""Small neural networks on distances or on invariant polynomials.

estimator.py checks the settings and joins the steps: examples.py standardises the frames, loss.py
gives the loss and its derivatives, and training.py lowers it. The fitted term is terms/network.py.
"""
