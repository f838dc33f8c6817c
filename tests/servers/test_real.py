"""One command takes each real server to a real pi that has its models."""

import os
import subprocess

import pytest

from reconciler.pi import locate
from tests.servers import real

KEY = "sk-Zq81vTn4Lw0pXb7Rk2Yd"
pytestmark = pytest.mark.usefixtures("new_pi")


def pi(*arguments):
    command = locate.describe(os.environ["RECONCILE_PI"]).command  # The launcher has an agent directory of its own.
    finished = subprocess.run([*command, *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
    assert finished.returncode == 0, finished.stderr
    return (finished.stdout + finished.stderr).decode(errors="replace")


def contexts_in_pi(provider):
    lines = (line.split() for line in pi("--list-models").splitlines())
    return {words[1]: words[2] for words in lines if words[:1] == [provider]}


def add(machine, *arguments):
    machine.declare()
    result = machine.run("add", "--json", "--provider", *arguments)
    assert result.code == 0, result.text
    assert KEY not in result.text + (machine.folder / "pi.yaml").read_text()
    return result


def test_ollama(machine, rows):
    ollama = real.Ollama(machine.home)
    with ollama.serving() as url:
        ollama.create("plain")
        ollama.create("roomy", "PARAMETER num_ctx 32000", "PARAMETER num_predict 8")
        ollama.create("toolless", "PARAMETER num_ctx 16000", tools=False)
        assert add(machine, "ollama", url).codes("warnings") == ["small-context", "no-tools"]
        assert contexts_in_pi("ollama") == {"plain:latest": "4.1K", "roomy:latest": "32K", "toolless:latest": "16K"}
        answer = pi("--model", "ollama/roomy:latest", "--mode", "json", "--no-session", "Hello")
        assert '"output":8' in answer and '"stopReason":"error"' not in answer

        machine.edit(defaultProvider="ollama", defaultModel="roomy:latest")
        ollama.create("later")
        ollama.run("rm", "roomy", "toolless")
        assert "default-gone" in machine.apply().codes("warnings")
        assert list(rows("ollama")) == ["plain:latest", "roomy:latest", "later:latest"]
    with ollama.serving(OLLAMA_CONTEXT_LENGTH="20000"):
        assert machine.run("update").code == 0
        assert rows("ollama")["plain:latest"] == rows("ollama")["later:latest"] == {"contextWindow": 20000}


def test_llama_cpp(machine, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    two_slots = ["--model", real.tiny_model(), "--alias", "tiny", "--ctx-size", "32768", "--parallel", "2"]
    with real.llama_cpp(machine.home, *two_slots, "--api-key", KEY) as url:
        add(machine, "llama", url, "--key", "$KEY")
        assert contexts_in_pi("llama") == {"tiny": "16.4K"}
    with real.llama_cpp(machine.home, "--models-dir", real.tiny_model().parent) as url:
        assert "pi-discovers" in add(machine, "router", url).codes("warnings")


@pytest.mark.long
@pytest.mark.starts_first
def test_litellm(machine, rows, monkeypatch, llm):
    def model(name, upstream, **info):
        parameters = {"model": f"openai/{upstream}", "api_base": llm.base_url, "api_key": "none"}
        return {"model_name": name, "litellm_params": parameters, "model_info": info}

    monkeypatch.setenv("KEY", KEY)
    prices = {"input_cost_per_token": 3e-6, "output_cost_per_token": 1.5e-5}
    big = model("big", "own", max_input_tokens=50000, max_output_tokens=4000, supports_vision=True, **prices)
    with real.litellm(machine.home, KEY, [big, model("embed", "text-embedding-3-small")]) as url:
        assert add(machine, "team", url, "--key", "$KEY").codes("warnings") == []
    assert contexts_in_pi("team") == {"big": "50K"}
    assert rows("team")["big"] == {
        "contextWindow": 50000,
        "maxTokens": 4000,
        "input": ["text", "image"],
        "cost": {"input": 3, "output": 15, "cacheRead": 0, "cacheWrite": 0},
    }
