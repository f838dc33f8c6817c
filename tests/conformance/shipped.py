"""What a release ships that cases are made from: its schemas, and the examples in its docs."""

import json
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from reconciler.pi.release import Release

_WRONG = [None, "", 1, True, [], {}, "other", -1]


class Shipped:
    def __init__(self, pi):
        self.root, self.schema = Path(pi.root), Release(pi.version, pi.root).schema

    @cached_property
    def examples(self):
        """Each JSON object in the docs, by its page and line."""
        found = {}
        for page in sorted(self.root.glob("docs/*.md")):
            text = page.read_text()
            for block in re.finditer(r"(?ms)^```json\n(\{.*?)^```", text):
                line = text.count("\n", 0, block.start()) + 1
                with suppress(ValueError):  # It leaves something out, or is several lines of a stream.
                    found[f"{page.name}:{line}"] = json.loads(block[1])
        return found

    @cached_property
    def apis(self):
        """Those that have an implementation. The product reads their names from another file."""
        return sorted(
            path.name.partition(".")[0] for path in self.root.glob("node_modules/@*/pi-ai/dist/api/*.lazy.js")
        )


class Sampler:
    """Makes values that fit a schema, and now and then one that does not."""

    def __init__(self, random, schema, texts=None, wrong=0.03):
        """`texts` has the choices for the fields of some names. Those of `*` are for the keys of maps."""
        self.random, self.schema, self.texts, self.wrong = random, schema, texts or {}, wrong

    def at(self, *path):
        schema = self.schema
        for key in path:
            schema = next(iter(schema["patternProperties"].values())) if key == "*" else schema["properties"][key]
        return self._value(schema, path[-1])

    def _value(self, schema, name):
        pick = self.random.choice
        if self.random.random() < self.wrong:
            return pick(_WRONG)
        if "$ref" in schema:
            return self._value(self.schema["$defs"][schema["$ref"].rpartition("/")[2]], name)
        if forms := schema.get("anyOf") or schema.get("oneOf"):
            return self._value(pick(forms), name)
        if "const" in schema or "enum" in schema:
            return pick(schema.get("enum") or [schema["const"]])
        kind = schema.get("type")
        if kind == "object":
            return self._object(schema)
        if kind == "array":
            return [self._value(schema.get("items", {}), name) for _ in range(self.random.randint(0, 3))]
        if kind in ("number", "integer"):
            return pick([1, 8000, 8000, 8000, 0, 1.5])
        return pick([True, False] if kind == "boolean" else self.texts.get(name, ["text"]))

    def _object(self, schema):
        fields, chance = schema.get("properties", {}), self.random.random
        # The fields that have texts to choose from are those that decide most.
        keys = [key for key in fields if chance() < (0.6 if key in self.texts else min(0.5, 2 / len(fields)))]
        found = {key: self._value(fields[key], key) for key in (*schema.get("required", ()), *keys)}
        for each in schema.get("patternProperties", {}).values():
            if chance() < 0.7:
                found[self.random.choice(self.texts.get("*", ["key"]))] = self._value(each, "")
        return found
