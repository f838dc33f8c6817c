"""Decides the tool calls of one session, by its mode and by asking the user."""

from reconciler.bridge.acp.cards import Card
from reconciler.bridge.acp.modes import judge, reach_of
from reconciler.bridge.acp.threads import Thread
from reconciler.bridge.acp.view import View
from reconciler.bridge.dialogs import ToolCall
from reconciler.bridge.session import Session
from reconciler.pi.sessions_format import well_formed


class Approval:
    def __init__(self, session: Session, view: View, thread: Thread) -> None:
        self._session = session
        self._view = view
        self._thread = thread
        self._always: dict[str, bool] = {}  # the user's "always" answers, by what they cover

    async def decide(self, call: ToolCall) -> bool | str:
        """True, or the reason for refusing, which the model is told."""
        card = await self._view.card_for(call)
        cwd = self._session.cwd
        if judge(self._thread.mode, call, cwd) == "ask":
            if not await self._user_allows(call, card):
                return "The user declined this tool call."
            card = await self._view.card_for(call)  # the user may have saved the file while the question was open
        # Judged again, because the mode may have changed while the question was open.
        if judge(self._thread.mode, call, cwd) == "refuse":
            return "This session is read-only, so the tool call was refused. Only read, grep, find and ls can run."
        await self._view.send(card.started())
        return True

    async def _user_allows(self, call: ToolCall, card: Card) -> bool:
        covered = f"{call.name} {reach_of(call, self._session.cwd)}"
        if covered in self._always:
            return self._always[covered]
        choice = await self._view.choose(
            card.fields(),
            {
                "allow_once": ("Allow", "allow_once"),
                "allow_always": (f"Always allow {well_formed(covered)}", "allow_always"),
                "reject_once": ("Reject", "reject_once"),
                "reject_always": (f"Always reject {well_formed(covered)}", "reject_always"),
            },
        )
        is_allowed = choice in ("allow_once", "allow_always")
        if choice in ("allow_always", "reject_always"):
            self._always[covered] = is_allowed
        return is_allowed
