"""Image and decision models, which may share an id with a chat model."""

import json

import pytest

from tests.support import tools

HOST = {"baseUrl": "http://127.0.0.1:9/v1", "api": "openai-completions", "apiKey": "none"}
JUDGE = {"id": "duo", "type": "classifier", "api": "openai-decisions", "contextWindow": 4096}
PAINTER = {"id": "duo", "type": "image", "api": "openrouter-images"}


def rows(machine):
    return machine.read("models.json")["providers"]["rack"]["models"]


def rack(*models, **fields):
    return {"rack": HOST | {"models": list(models)} | fields}


def test_each_type_of_an_id_is_a_row_of_its_own(machine):
    machine.put("models.json", {"providers": rack({"id": "duo"}, PAINTER)})
    result = machine.apply("--strict", providers={"rack": {"models": [JUDGE, {"id": "duo", "maxTokens": 99}]}})
    assert {"providers/rack/models/duo#classifier", "providers/rack/models/duo/maxTokens"} <= result.actions.keys()
    assert rows(machine) == [{"id": "duo", "maxTokens": 99}, PAINTER, JUDGE]
    machine.drop_all()
    assert rows(machine) == [{"id": "duo"}, PAINTER]


def test_init_keep_and_remove_tell_them_apart(machine):
    lookalike = {"id": "duo#image"}
    machine.put("models.json", {"providers": rack(JUDGE, {"id": "duo"}, lookalike)})
    assert machine.run("init").code == 0
    machine.apply()
    edited = [JUDGE | {"contextWindow": 8192}, {"id": "duo"}, lookalike, PAINTER]
    machine.put("models.json", {"providers": rack(*edited)})
    kept = machine.run("keep", "--new")
    assert kept.code == 0, kept.text
    assert machine.run("remove", "providers/rack/models/duo").code == 0
    (machine.agent / "models.json").unlink()
    machine.apply()
    assert rows(machine) == [edited[0], lookalike, PAINTER]


def test_a_ledger_that_named_a_typed_row_by_its_id_still_owns_that_row_alone(machine):
    machine.apply(providers=rack(JUDGE))
    path = machine.state / "ledger.json"
    stored = json.loads(path.read_text().replace("duo#classifier", "duo")) | {"format": 1}
    api = next(row for row in stored["entries"] if row[2][3:] == ["duo", "api"])
    stored["entries"].append(json.loads(json.dumps(api).replace('"api"', '"type"').replace(JUDGE["api"], "classifier")))
    path.write_text(json.dumps(stored))
    machine.put("models.json", {"providers": rack({"id": "duo"}, JUDGE)})
    assert machine.plan().actions == {}
    machine.drop_all()
    assert rows(machine) == [{"id": "duo"}]


def test_a_final_model_cannot_be_changed_through_an_override_of_its_type(machine):
    machine.declare(file="base.yaml", providers=rack(PAINTER), policy={"final": ["providers/rack/models/duo#image"]})
    overrides = {"imageModelOverrides": {"duo": {"name": "Mine"}}, "models": ["duo"]}
    machine.declare(extends="base.yaml", providers={"rack": overrides})
    assert [each["address"] for each in machine.plan().json["skipped"]] == [
        "providers/rack/imageModelOverrides/duo/name"
    ]


@pytest.mark.parametrize(
    ("providers", "code", "address", "words"),
    [
        (rack({"id": "p", "type": "image"}), "invalid-provider", "rack", "model p has no api"),
        (rack(PAINTER | {"api": "pi-decision"}), "invalid-provider", "rack", "for the type classifier"),
        (rack({"id": "c", "api": "pi-image"}), "invalid-provider", "rack", "for the type image"),
        (rack({"id": "c", "reasoning": "yes"}), "invalid-models", "rack/models/c/reasoning", "boolean"),
        (rack(PAINTER | {"output": 1}), "invalid-models", "rack/models/duo#image/output", "array"),
        (rack(PAINTER | {"type": "classifier"}), "invalid-models", "rack/models/duo#classifier", "contextWindow"),
        (rack({"id": "v", "type": "video"}), "invalid-models", "rack/models/v#video/type", "classifier"),
    ],
)
def test_what_pi_would_refuse_is_an_error_before_the_write(machine, providers, code, address, words):
    machine.declare(providers=providers)
    (error,) = machine.run("--json").json["errors"]
    assert (error["code"], error["address"], words in error["message"]) == (code, f"providers/{address}", True)
    assert not (machine.agent / "models.json").exists()


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"providers": rack(JUDGE), "models": {"default": "rack/duo"}}, "no chat model"),
        ({"providers": rack(JUDGE, modelOverrides={"duo": {"name": "x"}})}, "move it to classifierModelOverrides"),
        ({"providers": rack(PAINTER, imageModelOverrides={"duo": {"outptu": []}})}, "`output`"),
        ({"providers": rack(PAINTER), "pi": {"version": "1.9.1"}}, "takes this for a chat model"),
        ({"providers": rack("c", imageModelOverrides={"a": {"name": "x"}}), "pi": {"version": "1.6.0"}}, "newer pi"),
    ],
)
def test_what_pi_would_misread_is_named(machine, sections, words):
    machine.declare(**sections)
    result = machine.run("validate", "--strict")
    assert (result.code, words in result.text) == (2, True), result.text


def test_real_pi_takes_them_and_a_local_servers_default_is_unchecked(machine, new_pi, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(machine.home / "data"))
    tools.lend_releases(machine.home / "data/pi-reconciler")
    renamed = {"imageModelOverrides": {"google/gemini-2.5-flash-image": {"name": "Quick"}}}
    machine.apply("--strict", providers=rack("duo", JUDGE, PAINTER) | {"openrouter": renamed})
    assert machine.run("doctor").code == 0
    local = {"default": "llama.cpp/small", "enabled": ["llama.cpp/*"]}
    machine.declare(providers=rack("duo", JUDGE) | {"openrouter": renamed}, models=local)
    verdict = machine.run("verify", "--json")
    assert verdict.code == 0, verdict.text
    confirmed = [each["address"] for each in verdict.json["checks"] if each["status"] != "unchecked"]
    assert confirmed == ["providers/rack/models/duo"]
