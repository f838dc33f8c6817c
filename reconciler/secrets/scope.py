"""The secrets that one run has met. Every command imports this, so it stays apart from the slower redactor."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

known_secrets: ContextVar[set[str]] = ContextVar("known_secrets")


@contextmanager
def run_scope(*, join: bool = False) -> Iterator[None]:
    """What the redactor learns inside is forgotten at the end. With `join`, a run that is under way keeps it."""
    token = known_secrets.set(known_secrets.get(set()) if join else set())
    try:
        yield
    finally:
        known_secrets.reset(token)
