"""One unattended run of pi, behind the guard and within its limits."""

import asyncio
import contextlib
import json
import os
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from reconciler import bridge, git
from reconciler.delegate import sandbox
from reconciler.delegate.guard import GuardRefusal
from reconciler.delegate.guard.places import AllowedPlaces
from reconciler.delegate.guard.tools import check_tool
from reconciler.delegate.jobs import MARK, Job, Order
from reconciler.delegate.readiness import unattended, usable_model
from reconciler.delegate.review import parse_review, review_prompt
from reconciler.pi.sessions_format import tool_title
from reconciler.pi.tools import tool_path
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders
from reconciler.system.errors import Notice, failure

FAILED_EDITS = 3
REPEATS = 8
_SHORTEST_RUN = 4000  # long enough that a table's border is not mistaken for a loop
_LONGEST_BLOCK = 8000
_PROBE = 200


class Watchdog:
    """Its methods raise once the run should be stopped."""

    def __init__(self) -> None:
        self._text = ""
        self._unchecked = ""
        self._failed_edits: Counter[str] = Counter()

    def saw_text(self, delta: str) -> None:
        self._unchecked += delta
        if len(self._unchecked) < _PROBE:
            return
        text = self._text = (self._text + self._unchecked)[-REPEATS * _LONGEST_BLOCK :]
        self._unchecked = ""
        earlier = text.rfind(text[-_PROBE:], 0, -1)
        period = len(text) - _PROBE - earlier
        run = max(REPEATS * period, _SHORTEST_RUN)
        if earlier >= 0 and run <= len(text) and text[-run:-period] == text[period - run :]:
            raise failure("repeating-text", f"stopped: the model kept repeating {text[-period:][:80]!r}")

    def saw_edit(self, arguments: Mapping[str, Any], *, failed: bool) -> None:
        if not failed:
            self._failed_edits.clear()
            return
        edit = json.dumps(arguments, sort_keys=True)
        self._failed_edits[edit] += 1
        if self._failed_edits[edit] >= FAILED_EDITS:
            message = f"stopped: the same edit of {arguments.get('path')} failed {FAILED_EDITS} times"
            raise failure("repeating-edit", message)


_POLL_SECONDS = 0.1
_TEMP_FOLDER_EXTENSION = os.path.join(os.path.dirname(__file__), "temp_folder.mjs")
_TASK = """\
You work unattended: nobody can answer a question. {permissions}
A guard refuses destructive commands, publishing (such as git push), credentials and paths outside this folder.
Do not look for a way round a refusal.
End with what you found, what you changed, and what is left.

The task:
{task}"""


def _file_states(workspace: str) -> set[tuple[str, int, int]]:
    """The name, size and time of each file that git does not ignore."""
    states = set()
    for name in (git.ask(workspace, "ls-files", "-zco", "--exclude-standard") or "").split("\0")[:-1]:
        with contextlib.suppress(OSError):
            status = os.lstat(os.path.join(workspace, name))
            states.add((name, status.st_size, status.st_mtime_ns))
    return states


