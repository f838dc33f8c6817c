"""`python -m reconciler.workflows.specs FOLDER` writes the schemas there."""

import sys
from pathlib import Path

from reconciler.workflows.specs import schemas

for file, text in schemas().items():
    Path(sys.argv[1], file).write_text(text, encoding="utf-8")
