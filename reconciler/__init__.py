"""Desired state for the pi coding agent.

Programs use the command line and its JSON, or `reconciler.bridge`. Every other module is private.
"""

import sys

if sys.platform == "win32":
    from reconciler.system import windows_imports

    windows_imports.install()

__version__ = "0.3.0"
__all__ = ["__version__"]
