"""What pi accepts in its files: the schemas that it ships, or our own account of them where none is installed."""

import json
import os
from collections.abc import Iterator

from reconciler.disk import REAL
from reconciler.documents.values import Json
from reconciler.pi import facts

Schema = dict[str, Json]
Fault = tuple[list[str | int], str]

_TEXT: Schema = {"type": "string"}
_NAME: Schema = {"type": "string", "minLength": 1}
_FLAG: Schema = {"type": "boolean"}
_NUMBER: Schema = {"type": "number"}
_COUNT: Schema = {"type": "integer", "minimum": 0}
_POSITIVE: Schema = {"type": "number", "exclusiveMinimum": 0}
_RATES = ("input", "output", "cacheRead", "cacheWrite")


def _object(*required: str, **properties: Json) -> Schema:
    return {"type": "object", "properties": properties, "required": list(required)}


def _map(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _one_of(words: str) -> Schema:
    return {"enum": words.split()}


def _each(names: str, schema: Json) -> Schema:
    return dict.fromkeys(names.split(), schema)


def _models(version: str) -> Schema:
    strict = facts.has(version, "strict-model-schema")
    rates = dict.fromkeys(_RATES, _NUMBER)
    cost = rates | {"tiers": _list(_object("inputTokensAbove", *_RATES, inputTokensAbove=_NUMBER, **rates))}
    # Before the strict schema, `compat` had only to fit the form of one api, and only this field is in all of them.
    compat = _object(supportsLongCacheRetention=_FLAG)
    if strict:
        formats = "openai openrouter deepseek ant-ling together baseten zai qwen chat-template qwen-chat-template"
        compat = _object(
            maxTokensField=_one_of("max_completion_tokens max_tokens"),
            thinkingFormat=_one_of(f"{formats} string-thinking"),
            cacheControlFormat=_one_of("anthropic"),
            **_each("supportsStore supportsDeveloperRole supportsReasoningEffort supportsUsageInStreaming", _FLAG),
            **_each("supportsFinishReason supportsStrictMode supportsTemperature supportsLongCacheRetention", _FLAG),
            **_each("requiresToolResultName requiresAssistantAfterToolResult requiresThinkingAsText", _FLAG),
            **_each("chatTemplateKwargs chatTemplateArgs openRouterRouting vercelGatewayRouting", _object()),
        )
    shared = {"name": _NAME, "headers": _map(_TEXT), "compat": compat}
    endpoint = _each("api baseUrl", _NAME)
    by_level = _object(**_each(" ".join(facts.THINKING_LEVELS), _object()))
    model = shared | {
        "reasoning": _FLAG,
        "thinkingLevelMap": _object(**dict.fromkeys(facts.THINKING_LEVELS, {"type": ["string", "null"]})),  # noqa: RUF024
        "input": _list(_one_of("text image")),
        "samplingParams": _object(),
        **_each("contextWindow maxTokens", _POSITIVE if strict else _NUMBER),
        "promptCache": _object() if strict else {},
        "inputLimits": _object(images=_object()) if facts.has(version, "input-limits") else {},
        "samplingParamsByThinkingLevel": by_level if facts.has(version, "sampling-by-level") else {},
    }
    provider = _object(
        **shared,
        **endpoint,
        apiKey=_NAME,
        oauth=_one_of("radius"),
        authHeader=_FLAG,
        models=_list(_object("id", id=_NAME, **endpoint, **model, cost=_object(*_RATES, **cost))),
        modelOverrides=_map(_object(**model, cost=_object(**cost))),
    )
    return _object("providers", providers=_map(provider))


def _settings(version: str) -> Schema:
    level = {"enum": list(facts.THINKING_LEVELS)}
    timeout = {"anyOf": [{"type": "number", "minimum": 0}, {"const": "disabled"}]}
    budget = _each("reserveTokens keepRecentTokens", _COUNT)
    by_release = {
        "notices" if facts.has(version, "notices-setting") else "showCacheMissNotices": {},
        **({} if facts.has(version, "no-install-telemetry") else {"enableInstallTelemetry": _FLAG}),
    }
    later = "sessionShareDestination selfUpdateCommand codemode cacheWarming fullscreenWheelScrollLines"
    return _object(
        **by_release,
        **_each(later if version != facts.OLDEST else "", {}),
        **_each("$schema theme externalEditor shellPath shellCommandPrefix sessionDir httpProxy", _TEXT),
        **_each("hideThinkingBlock collapseChangelog enableAnalytics enableSkillCommands showHardwareCursor", _FLAG),
        **_each("skills prompts themes extensions npmCommand defaultTools", _list(_TEXT)),
        **_each("steeringMode followUpMode", _one_of("all one-at-a-time")),
        **_each("httpIdleTimeoutMs websocketConnectTimeoutMs", timeout),
        **_each("editorPaddingX outputPad autocompleteMaxVisible", _NUMBER),
        **_each("branchSummary retry terminal images thinkingBudgets markdown warnings", _object()),
        **_each("quietStartup fullscreenExitOutput fullscreenScrollbar fullscreenCopyOnSelect", {}),
        modelThinkingLevels=_map(level),
        transport=_one_of("auto sse websocket websocket-cached"),
        compaction=_object(enabled=_FLAG, modelOverrides=_map(_object(**budget)), **budget),
        defaultProjectTrust=_one_of("ask always never"),
        doubleEscapeAction=_one_of("fork tree none"),
        treeFilterMode=_one_of("default no-tools user-only labeled-only all"),
        tuiMode=_one_of("regular fullscreen"),
    )


_OURS = {"models": _models, "settings": _settings}


def schema_for(name: str, version: str, pi_root: str | None) -> Schema:
    """The schema of `models`, `settings`, `keybindings` or `theme`. Empty where nothing is known."""
    shipped = REAL.read(os.path.join(pi_root, "schemas", f"{name}.schema.json")) if pi_root else None
    if shipped:
        schema: Schema = json.loads(shipped)
        return schema
    return _OURS[name](version) if name in _OURS else {}


def provider_and_model_fields() -> tuple[list[str], list[str]]:
    provider = _models(facts.NEWEST_KNOWN)["properties"]["providers"]["additionalProperties"]["properties"]
    return list(provider), list(provider["models"]["items"]["properties"])


def faults(schema: Schema, value: Json) -> Iterator[Fault]:
    """Where `value` breaks the schema, and how. The messages hold no part of the value."""
    import jsonschema_rs

    validator = jsonschema_rs.validator_for(schema, mask="the value")
    for error in validator.iter_errors(json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))):
        message = error.message
        if error.schema_path[-1:] in (["anyOf"], ["oneOf"]):
            message = "the value is none of the forms that pi accepts"
        yield list(error.instance_path), message


def fault_text(fault: Fault) -> str:
    return f"{'/'.join(map(str, fault[0])) or 'the top level'}: {fault[1]}"
