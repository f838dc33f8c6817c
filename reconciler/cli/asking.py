"""Asking at a terminal."""

import json
import re
import sys
from collections.abc import Sequence

import click

from reconciler.cli import output
from reconciler.workflows.questions import Answer, Question, Topic

_MARKER = re.compile(rb"(?m)^(<{7} mine|>{7} theirs)\r?$")


class Asker:
    """Asks one command's questions, which may come in several rounds."""

    def __init__(self) -> None:
        self._for_all: dict[Topic, str] = {}
        self._headings: set[str] = set()
        self._has_input = True

    def __call__(self, questions: Sequence[Question]) -> dict[Question, Answer]:
        if not self._headings.isdisjoint(question.heading for question in questions):
            self._for_all.clear()  # Something changed after it was answered, so a capital was not meant for it.
        self._headings.update(question.heading for question in questions)
        return {
            question: self._ask(question, are_more=any(each.topic is question.topic for each in questions[number:]))
            for number, question in enumerate(questions, 1)
        }

    def _ask(self, question: Question, *, are_more: bool) -> Answer:
        last = list(question.choices)[-1]
        letter = self._for_all.get(question.topic, "") if self._has_input else last
        answer = _answer(question, letter) if letter in question.choices else None
        if answer is None:
            output.say(question.heading, colour="bold")
            output.say_masked(question.lines)
        while answer is None:
            typed = _typed(question, are_more=are_more)
            self._has_input, letter = typed is not None, (typed or last).lower()
            if letter in question.choices:
                answer = _answer(question, letter)
                if typed and typed.isupper():
                    self._for_all[question.topic] = letter
        return answer


def _typed(question: Question, *, are_more: bool) -> str | None:
    """None at the end of input."""
    offered = ", ".join(f"[{letter}] {meaning}" for letter, meaning in question.choices.items())
    output.say_prose(offered + ("; a capital answers for the rest too" if are_more else ""))
    click.echo(f"Answer [{list(question.choices)[-1]}]: ", nl=False)
    line = sys.stdin.buffer.readline().decode(errors="replace")
    output.say()
    return line.strip() if line else None


def _answer(question: Question, letter: str) -> Answer | None:
    """None where the editor did not settle it."""
    if letter != "e":
        return Answer(letter)
    try:
        text = click.edit(question.draft, require_save=False) or b""
        if _MARKER.search(text):
            raise ValueError("the markers are still there")
        if question.is_value:
            json.loads(text)
    except (click.ClickException, ValueError) as error:
        output.say(f"That is not merged yet: {error}", err=True, colour="yellow")
        return None
    return Answer(letter, text)
