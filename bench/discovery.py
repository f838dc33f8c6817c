"""An Ollama with 500 models, each of whose answers takes 50 ms."""

import json
import os
import tempfile
import time
from pathlib import Path
from urllib.request import urlopen

from bench.job import write
from bench.timing import RECONCILE, Row, medians, process
from tests.support.model_server import ModelServer

MODELS = {f"model-{number}:latest": None for number in range(500)}


def run(scratch: Path) -> list[Row]:
    with ModelServer(delay=0.05) as server:
        server.as_ollama(MODELS)
        provider = {"api": "openai-chat", "baseUrl": f"{server.url}/v1", "apiKey": "ollama"}
        typed_out = [{"id": model, "contextWindow": 4096} for model in MODELS]
        for name, more in (("discovered", {"discover": True}), ("typed", {"models": typed_out})):
            write(scratch / f"{name}.yaml", json.dumps({"apiVersion": 1, "providers": {"ollama": provider | more}}))

        def new_machine() -> dict[str, str]:
            return {"HOME": tempfile.mkdtemp(dir=scratch), "PATH": os.defpath}

        def apply(profile: str, env: dict[str, str]) -> float:
            return process([RECONCILE, "-f", str(scratch / f"{profile}.yaml")], env)()

        def one_by_one() -> float:
            start = time.perf_counter()
            for row in json.load(urlopen(f"{server.url}/api/tags"))["models"]:
                urlopen(f"{server.url}/api/show", json.dumps({"model": row["name"]}).encode()).read()
            return time.perf_counter() - start

        def requests_of(work) -> int:
            server.requests.clear()
            work()
            return len(server.requests)

        first = medians(lambda: apply("discovered", new_machine()), rounds=3)[0]
        discovered, typed = new_machine(), new_machine()
        apply("discovered", discovered)
        apply("typed", typed)
        written = json.loads(Path(discovered["HOME"], ".pi/agent/models.json").read_bytes())
        assert len(written["providers"]["ollama"]["models"]) == len(MODELS)
        again = requests_of(lambda: apply("discovered", discovered))
        time.sleep(0.2)  # `status` saves no answer about files that were written a moment ago.
        statuses = [process([RECONCILE, "status"], env) for env in (discovered, typed)]
        assert requests_of(statuses[0]) == 0
        return [
            Row("first apply, 500 discovered models", "asking one by one", first, one_by_one(), 0.2),
            Row("the same list again", "the limit", again, 1, 1, "requests"),
            Row("status, 500 discovered models", "the same typed out", *medians(*statuses, rounds=21), 1.1),
        ]
