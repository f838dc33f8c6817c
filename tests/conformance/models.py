"""A provider in models.json: does pi load it, drop it or ignore the whole file? Which models does it then have?"""

import json
from pathlib import Path

from reconciler.disk import REAL
from reconciler.documents.formats import is_shadowed
from reconciler.pi import catalog, files
from reconciler.pi.release import Release
from tests.conformance.outcome import Outcome, outcome
from tests.conformance.shipped import Sampler

SEEDS = 200
_URL = "http://127.0.0.1:9/v1"


def generate(random, folder, shipped):
    name = random.choice(["mine", "mine", "mine", "groq", "typesafe"])
    ids = ["one", "one", "a/b:c", "one#image", "jev-latest"]
    texts = {"id": ids, "*": ids, "baseUrl": [_URL], "models": [], "name": [f"Name {each}" for each in range(99)]}
    texts["api"] = ["openai-completions", "misspelt", "misspelt", "misspelt", *random.sample(shipped.apis, 2)]
    provider = Sampler(random, shipped.schema("models"), texts, wrong=0.01).at("providers", "*")
    if isinstance(provider, dict) and random.random() < 0.25:  # Is one field reason enough for a provider?
        provider = dict(random.sample(list(provider.items()), min(1, len(provider))))
    row = {"id": "downloaded", "name": "New", "provider": name, "api": "openai-completions", "baseUrl": _URL}
    row |= {"input": ["text"], "cost": {"input": 1, "output": 2, "cacheRead": 0, "cacheWrite": 0}}
    stored = {"models": [row], "lastModified": random.choice([1, 9e12])}
    (folder / "models-store.json").write_text(json.dumps({name: stored} if name == "groq" else {}))
    return _case(folder, name, provider)


def from_example(document, folder, _shipped):
    return _case(folder, *next(iter(document["providers"].items()))) if document.get("providers") else None


def _case(folder, name, provider):
    (folder / "models.json").write_text(json.dumps({"providers": {name: provider}}))
    return {"folder": str(folder), "provider": name}


def _fate(release, document, name):
    if catalog.faults(release, document):
        return "file ignored"
    return "provider dropped" if catalog.why_dropped(release, name, document["providers"][name]) else "loaded"


def _models(release, folder, name):
    """Each model's type and id, with the name that the row or override which we would edit gives it."""
    provider, found = files.read_document(folder, files.MODELS).keyed["providers"][name], {}
    for kind in release.row_fields:
        ids = catalog.built_in(release, name, kind) or set()
        found |= {(kind, each): None for each in ids | catalog.downloaded(release, REAL, folder, name, kind)}
    for key, row in provider.get("models", {}).items():
        if not is_shadowed(key):
            whole = files.row_identity(key) | row
            found[catalog.type_of(release, whole), whole["id"]] = row.get("name", whole["id"])
    for kind, model in found:
        found[kind, model] = provider.get(files.overrides_key(kind), {}).get(model, {}).get("name", found[kind, model])
    return found


def compare(case, verdict, pi):
    document, name = json.loads(Path(case["folder"], "models.json").read_text()), case["provider"]
    release, fate = Release(pi.version, pi.root), verdict["fate"]
    # With no pi installed we go by our record of it, which may miss a fault but must invent none.
    if fate == "loaded" and _fate(Release(pi.version), document, name) != "loaded":
        return Outcome(fate, f"with no pi installed we refuse {document}")
    ours, pis = [_fate(release, document, name)], [fate]
    if ours == pis == ["loaded"] and "oauth" not in document["providers"][name]:  # such a gateway may have any model
        expected = _models(release, case["folder"], name)
        real = {(kind, model): title for kind, model, title in verdict["models"] if kind in release.row_fields}
        real = {key: None if expected.get(key, "") is None else title for key, title in real.items()}
        ours, pis = set(expected.items()) - set(real.items()), set(real.items()) - set(expected.items())
    return outcome(fate, (document, verdict["error"].partition("\n\nFile")[0]), ours, pis)
