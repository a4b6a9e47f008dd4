"""The type of an estimator's input."""

import numpy as np
import pandas as pd

type Rows = np.ndarray | pd.DataFrame
