"""Desired state for the pi coding agent.

Programs use the command line and its JSON, or `reconciler.bridge`. Every other module is private.
"""

__version__ = "0.2.0"
__all__ = ["__version__"]
