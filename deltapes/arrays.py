"""The array types of the annotations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Indices = NDArray[Any]
Mask = NDArray[np.bool_]
