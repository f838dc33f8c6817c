"""A provider in models.json: does pi load it, drop it or ignore the whole file? And does it read its stored catalog?"""

import json
from pathlib import Path

from reconciler.pi import schemas
from reconciler.pi.catalog import Catalog
from tests.conformance.outcome import Outcome, outcome

SEEDS = 120

_RATES = {"input": 1, "output": 2, "cacheRead": 0, "cacheWrite": 0.5}
_COMPAT = [{}, {"supportsStore": False}, {"supportsStore": "no"}, {"maxTokensField": "max"}, {"thinkingFormat": "zai"}]
_COMPAT += [
    {"supportsLongCacheRetention": 1},
    {"thinkingFormat": "x"},
    {"unknown": 1},
    {"openRouterRouting": {"only": 1}},
]
_SHARED = {"name": ["Name"], "headers": [{"X": "y"}, {"X": 1}, {"X": None}], "compat": _COMPAT, "unknown": [1]}
_ENDPOINT = {"api": ["openai-completions", "misspelt"], "baseUrl": ["http://127.0.0.1:9/v1", "no url"]}
_MODEL = _SHARED | {
    "reasoning": [True, "true"],
    "input": [["text", "image"], ["audio"]],
    "contextWindow": [8000, 0, -1, 1.5, "8k"],
    "maxTokens": [100, 0],
    "cost": [_RATES, {"input": 1}, _RATES | {"input": "1"}, _RATES | {"input": -1}, _RATES | {"tiers": [_RATES]}],
    "thinkingLevelMap": [{"high": "max", "off": None}, {"high": 1}, {"extreme": 1}],
    "samplingParams": [{"top_p": 1}],
    "samplingParamsByThinkingLevel": [{"high": {"top_p": 1}}, {"high": 1}],
    "inputLimits": [{"images": {"resize": {"maxWidth": 100}}}, {"images": 1}],
    "promptCache": [{"short": 300}],
}
_PROVIDER = _SHARED | {"apiKey": ["key", "$UNSET"], "authHeader": [True, False], "oauth": ["radius", "other"]}
_WRONG = [None, "", 1, True, [], {}]


def _fields(random, choices, most):
    keys = random.sample(list(choices), random.randint(0, most))
    return {key: random.choice(_WRONG if random.random() < 0.1 else choices[key]) for key in keys}


def generate(random, folder):
    name = random.choice(["mine", "mine", "groq", "anthropic"])
    provider = _fields(random, _PROVIDER, 2) | _fields(random, _ENDPOINT, 2)
    if random.random() < 0.6:
        ids = random.sample(["one", "two", "a/b:c"], random.randint(0, 2))
        provider["models"] = [{"id": each} | _fields(random, _MODEL, 2) | _fields(random, _ENDPOINT, 2) for each in ids]
    if random.random() < 0.3:
        provider["modelOverrides"] = random.choice([{}, {"one": _fields(random, _MODEL, 2)}])
    (folder / "models.json").write_text(json.dumps({"providers": {name: provider}}))
    row = {
        "id": "downloaded",
        "name": "New",
        "provider": name,
        "api": "openai-completions",
        "baseUrl": "http://127.0.0.1:9",
    }
    stored = {"models": [row | {"input": ["text"], "cost": _RATES}], "lastModified": random.choice([1, 9e12])}
    (folder / "models-store.json").write_text(json.dumps({name: stored}))
    return {"folder": str(folder), "provider": name}


def _fate(document, name, version, root):
    if any(schemas.faults(schemas.schema_for("models", version, root), document)):
        return "file ignored"
    return "provider dropped" if Catalog(version, root).why_dropped(name, document["providers"][name]) else "loaded"


def compare(case, verdict, pi):
    document, name = json.loads(Path(case["folder"], "models.json").read_text()), case["provider"]
    error = verdict.pop("error")
    # With no pi installed we go by our own account of its schema, which may miss a fault but must invent none.
    if verdict["fate"] == "loaded" and _fate(document, name, pi.version, None) != "loaded":
        return Outcome("loaded", f"with no pi installed we refuse {document}")
    has_downloaded = "downloaded" in Catalog(pi.version, pi.root).downloaded_models_of(name, case["folder"])
    if "oauth" in document["providers"][name]:  # such a gateway may have any model, so we never warn of one
        has_downloaded = verdict["has_downloaded"]
    ours = {"fate": _fate(document, name, pi.version, pi.root), "has_downloaded": has_downloaded}
    return outcome(verdict["fate"], (document, error.partition("\n\nFile")[0]), ours, verdict)
