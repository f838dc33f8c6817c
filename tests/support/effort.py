"""How many generated cases a test tries: all in `make test-long`, a third in `make test`, a fifth in `make quick`."""

import math
import os

IS_LONG = bool(os.environ.get("PYTEST_ALL_CASES"))
STRIDE = 1 if IS_LONG else 5 if os.environ.get("PYTEST_FEW_CASES") else 3


def cases(in_full):
    return math.ceil(in_full / STRIDE)
