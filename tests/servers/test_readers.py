"""Each kind of server, with replies written from its documentation."""

import pytest

from reconciler.servers.readers import ServerQuery, ask_all
from tests.support.model_server import Raw

IMAGES = {"input": ["text", "image"]}
ASSUMED = {"contextAssumed": True}


def ask(server, earlier=None, **options):
    (answer,) = ask_all([ServerQuery(f"{server.url}/v1", {}, earlier, **options)])
    return answer


def listed(*rows, **more):
    return {"object": "list", "data": list(rows), **more}


def studio(key, *contexts, **can):
    instances = [{"id": key, "config": {"context_length": context}} for context in contexts]
    return {"type": "llm", "key": key, "loaded_instances": instances, "max_context_length": 131072, "capabilities": can}


def routed(model, outputs=("text",), **fields):
    return {"id": model, "architecture": {"input_modalities": ["text", "image"], "output_modalities": outputs}} | fields


def deployed(name, **info):
    return {"model_name": name, "model_info": info}


def claude(model):
    can = {"image_input": {"supported": True}, "thinking": {"supported": True}}
    return {"id": model, "type": "model", "max_input_tokens": 200000, "max_tokens": 64000, "capabilities": can}


KINDS = {
    "LM Studio": (
        {
            "/api/v1/models": {
                "models": [
                    studio("loaded", 32768, 16384, vision=True, trained_for_tool_use=True, reasoning={"default": "on"}),
                    studio("idle", vision=False, trained_for_tool_use=False),
                    {"type": "embedding", "key": "embed", "max_context_length": 2048},
                ]
            },
            "*": {"error": "Unexpected endpoint or method."},
        },
        {
            "loaded": {"contextWindow": 16384, "reasoning": True, **IMAGES},
            "idle": {"contextWindow": 4096, "noTools": True, **ASSUMED},
        },
    ),
    "LM Studio 0.3": (
        {
            "/api/v0/models": listed(
                {
                    "id": "a",
                    "type": "vlm",
                    "state": "loaded",
                    "max_context_length": 32768,
                    "loaded_context_length": 9000,
                },
                {"id": "embed", "type": "embeddings", "state": "not-loaded"},
            )
        },
        {"a": {"contextWindow": 9000, **IMAGES}},
    ),
    "vLLM": (
        {"/v1/models": listed({"id": "org/a", "owned_by": "vllm", "max_model_len": 24000})},
        {"org/a": {"contextWindow": 24000}},
    ),
    "LiteLLM": (
        {
            "/model/info": listed(
                deployed("a", max_input_tokens=200000, supports_vision=True, supports_reasoning=True, mode="chat"),
                deployed("a", max_input_tokens=100000.0, supports_vision=False, supports_function_calling=None),
                deployed("openai/*"),
                deployed("speech", mode="audio_speech"),
            )
        },
        {"a": {"contextWindow": 100000, "reasoning": True}},
    ),
    "an OpenAI-compatible server with OpenRouter's fields and pages": (
        {
            "/v1/models": listed(
                routed(
                    "org/a",
                    context_length=200000,
                    top_provider={"context_length": 128000, "max_completion_tokens": 8000},
                    pricing={"prompt": "0.000003", "completion": "0.000015", "input_cache_read": "0.0000003"},
                    supported_parameters=["tools", "reasoning"],
                ),
                links={"next": "/v1/models?offset=1"},
            ),
            "/v1/models?offset=1": listed(
                routed("auto", pricing={"prompt": "-1", "completion": "-1"}, supported_parameters=["seed"]),
                routed("painter", ["image"]),
                links={"next": None},
            ),
        },
        {
            "org/a": {"contextWindow": 128000, "maxTokens": 8000, "reasoning": True, **IMAGES}
            | {"cost": {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 0}},
            "auto": {"noTools": True, **IMAGES},
        },
    ),
    "an OpenAI-compatible server whose names tell nothing": (
        {
            "/v1/models": listed({"id": "vision-128k"}, has_more=True),
            "/v1/models?after=vision-128k": listed({"id": "text-embedding"}, has_more=False),
        },
        {"vision-128k": {}, "text-embedding": {}},
    ),
    "an Anthropic-compatible server": (
        {
            "/v1/models": {"data": [claude("a")], "has_more": True, "last_id": "a"},
            "/v1/models?after_id=a": {"data": [claude("b")], "has_more": False},
        },
        {key: {"contextWindow": 200000, "maxTokens": 64000, "reasoning": True, **IMAGES} for key in "ab"},
    ),
    "an OpenAI-compatible server that sends more than facts": (
        {
            "/v1/models": listed(
                {"id": "a", "baseUrl": "http://x", "headers": {"k": "!id"}, "apiKey": "!id", "context_length": "!id"},
                {"id": "b", "context_length": True, "max_tokens": -1, "pricing": {"prompt": "NaN"}, "architecture": 1},
                {"id": "c\x1b[2J"},
                {"id": ""},
            )
        },
        {"a": {}, "b": {}},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_gets_what_its_server_reports(server, kind):
    server.replies, models = KINDS[kind]
    answer = ask(server)
    assert kind.startswith(answer.kind)
    assert answer.models == models


def test_lm_studio_unloading_a_model_changes_nothing(server):
    server.replies = {"/api/v1/models": {"models": [studio("a", 50000)]}}
    first = ask(server)
    server.replies = {"/api/v1/models": {"models": [studio("a")]}}
    assert ask(server, first).models == {"a": {"contextWindow": 50000}}


@pytest.mark.parametrize(
    ("loaded", "expected"),
    [
        ({}, {"contextWindow": 4096, **ASSUMED}),
        ({"other": 20000}, {"contextWindow": 20000}),
        ({"own": 9000}, {"contextWindow": 4096, **ASSUMED}),
        ({"other": 40960}, {"contextWindow": 40960}),
    ],
)
def test_ollama_serves_num_ctx_or_what_a_loaded_model_got(server, loaded, expected):
    server.as_ollama({"plain": None, "other": None, "own": 9000, "greedy": 100000})
    server.replies["/api/ps"] = {"models": [{"name": name, "context_length": size} for name, size in loaded.items()]}
    models = ask(server).models
    assert models["plain"] == expected
    assert (models["own"], models["greedy"]) == ({"contextWindow": 9000}, {"contextWindow": 40960})
    assert "/api/generate" not in dict(server.requests)


def test_ollama_is_asked_only_about_what_has_changed(server):
    server.as_ollama({"a": 9000, "b": 9000, "plain": None})
    first = ask(server)
    server.requests.clear()
    assert ask(server, first) == first
    assert [path for path, _ in server.requests] == ["/api/tags"]
    server.as_ollama({"a": 9000, "b": 12000, "plain": None})
    assert ask(server, first).models["b"] == {"contextWindow": 12000}
    assert [path for path, _ in server.requests].count("/api/show") == 1


def test_ollama_capabilities_and_a_model_that_it_cannot_describe(server):
    server.as_ollama(dict.fromkeys(["seer", "embed", "broken"]))
    shown = {
        "seer": {"capabilities": ["completion", "vision", "thinking"], "parameters": "num_ctx 9000\nnum_predict 500"},
        "embed": {"capabilities": ["embedding"]},
        "broken": Raw(500),
    }
    server.replies["/api/show"] = lambda body: shown[body["model"]]
    assert ask(server).models == {
        "seer": {"contextWindow": 9000, "maxTokens": 500, "reasoning": True, "noTools": True, **IMAGES},
        "broken": {"unread": True},
    }


def test_another_kind_of_server_may_take_the_address(server):
    server.as_ollama({"a": 9000})
    first = ask(server)
    server.as_gateway("b")
    assert list(ask(server, first).models) == ["b"]