class JobRun:
    """Fills in the job as it goes, and raises where the run fails."""

    def __init__(self, job: Job, order: Order, on_activity: Callable[[Job], None] | None) -> None:
        self._job = job
        self._order = order
        self._on_activity = on_activity
        self._temp_folder = job.temp_folder
        self._places = AllowedPlaces(order.agent_dir, order.workspace, self._temp_folder)
        self._shell = sandbox.SandboxedShell(job.folder, self._places, order.agent_dir, write=order.write)
        self._watchdog = Watchdog()
        self._edits: dict[str, dict[str, Any]] = {}

    def carry_out(self) -> str:
        """The job's final status."""
        workspace, commands_write = self._order.workspace, self._order.write and "bash" in self._order.tools
        before = _file_states(workspace) if commands_write else set()
        try:
            return asyncio.run(self._supervise())
        finally:
            if commands_write:
                changed = {name for name, *_ in before ^ _file_states(workspace)}
                self._job.changed_files = sorted({*self._job.changed_files, *changed})

    async def _supervise(self) -> str:
        deadline = time.monotonic() + self._order.timeout
        work = asyncio.create_task(self._work())
        while not self._job.cancel_requested and time.monotonic() < deadline:
            if (await asyncio.wait([work], timeout=_POLL_SECONDS))[0]:
                work.result()
                return "completed"
        work.cancel()  # leaving the session aborts the run over RPC, then ends pi and all that it started
        await asyncio.gather(work, return_exceptions=True)
        if self._job.cancel_requested:
            return "cancelled"
        raise failure("time-limit", f"stopped at the time limit of {self._order.timeout:g} s", hint="raise --timeout")

    async def _work(self) -> None:
        job, order = self._job, self._order
        if order.changes:
            job.warn(*order.changes.warnings)
        self._report("starting pi")
        os.mkdir(self._temp_folder, 0o700)
        if order.sandbox:
            self._shell.require_working()
        async with bridge.Session(self._options()) as session:
            if order.sandbox and sandbox.READY_COMMAND not in [entry["name"] for entry in await session.commands()]:
                raise failure("sandbox-unavailable", "pi did not load the extension that sandboxes its commands")
            state = await session.state()
            model = await usable_model(session, state, order.session_model)
            job.warn(*(notice for notice in session.warnings if notice.code == "pi"))
            if not order.session_file:
                await session.set_name(f"{order.kind}: {mask_text(job.title)}")
            job.model, job.session_id, job.session_file = str(model), state.session_id, state.session_file
            turn = session.prompt(self._prompt(model))
            self._report("waiting for the model")
            async for event in turn:
                self._observe(event)
            result = await turn
        if result.stop_reason == "length":
            raise failure("cut-off", "the answer was cut off at the model's output limit")
        if result.stop_reason != "stop" or not result.text.strip():
            raise failure("no-answer", "pi ended without an answer")
        if order.changes:
            job.review = parse_review(result.text)

    def _options(self) -> bridge.Options:
        order = self._order
        extensions = [_TEMP_FOLDER_EXTENSION]
        env = {MARK: self._job.id, "RECONCILE_JOB_TEMP": self._temp_folder}
        if order.sandbox:
            extensions.append(sandbox.EXTENSION)
            env |= self._shell.environment()
        return unattended(
            order.workspace,
            order.agent_dir,
            order.model,
            thinking=order.thinking,
            session=order.session_file,
            tools=order.tools,
            extensions=extensions,
            approve=self._approve,
            idle_timeout=order.idle_timeout,
            env=env,
        )

    def _permissions(self) -> str:
        order = self._order
        sentences = ["You may change files here." if order.write else "You can read files here, and not change them."]
        if order.write or "bash" in order.tools:
            sentences.append(f"Put temporary files in {self._temp_folder}, which is $TMPDIR.")
        if order.sandbox and "bash" in order.tools:
            sentences.append("You may run commands. They run in a sandbox with no network, where .git is read-only.")
        return " ".join(sentences)

    def _prompt(self, model: bridge.Model) -> str:
        order = self._order
        if order.changes is None:
            return _TASK.format(permissions=self._permissions(), task=order.text)
        context_window = model.raw["contextWindow"]
        prompt, warnings = review_prompt(order.kind, order.text, order.changes, context_window, self._permissions())
        self._job.warn(*warnings)
        return prompt

    async def _approve(self, call: bridge.ToolCall) -> bool | str:
        try:
            await asyncio.to_thread(check_tool, call.name, call.input, self._order.tools, self._places)
            if self._order.sandbox and call.name == "bash":
                await asyncio.to_thread(self._shell.write)
            return True
        except GuardRefusal as refusal:
            rule, reason = refusal.rule, str(refusal)
        except Exception as error:
            rule, reason = "cannot-judge", f"the call could not be judged: {error!r}"
        self._job.refusals.append({"tool": call.name, "rule": rule, "reason": reason})
        return f"Refused by the guard: {reason}."

    def _observe(self, event: bridge.Event) -> None:
        match event:
            case bridge.TextDelta() | bridge.ThinkingDelta():
                self._watchdog.saw_text(event.text)
            case bridge.MessageEnd(role="assistant") if event.text:
                self._job.text = event.text
            case bridge.Event(type="compaction_end") if event.raw.get("result") and self._order.changes:
                message = "the model's context filled up, so it may have judged from a summary of the diff"
                self._job.warn(Notice("compacted", message))
            case bridge.Retry():
                self._report(f"retrying after: {event.error}")
            case bridge.ToolStart():
                if event.name in ("edit", "write"):
                    self._edits[event.id] = event.input
                self._report(tool_title(event.name, event.input))
            case bridge.ToolEnd() if event.id in self._edits:
                self._note_edit(event.name, self._edits.pop(event.id), failed=event.is_error)

    def _note_edit(self, tool: str, arguments: dict[str, Any], *, failed: bool) -> None:
        self._watchdog.saw_edit(arguments, failed=failed)
        if failed:
            return
        workspace = self._order.workspace
        path = os.path.realpath(tool_path(tool, str(arguments["path"]), workspace))
        if not folders.is_within(path, self._temp_folder):
            self._job.changed_files = sorted({*self._job.changed_files, os.path.relpath(path, workspace)})

    def _report(self, activity: str) -> None:
        self._job.activity = " ".join(mask_text(activity[:1000]).split())[:60]
        self._job.save()
        if self._on_activity:
            self._on_activity(self._job)
