"""A machine with nothing on it, for plans that must not depend on the real one."""

from collections.abc import Callable, Iterable, Mapping

from reconciler.documents.document import Document, Draft
from reconciler.documents.values import MISSING
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.contents import Content, Node
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import DocumentKey, Location, Target
from reconciler.system.errors import Notice


class EmptyMachine(Live):
    """It never reads the disk or the environment, and holds only what `pretend_applied` puts on it."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._applied = Ledger()

    def pretend_applied(self, ledger: Ledger, drafts: Mapping[DocumentKey, Draft]) -> None:
        self._applied = ledger
        for key, draft in drafts.items():
            data = draft.data()
            self.documents[key] = Document(draft.format, data, draft.format.read(data), 0o600)

    def ask(self, question: object, *args: object, **kwargs: object) -> None:
        return None

    def about_this_machine(self, notices: Iterable[Notice]) -> list[Notice]:
        return []

    def installed(self, location: Location, look: Callable[[], Value]) -> Value:
        return self._applied.value_of(location)

    def place(self, real_path: str) -> str:
        return real_path

    def file_value(self, location: Location) -> Node:
        value = self._applied.value_of(location)
        return value if isinstance(value, Content) else MISSING

    def read_node(self, path: str, *, follow: bool = False) -> tuple[Node, int]:
        return MISSING, 0
