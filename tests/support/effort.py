"""How many generated cases a test tries: all in `make test-long`, and otherwise a fifth."""

import math
import os

IS_LONG = bool(os.environ.get("PYTEST_ALL_CASES"))
STRIDE = 1 if IS_LONG else 5


def cases(in_full):
    return math.ceil(in_full / STRIDE)
