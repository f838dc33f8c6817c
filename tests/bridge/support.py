import asyncio
import base64
import os
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager
from pathlib import Path

import acp
from acp import schema
from acp.connection import StreamDirection

from tests.bridge import acp_schema
from tests.support.fake_llm import Reply, ToolCall

FIXTURES = Path(__file__).parent / "fixtures"
PROBE = FIXTURES / "probe.mjs"
RECONCILE = [sys.executable, "-m", "reconciler"]
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def calls(name, **arguments):
    return Reply(tool_calls=[ToolCall(name, arguments)])


def stalls(text="so far"):
    return Reply(text=text, hold=threading.Event())


def sleeper(name):
    """A tool call that saves its pid in a file of that name, and stays."""
    return calls("bash", command=f"echo $$ > {name}.new; mv {name}.new {name}; exec sleep 300")


def last_message(llm):
    return str(llm.requests[-1]["messages"][-1]["content"])


def install_probe(agent_dir):
    (agent_dir / "extensions").mkdir()
    (agent_dir / "extensions" / "probe.js").write_text(PROBE.read_text())


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(int(pid))], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


async def until(condition, explain=str):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"the condition never held\n{explain()}"
        await asyncio.sleep(0.02)


async def pid_in(path):
    await until(path.exists)
    return int(path.read_text())


class Editor:
    """The client's side of ACP. It keeps the updates as they were on the wire."""

    def __init__(self):
        self.traffic = []
        self.updates = []
        self.questions = []
        self.answers = []

    async def session_update(self, session_id, update, **_):
        self.updates.append({"session": session_id, **update.model_dump(by_alias=True, exclude_none=True)})

    async def request_permission(self, tool_call, **_):
        self.questions.append(tool_call)
        if not self.answers:
            await asyncio.Event().wait()
        choice = self.answers.pop(0)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=choice))

    async def create_elicitation(self, **_):
        return schema.AcceptElicitationResponse(action="accept", content={"answer": self.answers.pop(0)})

    def of(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def usage_of_turns(self):
        """The library drops this field when it parses a response, so it is read from the wire."""
        results = [message.get("result") or {} for from_agent, message in self.traffic if from_agent]
        return [result["usage"] for result in results if "stopReason" in result]

    def text(self, kind="agent_message_chunk", session=None):
        chunks = [chunk for chunk in self.of(kind) if session in (None, chunk["session"])]
        return "".join(chunk["content"].get("text", "") for chunk in chunks)

    async def new(self, cwd, servers=()):
        return (await self.agent.new_session(cwd=str(cwd), mcp_servers=list(servers))).session_id

    async def say(self, session, *blocks):
        self.updates.clear()
        prompt = [schema.TextContentBlock(text=block) if isinstance(block, str) else block for block in blocks]
        return await self.agent.prompt(session_id=session, prompt=prompt)

    async def pid_of_pi(self, session):
        await self.say(session, "/pid")
        return int(self.text().split()[-1])


@asynccontextmanager
async def open_editor(*arguments, abilities=None):
    """Every message that the agent sends is checked against the protocol's schema."""
    editor = Editor()

    def observe(event):
        editor.traffic.append((event.direction == StreamDirection.INCOMING, event.message))

    command = [*RECONCILE, "acp", *arguments]
    spawned = acp.spawn_agent_process(
        editor,
        *command,
        env=os.environ,
        use_unstable_protocol=True,
        observers=[observe],
        transport_kwargs={"stderr": None},
    )
    async with spawned as (editor.agent, editor.process):
        abilities = schema.ClientCapabilities.model_validate(abilities or {})
        editor.greeting = await editor.agent.initialize(protocol_version=1, client_capabilities=abilities)
        yield editor
    assert editor.traffic
    assert acp_schema.violations(editor.traffic) == []
