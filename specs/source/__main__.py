"""`python -m specs.source FOLDER` writes the schemas there."""

import sys
from pathlib import Path

from specs.source import schemas

for file, text in schemas().items():
    Path(sys.argv[1], file).write_text(text, encoding="utf-8")
