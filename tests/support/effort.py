"""How many generated cases a test tries. `make quick` tries a fifth of those that `make test` does."""

import math
import os

STRIDE = 5 if os.environ.get("PYTEST_FEW_CASES") else 1


def cases(in_full):
    return math.ceil(in_full / STRIDE)
