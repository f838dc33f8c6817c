"""The interactive chat's terminal: an input line that stays at the bottom, and output that scrolls above it."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Callable, Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.utils import get_cwidth

from reconciler import bridge
from reconciler.cli import output
from reconciler.cli.chat.turns import Printer
from reconciler.secrets.redactor import visible
from reconciler.system import folders
from reconciler.system.errors import Notice

_LONGEST_UNFINISHED_LINE = 800  # it is redrawn with the input line, so it has to fit on the screen


class CommandCompleter(Completer):
    def __init__(self) -> None:
        self.commands: dict[str, tuple[str, str]] = {}

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        for name, (description, _hint) in self.commands.items():
            if typed and f"/{name}".startswith(typed):
                yield Completion(f"/{name}", -len(typed), display_meta=description)


class ChatScreen(Printer):
    def __init__(self, on_message: Callable[[str], None], on_interrupt: Callable[[], bool]) -> None:
        """`on_interrupt` says whether there was anything for Ctrl-C to stop."""
        super().__init__()
        self.completer = CommandCompleter()
        self._on_message = on_message
        self._on_interrupt = on_interrupt
        self._label = "> "
        self._unfinished_line = ""
        self._question: asyncio.Future[str] | None = None
        self._one_question_at_a_time = asyncio.Lock()
        self._question_label = ""
        self._prompt: PromptSession[str] = PromptSession(
            self._text_before_input,
            multiline=True,
            prompt_continuation="  ",
            history=_history(),
            completer=self.completer,
            complete_while_typing=False,
            key_bindings=self._keys(),
            erase_when_done=True,
            enable_suspend=True,
        )

    async def read_keys(self) -> None:
        """Returns on Ctrl-D."""
        with contextlib.suppress(EOFError):
            await self._prompt.prompt_async(set_exception_handler=False)

    def set_working(self, is_working: bool) -> None:
        self._label = "(working) > " if is_working else "> "
        self._prompt.app.invalidate()

    async def ask(self, dialog: bridge.Dialog) -> bool | str | None:
        """An extension's question. The next line that is typed answers it."""
        choices = {str(number): option for number, option in enumerate(dialog.options, 1)}
        lines = [dialog.title, dialog.message, *(f"  {number}. {option}" for number, option in choices.items())]
        async with self._one_question_at_a_time:
            self._question = asyncio.get_running_loop().create_future()
            self._question_label = "[y/N] " if dialog.method == "confirm" else "? "
            self.aside("\n".join(filter(None, lines)), None)
            # Set aside whatever was being typed, so that it is not taken for the answer.
            buffer = self._prompt.default_buffer
            draft, buffer.document = buffer.document, Document()
            try:
                answer = (await self._question).strip()
            finally:
                self._question = None
                buffer.document = draft
                self._prompt.app.invalidate()
        if dialog.method == "confirm":
            return answer.lower() in ("y", "yes")
        return choices.get(answer, answer) or None

    def aside(self, text: str, colour: str | None) -> None:
        with self._above_input():
            super().aside(text, colour)

    def warnings(self, notices: list[Notice]) -> None:
        with self._above_input():
            super().warnings(notices)

    def errors(self, notices: tuple[Notice, ...]) -> None:
        with self._above_input():
            output.say_notices("error", notices)

    def _print_answer(self, text: str) -> None:
        """Only whole lines can be printed above the input line. The rest is drawn as a part of the prompt."""
        lines, line_feed, self._unfinished_line = (self._unfinished_line + text).rpartition("\n")
        finished = lines + line_feed
        if len(self._unfinished_line) > _LONGEST_UNFINISHED_LINE:
            start, _, last_word = self._unfinished_line.rpartition(" ")
            finished += f"{start or last_word}\n"
            self._unfinished_line = last_word if start else ""
        if finished:
            with self._above_input():
                super()._print_answer(finished)
        self._prompt.app.invalidate()

    @contextlib.contextmanager
    def _above_input(self) -> Iterator[None]:
        """prompt_toolkit's `patch_stdout` would leave raw mode for each write, and garble keys typed meanwhile."""
        app = self._prompt.app
        if app.is_running:
            app.renderer.erase()
        yield
        sys.stdout.flush()
        app.invalidate()

    def _text_before_input(self) -> str:
        label = self._question_label if self._question else self._label
        # prompt_toolkit cuts off the lines above the input line instead of wrapping them.
        rows = _rows(visible(self._unfinished_line).expandtabs(), self._prompt.app.output.get_size().columns)
        return "\n".join([*rows, label])

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter", filter=~is_searching)
        @keys.add("c-j", filter=~is_searching)
        def send(event: KeyPressEvent) -> None:
            # Most terminals mark a paste. In the others, a paste shows by the keys that are already waiting.
            if any(press.key != Keys.CPRResponse for press in event.key_processor.input_queue):
                event.current_buffer.insert_text("\n")
            else:
                self._submit()

        @keys.add("escape", "enter")
        def new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        @keys.add("tab")
        def complete(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            if buffer.complete_state:
                buffer.complete_next()
            elif buffer.text.startswith("/") and "\n" not in buffer.text:
                buffer.start_completion(insert_common_part=True)
            else:
                buffer.insert_text("\t")

        @keys.add("c-c", filter=~is_searching)
        @keys.add("<sigint>")
        def interrupt(event: KeyPressEvent) -> None:
            if not self._on_interrupt():
                event.current_buffer.reset()

        return keys

    def _submit(self) -> None:
        buffer = self._prompt.default_buffer
        text = buffer.text.rstrip()
        if self._question and not self._question.done():
            buffer.reset()  # an answer could be a password, so it stays out of the history
            self.aside(self._question_label + text, None)
            self._question.set_result(text)
        elif text:
            buffer.reset(append_to_history=True)
            with self._above_input():
                output.say("> " + text.replace("\n", "\n  "), err=True, colour="bold")
            self._on_message(text)


def _rows(line: str, width: int) -> list[str]:
    """Broken as the terminal itself will break the line, once it is printed."""
    rows: list[str] = []
    room = 0
    for character in line:
        cells = get_cwidth(character)
        if cells > room or not rows:
            rows.append("")
            room = width
        rows[-1] += character
        room -= cells
    return rows


def _history() -> History:
    """Kept where only the user can read it. If it cannot be written, it lasts for this chat only."""
    path = os.path.join(folders.state_dir(), "chat-history")
    try:
        folders.make_private_dir(folders.state_dir())
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)
