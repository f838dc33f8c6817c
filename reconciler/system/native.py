"""This machine's operating system. Callers import this module, so it alone chooses the implementation."""

from reconciler.system.posix import *  # noqa: F403
