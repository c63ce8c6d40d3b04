from learning.shortcuts import quick_sampling  # noqa: F401
