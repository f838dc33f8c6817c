"""settings.json: which keys does pi rename? And is each setting that its docs show one that we know?"""

import json

from reconciler.pi import files, schemas
from reconciler.pi.release import Release
from tests.conformance.outcome import Outcome, outcome
from tests.conformance.shipped import Sampler

SEEDS = 200


def generate(random, _folder, shipped):
    schema = shipped.schema("settings")
    old = [key for key, form in schema["properties"].items() if '"deprecated"' in json.dumps(form)]
    keys = random.sample(old, 2) + random.sample(list(schema["properties"]), 4)
    sampler = Sampler(random, schema, {"customDirectories": [f"folder-{each}" for each in range(9999)]}, wrong=0)
    return {"document": {key: sampler.at(key) for key in keys}}


def from_example(document, _folder, shipped):
    known = shipped.schema("settings")["properties"].keys() - {"$schema", "theme", *files.RESOURCE_ARRAYS}
    is_ours = document.keys() & known and not document.keys() & {"type", "name", "mcpServers"}
    return {"document": document, "is_example": True} if is_ours else None


def compare(case, verdict, pi):
    document, release, form = case["document"], Release(pi.version, pi.root), files.format_of(files.SETTINGS, "/")
    if case.get("is_example"):
        schema = release.schema("settings")
        if faults := [*schemas.faults(schema, document), *(document.keys() - schema["properties"].keys())]:
            return Outcome("example", f"we find fault with {document}: {faults}")
    ours, pis = release.migrated_settings(form.to_keyed((), document)), form.to_keyed((), verdict)
    # pi leaves an old key in the file where the new one is set too, but does not read it.
    unread = {path[0] for path, successor in release.old_settings.items() if successor and successor in document}
    pis = {key: value for key, value in pis.items() if key not in unread}
    return outcome("kept" if verdict == document else "renamed", document, ours, pis)
