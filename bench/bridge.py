"""The ACP agent beside raw RPC and `pi-acp`, and the session list beside a plain scan."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.timing import RECONCILE, Row, Trial, medians, process
from reconciler.pi.locate import describe
from tests.support import tools
from tests.support.fake_llm import FakeLLM, Reply

DELTAS = 20_000
SESSIONS = 2_000
PLAIN_SCAN = """
import pathlib, sys
for path in pathlib.Path(sys.argv[1]).glob("*/*.jsonl"):
    with open(path, "rb") as file:
        for line in file:
            pass
"""

Json = dict[str, Any]


class Peer:
    """The same bare JSON-lines client for every side, so that only the other end differs."""

    def __init__(self, child: subprocess.Popen[bytes], cwd: Path) -> None:
        assert child.stdin and child.stdout
        self._stdin, self._stdout, self._cwd = child.stdin, child.stdout, cwd

    def exchange(self, request: Json, is_last: Callable[[Json], bool]) -> list[Json]:
        self._stdin.write(json.dumps(request).encode() + b"\n")
        self._stdin.flush()
        records = []
        for record in map(json.loads, self._stdout):
            assert "error" not in record, record
            records.append(record)
            if is_last(record):
                return records
        raise RuntimeError(f"no answer to {request}")

    def call(self, method: str, **params: Any) -> list[Json]:
        request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        return self.exchange(request, lambda record: record.get("id") == method)

    def open_session(self) -> str:
        self.call("initialize", protocolVersion=1, clientCapabilities={})
        return str(self.call("session/new", cwd=str(self._cwd), mcpServers=[])[-1]["result"]["sessionId"])


@contextmanager
def started(command: list[str], env: dict[str, str], cwd: Path) -> Iterator[Peer]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=env, cwd=cwd, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child:
        yield Peer(child, cwd)
        child.communicate()


def run(scratch: Path) -> list[Row]:
    pi = describe(str(tools.real_pi(tools.NEW_PI))).command[-1]  # the launcher would select its own agent directory
    env = {
        "HOME": str(scratch),
        "PATH": f"{tools.node_bin()}{os.pathsep}{os.defpath}",
        "PI_OFFLINE": "1",
        "PI_CODING_AGENT_DIR": str(scratch / "agent"),
        "RECONCILE_PI": pi,
        "PI_ACP_PI_COMMAND": pi,
        "npm_config_offline": "true",  # pi-acp asks npm for a newer pi
    }
    agents = [RECONCILE, "acp"], [str(tools.npm_tool("pi-acp@0.0.34") / "pi-acp")]
    with FakeLLM(default=Reply(text=["tick "] * DELTAS)) as llm:
        llm.write_pi_config(scratch / "agent")
        replies = [_acp_reply(agent, env, scratch) for agent in agents]
        raw, ours, theirs = medians(_raw_reply(pi, env, scratch), *replies, rounds=21)
        ready = medians(*(_ready(agent, env, scratch) for agent in agents), rounds=7)

    archive = _write_sessions(scratch / "archive", scratch)
    env["PI_CODING_AGENT_DIR"] = str(archive)
    listing = [RECONCILE, "sessions", "--json"]
    assert len(json.loads(subprocess.check_output(listing, env=env))["sessions"]) == SESSIONS
    scan = process([sys.executable, "-c", PLAIN_SCAN, str(archive / "sessions")], env)
    scanned, listed = medians(scan, process(listing, env))
    with started(agents[0], env, scratch) as peer:
        peer.open_session()
        [served] = medians(lambda: _list_all(peer))
    with started(agents[1], env, scratch) as peer:
        peer.open_session()
        their_list = _list_all(peer)
    return [
        Row("ACP: a reply of 20,000 deltas", "raw RPC", ours, raw, 1.1),
        Row("pi-acp: the same reply", "raw RPC", theirs, raw, None),
        Row("ACP: start to session ready", "pi-acp", ready[0], ready[1], 1.2),
        Row("sessions: list 2,000 (100 MB)", "plain Python scan", listed, scanned, 4),
        Row("ACP: list the same", "plain Python scan", served, scanned, 4),
        Row("pi-acp: list the same", "plain Python scan", their_list, scanned, None),
    ]


def _raw_reply(pi: str, env: dict[str, str], cwd: Path) -> Trial:
    def trial() -> float:
        with started([pi, "--mode", "rpc"], env, cwd) as peer:
            peer.exchange({"type": "get_state"}, lambda record: record["type"] == "response")
            start = time.perf_counter()
            records = peer.exchange({"type": "prompt", "message": "go"}, lambda r: r["type"] == "agent_settled")
            assert len(records) > DELTAS
            return time.perf_counter() - start

    return trial


def _acp_reply(agent: list[str], env: dict[str, str], cwd: Path) -> Trial:
    def trial() -> float:
        with started(agent, env, cwd) as peer:
            session = peer.open_session()
            start = time.perf_counter()
            records = peer.call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "go"}])
            elapsed = time.perf_counter() - start
            assert json.dumps(records).count("tick ") == DELTAS
            return elapsed

    return trial


def _ready(agent: list[str], env: dict[str, str], cwd: Path) -> Trial:
    def trial() -> float:
        start = time.perf_counter()
        with started(agent, env, cwd) as peer:
            peer.open_session()
            return time.perf_counter() - start

    return trial


def _list_all(peer: Peer) -> float:
    start = time.perf_counter()
    page = peer.call("session/list")[-1]["result"]
    count = len(page["sessions"])
    while page.get("nextCursor"):
        page = peer.call("session/list", cursor=page["nextCursor"])[-1]["result"]
        count += len(page["sessions"])
    assert count >= SESSIONS
    return time.perf_counter() - start


def _write_sessions(agent_dir: Path, cwd: Path) -> Path:
    """50 kB each and unnamed, the worst case: the search for a name reads to the end."""
    settings = {name: (cwd / "agent" / name).read_text() for name in ("models.json", "settings.json")}
    folder = agent_dir / "sessions" / "--project--"
    folder.mkdir(parents=True)
    for name, text in settings.items():
        (agent_dir / name).write_text(text)
    stamp = {"timestamp": "2026-01-01T00:00:00.000Z"}
    for number in range(SESSIONS):
        records: list[Json] = [{"type": "session", "version": 3, "id": f"s{number}", **stamp, "cwd": str(cwd)}]
        for index in range(50):
            content = [
                {"type": "text", "text": f"Step {index} of {number}. " + "Some words on the work in hand. " * 26}
            ]
            message = {"role": "assistant" if index % 2 else "user", "content": content}
            links = {"id": f"e{index}", "parentId": f"e{index - 1}" if index else None}
            records.append({"type": "message", **links, **stamp, "message": message})
        lines = (json.dumps(record, separators=(",", ":")) + "\n" for record in records)
        (folder / f"s{number}.jsonl").write_text("".join(lines))
    return agent_dir
