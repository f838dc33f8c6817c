"""Real Ollama, llama.cpp and LiteLLM, each on a free port of loopback."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import URLError
from urllib.request import urlopen

from filelock import FileLock

from tests.support import tools

TRAINED_CONTEXT = 40960
# Ollama takes a model to call tools if its template names them.
_TEMPLATE = 'TEMPLATE "{{ if .Tools }}tools{{ end }}{{ range .Messages }}{{ .Content }}{{ end }}"'


def tiny_model():
    python, path = tools.python_tool("gguf") / "python", tools.CACHE / "models" / "tiny.gguf"
    path.parent.mkdir(exist_ok=True)
    with FileLock(tools.CACHE / "models.lock"):
        if not path.exists():
            script = Path(__file__).with_name("tiny_model.py")
            subprocess.run([python, script, f"{path}.new", str(TRAINED_CONTEXT)], check=True)
            os.rename(f"{path}.new", path)
    return path


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _running(command, port, health, home, **variables):
    """Yields the URL. The server's proxy is a socket that never answers, and the test fails if it is called."""
    url, log = f"http://127.0.0.1:{port}", home / f"server-{port}.log"
    with socket.create_server(("127.0.0.1", 0)) as trap, log.open("w") as output:
        proxy = f"http://127.0.0.1:{trap.getsockname()[1]}"
        env = os.environ | {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1,localhost"} | variables
        process = subprocess.Popen(command, env=env, cwd=home, stdout=output, stderr=output, start_new_session=True)
        try:
            while not _answers(url + health):
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            yield url
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        trap.setblocking(False)
        with suppress(BlockingIOError), trap.accept()[0] as call:
            raise AssertionError(f"{command[0]} tried to leave loopback: {call.recv(200)}")


def _answers(url):
    with suppress(URLError, OSError), urlopen(url, timeout=5):
        return True
    return False


class Ollama:
    def __init__(self, home):
        self.home, self.port = home, _free_port()
        self.program = tools.conda_tool("ollama", "cpu*") / "ollama"
        self.variables = {"OLLAMA_HOST": f"127.0.0.1:{self.port}", "OLLAMA_NO_CLOUD": "1"}

    def serving(self, **variables):
        return _running([self.program, "serve"], self.port, "/api/version", self.home, **self.variables, **variables)

    def run(self, *arguments):
        subprocess.run([self.program, *arguments], env=os.environ | self.variables, check=True, capture_output=True)

    def create(self, name, *lines, tools=True):
        file = self.home / "Modelfile"
        file.write_text("\n".join([f"FROM {tiny_model()}", *([_TEMPLATE] if tools else []), *lines, ""]))
        self.run("create", name, "-f", file)


def llama_cpp(home, *arguments):
    port, program = _free_port(), tools.conda_tool("llama.cpp", "cpu*") / "llama-server"
    command = [program, "--offline", "--host", "127.0.0.1", "--port", str(port), "--threads", "1", *arguments]
    return _running(command, port, "/health", home)


def litellm(home, key, models):
    port, config = _free_port(), home / "litellm.yaml"
    config.write_text(json.dumps({"model_list": models, "general_settings": {"master_key": key}}))
    program = tools.python_tool("litellm[proxy]") / "litellm"
    command = [program, "--config", config, "--host", "127.0.0.1", "--port", str(port)]
    return _running(command, port, "/health/liveliness", home, LITELLM_LOCAL_MODEL_COST_MAP="True")
