"""A real, pinned Claude Code with our plugin, whose model is a script on loopback.

The scripted Claude does just what a command's text says, so tests with it show the wiring, not a model's judgement.
"""

import contextlib
import json
import os
import re
import subprocess
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import tools


def use_tool(name, **arguments):
    """The line of a prompt that makes the scripted Claude call a tool."""
    return f"CALL {name} {json.dumps(arguments)}"


class Run:
    """What one `claude -p` printed."""

    def __init__(self, finished):
        assert finished.returncode == 0, finished.stdout[-2000:] + finished.stderr
        events = [json.loads(line) for line in finished.stdout.splitlines() if line.startswith("{")]
        results = [event for event in events if event["type"] == "result"]
        self.text = "\n".join(str(event.get("result")) for event in results)
        self.session = results[0]["session_id"]
        self.denials = [denial for event in results for denial in event["permission_denials"]]


class ClaudeCode:
    """Works in the current folder and the test's home. Use it with `with`."""

    def __init__(self, plugin=True):
        self.model = ScriptedClaude()
        url = f"http://127.0.0.1:{self.model.server_port}"
        kept = ("HOME", "PATH", "RECONCILE_PI", "PI_OFFLINE", "NODE_", "GIT_AUTHOR", "GIT_COMMITTER")
        self.env = {
            **{name: value for name, value in os.environ.items() if name.startswith(kept)},
            "CLAUDE_CODE_TMPDIR": os.environ["HOME"],
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "ANTHROPIC_API_KEY": "sk-ant-dummy-key-for-a-scripted-server",
            "ANTHROPIC_BASE_URL": url,
            # Any other request goes to the scripted server too, which refuses to act as a proxy.
            "HTTPS_PROXY": url,
            "NO_PROXY": "127.0.0.1",
        }
        self._command = [tools.npm_tool(tools.CLAUDE_CODE) / "claude", "-p", "--verbose"]
        self._command += ["--plugin-dir", tools.ROOT / "plugin"] if plugin else []
        self._command += ["--output-format", "stream-json", "--permission-mode", "default"]

    def __enter__(self):
        threading.Thread(target=self.model.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.model.agent_may_go.set()
        self.model.shutdown()
        self.model.server_close()

    def __call__(self, prompt, *options):
        command = [*self._command, *options]
        return Run(subprocess.run(command, env=self.env, input=prompt, capture_output=True, text=True, timeout=300))

    @contextlib.contextmanager
    def conversation(self, *options):
        """One process that takes several messages. Gives a function that sends one, and the events."""
        command = [*self._command, "--input-format", "stream-json", *options]
        with subprocess.Popen(
            command, env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as claude:

            def send(text):
                message = {"type": "user", "message": {"role": "user", "content": text}}
                print(json.dumps(message), file=claude.stdin, flush=True)

            try:
                yield send, map(json.loads, claude.stdout)
                claude.communicate(timeout=300)
            finally:
                claude.kill()


class ScriptedClaude(ThreadingHTTPServer):
    """Anthropic's Messages API, as far as Claude Code needs it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests = []
        self.script = []  # Tool calls to make before all else, each as a name and its arguments.
        self.bash_timeout = 600_000
        self.agent_may_go = threading.Event()  # clear it to hold back the replies of the pi-rescue agent
        self.agent_may_go.set()

    def reply_to(self, request):
        if not request.get("tools"):
            return _say("A summary or a title.")
        if self.script:
            name, arguments = self.script.pop(0)
            return _call(name, **arguments)
        if "You pass one task to pi" in json.dumps(request.get("system")):
            self.agent_may_go.wait(120)
        messages = request["messages"]
        last_reply = max(
            (index for index, message in enumerate(messages) if message["role"] == "assistant"), default=-1
        )
        contents = [message["content"] for message in messages[last_reply + 1 :]]
        blocks = [block for content in contents if isinstance(content, list) for block in content]
        if results := [block for block in blocks if block["type"] == "tool_result"]:
            return _say(f"RESULT: {_text_of(results)}")
        return self._reply_to_text("\n".join(map(_text_of, contents)))

    def _reply_to_text(self, text):
        if "create a detailed summary of the conversation" in text:
            return _say("<summary>We looked at the code.</summary>")
        for marker, label in (("<task-notification>", "NOTIFIED"), ("Stop hook feedback", "SENT BACK")):
            if marker in text:
                return _say(f"{label}: {text[text.index(marker) :]}")
        if found := re.findall(r"(?m)^CALL (\w+) (\{.*\})$", text):
            return _call(found[-1][0], **json.loads(found[-1][1]))
        if found := re.findall(r"reconcile delegate typed [\w-]+ \S+", text):
            if "`pi:pi-rescue` agent" in text:
                return _call("Agent", subagent_type="pi:pi-rescue", description="Ask pi", prompt=f"Run {found[-1]}")
            return _call("Bash", command=found[-1], timeout=self.bash_timeout)
        return _say("Done.")


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if not self.path.partition("?")[0].endswith("/v1/messages"):
            self.send_error(404)
            return
        self.server.requests.append(request)
        block = self.server.reply_to(request)
        reason = "tool_use" if block["type"] == "tool_use" else "end_turn"
        usage = {"input_tokens": 10, "output_tokens": 5}
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "usage": usage}
        message["model"] = request["model"]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        if not request.get("stream"):
            self.wfile.write(json.dumps({**message, "content": [block], "stop_reason": reason}).encode())
            return
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        self._send("message_start", message={**message, "content": [], "stop_reason": None})
        self._send("content_block_start", index=0, content_block=block | empty)
        self._send("content_block_delta", index=0, delta=delta)
        self._send("content_block_stop", index=0)
        self._send("message_delta", delta={"stop_reason": reason, "stop_sequence": None}, usage=usage)
        self._send("message_stop")

    def _send(self, kind, **fields):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())


def _say(text):
    return {"type": "text", "text": text}


def _call(name, **arguments):
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex[:20]}", "name": name, "input": arguments}


def _text_of(content):
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text") or _text_of(block.get("content") or "") for block in content)
