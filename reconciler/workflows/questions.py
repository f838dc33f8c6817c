"""Questions for a person, and their answers, as plain data.

A planner never waits. It looks its questions up in `Answers`, and raises `UnansweredError` for the open ones. That
ends the attempt before its first write and frees the lock; `run.asking` then asks, and starts the command afresh.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

SKIP = "s"
DECLINED = "declined"


class Topic(Enum):
    """Each with its answers, by letter. Enter alone gives the last, which changes nothing."""

    FIRST_APPLY = (("y", "apply"), ("n", "stop"))
    OVERWRITE = (("k", "keep it in the profile"), ("o", "overwrite"), (SKIP, "skip"))
    DELETED = (("r", "remove it from the profile"), ("p", "put it back"), (SKIP, "skip"))
    NEW = (("a", "add"), ("i", "ignore it on this machine"), (SKIP, "skip"))
    BOTH_CHANGED = (("m", "mine"), ("t", "theirs"), ("b", "both"), ("e", "merge in your editor"), (SKIP, "skip"))


@dataclass(frozen=True)
class Question:
    """Two are the same if they are about the same content. So an answer lapses when what was shown has changed."""

    topic: Topic
    heading: str
    content: str = field(repr=False)  # Stands for all that the answer is about. It is never shown.
    lines: Sequence[tuple[str, str | None]] = field(default=(), compare=False)  # Masked, each with its colour.
    without: str = ""  # The letters that do not apply here.
    draft: bytes = field(default=b"", compare=False, repr=False)  # What the editor opens: both sides, between markers.
    is_value: bool = False  # The draft must come back as JSON.

    @property
    def choices(self) -> dict[str, str]:
        return {letter: meaning for letter, meaning in self.topic.value if letter not in self.without}


class Answer(NamedTuple):
    letter: str
    text: bytes = b""  # What came back from the editor.


Ask = Callable[[Sequence[Question]], Mapping[Question, Answer]]


class UnansweredError(Exception):
    def __init__(self, questions: Iterable[Question]) -> None:
        self.questions = list(dict.fromkeys(questions))


class Answers:
    """What has been answered so far, for one attempt at a command."""

    def __init__(self, given: Mapping[Question, Answer]) -> None:
        self._given = given
        self._open: list[Question] = []
        self._setup = ""

    @contextmanager
    def about(self, setup: str) -> Iterator[None]:
        """The questions that come up meanwhile are this setup's."""
        self._setup = setup
        try:
            yield
        finally:
            self._setup = ""

    @property
    def topics(self) -> set[Topic]:
        return {question.topic for question in self._given}

    def to(self, question: Question) -> Answer:
        """An open question counts as skipped, so that planning can go on and find the others."""
        if self._setup:
            question = replace(question, heading=f"Setup {self._setup}: {question.heading}")
        if question not in self._given:
            self._open.append(question)
        return self._given.get(question, Answer(SKIP))

    def require_all(self) -> None:
        if self._open:
            raise UnansweredError(self._open)
