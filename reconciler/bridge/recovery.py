"""Carrying a conversation on in a new pi process."""

import contextlib
import os
from dataclasses import replace

from reconciler.bridge.errors import NotArmed, PiExited
from reconciler.bridge.session import Session
from reconciler.bridge.state import State
from reconciler.system.errors import Notice


async def restart_if_dead(session: Session, state: State) -> bool:
    """Start a dead session again as it was in `state`, with a warning that says so."""
    with contextlib.suppress(PiExited, NotArmed):
        await session.state()  # a request finds out about a death that has not been noticed yet
        return False
    await restart(session, state)
    history = "with the saved conversation" if session.options.session else "with no history, as none had been saved"
    session.warnings = [Notice("restarted", f"pi had stopped, and was started again {history}")]
    return True


async def restart(session: Session, state: State) -> None:
    """Give the session a new pi with the conversation, model and thinking level of `state`."""
    await session.close()
    is_saved = bool(state.session_file and os.path.exists(state.session_file))
    session.options = replace(
        session.options,
        session=state.session_file if is_saved else None,
        session_id=None if is_saved else state.session_id,
        fork=None,
        model=str(state.model) if state.model else None,
        thinking=state.thinking if state.model else None,
    )
    await session.start()
