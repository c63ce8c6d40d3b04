"""Linear fits, with a Gaussian prior on the coefficients and Gaussian noise on the labels.

A fitter brings its ``Features`` and calls ``fit_linear``, in ``fit.py``. Behind that:

- ``problem.py`` streams the rows, and ``noise.py`` says how much each one counts;
- ``posterior.py`` solves for given variances, and ``evidence.py`` learns those;
- ``audit.py`` finds the labels that the others contradict;
- ``polynomials.py`` and ``traits.py`` are the features that most fitters start from.
"""
