"""Asking several servers side by side, so that all have answered or failed within seconds."""

import multiprocessing
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from multiprocessing.pool import ThreadPool
from typing import NamedTuple

from reconciler.servers import readers
from reconciler.servers.connection import SECONDS, ServerConnection, ServerError, too_slow
from reconciler.servers.listing import UNREAD, Listing

__all__ = ["ServerError", "ServerQuery", "ask_all"]


class ServerQuery(NamedTuple):
    base: str  # The address to which `/models` is added.
    headers: Mapping[str, str]
    earlier: Listing | None = None
    afresh: bool = False
    may_load: bool = False
    secrets: Sequence[str] = ()  # An id that holds one of these must not reach a lock file.


def ask_all(questions: Sequence[ServerQuery]) -> list[Listing | ServerError]:
    """A connection keeps its own time, but a name lookup or headers that trickle in can outlast it."""
    deadline = time.monotonic() + SECONDS + 1
    answers: list[Listing | ServerError] = []
    with ThreadPool(len(questions) or 1) as pool:  # Unlike an executor's, its threads do not hold up our exit.
        for pending in [pool.apply_async(_ask, (question,)) for question in questions]:
            try:
                answers.append(pending.get(max(0, deadline - time.monotonic())))
            except multiprocessing.TimeoutError:
                answers.append(too_slow())
            except ServerError as error:
                answers.append(error)
    return answers


def _ask(question: ServerQuery) -> Listing:
    with closing(ServerConnection(question.base, question.headers)) as server:
        earlier = question.earlier or Listing("", {})
        found = readers.read(readers.Asking(server, question.base, earlier, question.afresh, question.may_load))
    if any(secret in model for model in found.models for secret in question.secrets):
        raise ServerError("has put the key into its list of models")
    if all(UNREAD in facts for facts in found.models.values()):
        raise ServerError("does not describe its models" if found.models else "lists no model that can chat")
    return found
