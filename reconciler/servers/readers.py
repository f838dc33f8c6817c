"""Asking servers side by side, so that all have answered or failed within seconds, with one reader for each kind.

A reader takes what the server reports, and guesses nothing from a name.
"""

import multiprocessing
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from multiprocessing.pool import ThreadPool
from typing import NamedTuple
from urllib.parse import urlencode, urljoin

from reconciler.documents.values import Json, as_list, as_map
from reconciler.servers import listing
from reconciler.servers.connection import SECONDS, ServerConnection, ServerError, WrongAnswerError, too_slow
from reconciler.servers.listing import ASSUMED, NO_TOOLS, PRICES, UNREAD, Facts, Listing, Models, size


class ServerQuery(NamedTuple):
    base: str  # The address to which `/models` is added.
    headers: Mapping[str, str]
    earlier: Listing | None = None
    afresh: bool = False
    may_load: bool = False
    secrets: Sequence[str] = ()  # An id that holds one of these must not reach a lock file.


def ask_all(questions: Sequence[ServerQuery]) -> list[Listing | ServerError]:
    """A connection keeps its own time, but a name lookup or headers that trickle in can outlast it."""
    deadline = time.monotonic() + SECONDS + 1
    answers: list[Listing | ServerError] = []
    with ThreadPool(len(questions) or 1) as pool:  # Unlike an executor's, its threads do not hold up our exit.
        for pending in [pool.apply_async(_ask, (question,)) for question in questions]:
            try:
                answers.append(pending.get(max(0, deadline - time.monotonic())))
            except multiprocessing.TimeoutError:
                answers.append(too_slow())
            except ServerError as error:
                answers.append(error)
    return answers


def _ask(question: ServerQuery) -> Listing:
    with closing(ServerConnection(question.base, question.headers)) as server:
        earlier = question.earlier or Listing("", {})
        found = read(Asking(server, question.base, earlier, question.afresh, question.may_load))
    if any(secret in model for model in found.models for secret in question.secrets):
        raise ServerError("has put the key into its list of models")
    if all(UNREAD in facts for facts in found.models.values()):
        raise ServerError("does not describe its models" if found.models else "lists no model that can chat")
    return found


_MOST_MODELS = 5000
_AT_ONCE = 16
_LEAST_CONTEXT = 4096  # What Ollama and LM Studio serve on a small machine, unless they are told otherwise.
_AMPLE_CONTEXT = 32768


class Asking(NamedTuple):
    server: ServerConnection
    base: str  # The address to which `/models` and `/chat/completions` are added.
    earlier: Listing  # The last answer.
    afresh: bool  # Otherwise an unchanged list is taken to mean that nothing has changed.
    may_load: bool  # Whether Ollama may load a model, which alone makes it tell the context that it serves.

    def at_root(self, path: str, body: Json = None) -> Json:
        return self.server.ask(self.base.removesuffix("/v1") + path, body)


def read(asking: Asking) -> Listing:
    """Try each kind's own path, and last the one that all have. A server that we know gets only its own."""
    if asking.earlier.path in _READERS and not (asking.afresh and asking.earlier.path == "/models"):
        try:
            return _read_at(asking.earlier.path, asking)
        except WrongAnswerError as error:
            if error.status != 404:  # Only that says that another kind of server has taken its place.
                raise
    *own_paths, common_path = _READERS
    for path in own_paths:
        with suppress(WrongAnswerError):
            return _read_at(path, asking)
    return _read_at(common_path, asking)


def _read_at(path: str, asking: Asking) -> Listing:
    found = _READERS[path](asking)
    return found._replace(models=listing.sound(found.models), path=path)


def _rows(answer: Json, key: str, name: str, *needed: str) -> list[Facts]:
    """The list under `key`. Each row must have its `name` as text, and the fields that tell this kind of server."""
    rows = as_map(answer).get(key)
    if not isinstance(rows, list) or not all(
        isinstance(as_map(row).get(name), str) and all(row.get(field) for field in needed) for row in rows
    ):
        raise WrongAnswerError("answers with something that is no list of models", "check its address")
    return _within_limit(rows)


def _within_limit(rows: list[Facts]) -> list[Facts]:
    if len(rows) > _MOST_MODELS:
        raise ServerError(f"lists more than {_MOST_MODELS:,} models")
    return rows


def _at(value: Json, *keys: str) -> Json:
    for key in keys:
        value = as_map(value).get(key)
    return value


def _least(*values: Json) -> int | None:
    return min(filter(None, map(size, values)), default=None)


def _facts(context: Json, output: Json = None, *, images: Json, reasoning: Json, tools: Json) -> Facts:
    """`tools` is None where the server does not say."""
    facts = {"contextWindow": context, "maxTokens": output, "reasoning": reasoning is True, NO_TOOLS: tools is False}
    return facts | ({"input": ["text", "image"]} if images is True else {})


def _cost(prices: Json, *keys: str) -> Facts:
    """Servers give dollars for a token, and pi takes them for a million."""
    try:
        per_million = [round(float(_at(prices, key) or 0) * 1e6, 6) for key in keys]
    except (TypeError, ValueError, OverflowError):
        return {}
    return {"cost": dict(zip(PRICES, per_million, strict=True))}


# Ollama


def _ollama(asking: Asking) -> Listing:
    """The memo holds what /api/show said of each digest, and the context of models that name none themselves."""
    rows = _rows(asking.at_root("/api/tags"), "models", "name", "digest")
    memo = as_map(asking.earlier.memo)
    shown = {row["name"]: as_map(_at(memo, "shown", row["name"])) for row in rows}
    new = [row for row in rows if asking.afresh or shown[row["name"]].get("digest") != row["digest"]]
    default, is_probed = as_map(memo.get("default")), bool(memo.get("isProbed"))
    if new:
        with ThreadPool(min(_AT_ONCE, len(new))) as pool:
            shown |= pool.map(lambda row: (row["name"], _show(asking, row)), new, chunksize=1)
    if new or (asking.may_load and not is_probed):  # What a dry run could not learn, the next apply tries.
        default, is_probed = _default_context(asking, shown) or default, asking.may_load
    models: Models = {}
    for name, model in shown.items():
        if not model:
            models[name] = asking.earlier.models.get(name, {UNREAD: True})
        elif model["chats"]:
            trained, least = model["trained"], default.get("context") or _LEAST_CONTEXT
            context = _least(model["own"] or least, trained)
            is_sure = model["own"] or default.get("isExact") or context == trained
            models[name] = model["facts"] | {"contextWindow": context, ASSUMED: not is_sure}
    return Listing(listing.OLLAMA, models, {"shown": shown, "default": default, "isProbed": is_probed})


def _show(asking: Asking, row: Facts) -> Facts:
    """Empty where that fails, so that one broken model does not hide the rest."""
    try:
        said = as_map(asking.at_root("/api/show", {"model": row["name"]}))
    except ServerError:
        return {}
    if not said.keys() & {"capabilities", "model_info"}:
        return {}
    can = as_list(said.get("capabilities"))  # An old Ollama lists none.
    lines = (line.split() for line in str(said.get("parameters")).splitlines())
    numbers = {words[0]: int(words[1][:12]) for words in lines if len(words) == 2 and words[1].isdecimal()}
    trained = size(_at(said, "model_info", f"{_at(said, 'model_info', 'general.architecture')}.context_length"))
    tools = "tools" in can if can else None
    return {
        "digest": row["digest"],
        "bytes": row["size"] if isinstance(row.get("size"), int) else 0,
        "chats": "completion" in can or not can,
        "trained": trained,
        # A model in Ollama's cloud gets all that it was trained for.
        "own": trained if row.get("remote_host") else size(numbers.get("num_ctx")),
        "facts": _facts(
            None, numbers.get("num_predict"), images="vision" in can, reasoning="thinking" in can, tools=tools
        ),
    }


def _default_context(asking: Asking, shown: Models) -> Facts:
    """What a model without `num_ctx` gets. Ollama tells that only of a loaded one, and caps it at what was trained."""
    plain = {name: model for name, model in shown.items() if model.get("chats") and not model["own"]}
    if not plain:
        return {}
    try:
        loaded = _rows(asking.at_root("/api/ps"), "models", "name")
        if not loaded and asking.may_load:  # With none loaded, this puts no other out of memory.
            smallest = min(
                plain, key=lambda name: ((plain[name]["trained"] or 0) < _AMPLE_CONTEXT, plain[name]["bytes"])
            )
            asking.at_root("/api/generate", {"model": smallest, "stream": False})  # With no prompt, it only loads.
            loaded = _rows(asking.at_root("/api/ps"), "models", "name")
    except ServerError:
        return {}
    served = {row["name"]: size(row.get("context_length")) or 0 for row in loaded if row["name"] in plain}
    if exact := _least(*(context for name, context in served.items() if context != plain[name]["trained"])):
        return {"context": exact, "isExact": True}
    return {"context": max(_LEAST_CONTEXT, *served.values())} if served else {}


# LM Studio


def _lm_studio(asking: Asking) -> Listing:
    models: Models = {}
    for row in _rows(asking.at_root("/api/v1/models"), "models", "key", "type"):
        can = as_map(row.get("capabilities"))
        if row["type"] == "llm":
            served = _least(*(_at(each, "config", "context_length") for each in as_list(row.get("loaded_instances"))))
            reasons, tools = bool(can.get("reasoning")), can.get("trained_for_tool_use")
            facts = _facts(served, images=can.get("vision"), reasoning=reasons, tools=tools)
            models[row["key"]] = facts | ({} if served else _while_unloaded(asking, row["key"], row))
    return Listing(listing.LM_STUDIO, models)


def _lm_studio_before_0_4(asking: Asking) -> Listing:
    models: Models = {}
    for row in _rows(asking.at_root("/api/v0/models"), "data", "id", "type", "state"):
        if row["type"] in ("llm", "vlm"):
            served = size(row.get("loaded_context_length"))
            tools = "tool_use" in as_list(row["capabilities"]) if "capabilities" in row else None
            facts = _facts(served, images=row["type"] == "vlm", reasoning=None, tools=tools)
            models[row["id"]] = facts | ({} if served else _while_unloaded(asking, row["id"], row))
    return Listing(listing.LM_STUDIO, models)


def _while_unloaded(asking: Asking, model: str, row: Facts) -> Facts:
    """The context that it had when it was last loaded, so that unloading it changes nothing."""
    earlier = asking.earlier.models.get(model)
    if earlier is None:
        return {"contextWindow": _least(_LEAST_CONTEXT, row.get("max_context_length")), ASSUMED: True}
    return {key: earlier.get(key) for key in ("contextWindow", ASSUMED)}


# LiteLLM


def _litellm(asking: Asking) -> Listing:
    """One name may have several deployments, and any of them may get the request."""
    deployments: dict[str, list[Facts]] = {}
    for row in _rows(asking.at_root("/model/info"), "data", "model_name"):
        info = as_map(row.get("model_info"))
        if _chats(info) and "*" not in row["model_name"]:
            deployments.setdefault(row["model_name"], []).append(info)
    return Listing(listing.LITELLM, {name: _shared_facts(each) for name, each in deployments.items()})


def _chats(info: Facts) -> bool:
    return info.get("mode") in (None, "chat", "responses")


def _shared_facts(deployments: list[Facts]) -> Facts:
    def of_all(key: str) -> bool | None:
        said = [each[key] for each in deployments if each.get(key) is not None]
        return all(said) if said else None

    limits = (_least(*(each.get(key) for each in deployments)) for key in ("max_input_tokens", "max_output_tokens"))
    images, reasoning, tools = map(of_all, ("supports_vision", "supports_reasoning", "supports_function_calling"))
    cached = ("cache_read_input_token_cost", "cache_creation_input_token_cost")
    cost = _cost(deployments[0], "input_cost_per_token", "output_cost_per_token", *cached)
    return _facts(*limits, images=images, reasoning=reasoning, tools=tools) | cost


# Any /models


def _plain_list(asking: Asking) -> Listing:
    rows = _all_pages(asking)
    owners = [row.get("owned_by") for row in rows]
    models = {row["id"]: _listed_facts(row) for row in rows if _chats(row) and _gives_text(row)}
    if "llamacpp" in owners:
        return _llama_cpp(asking, rows, models)
    if rows and all(row.get("type") == "model" and "object" not in row for row in rows):
        return Listing(listing.ANTHROPIC, models)
    return Listing(listing.VLLM if "vllm" in owners else listing.OTHER, models)


def _all_pages(asking: Asking) -> list[Facts]:
    """A list of which a page is missing is no answer, since the models on that page would be deleted."""
    url = first = f"{asking.base}/models"
    rows: list[Facts] = []
    seen = set()
    while url not in seen:
        seen.add(url)
        page = asking.server.ask(url)
        rows = _within_limit(rows + _rows(page, "data", "id"))
        if isinstance(following := _at(page, "links", "next"), str) and following:
            with suppress(ValueError):
                url = urljoin(url, following)
        elif page.get("has_more") and rows:
            cursor = "after" if "object" in page else "after_id"  # OpenAI's word, or Anthropic's.
            url = f"{first}?{urlencode({cursor: rows[-1]['id']}, errors='replace')}"
        else:
            return rows
    raise WrongAnswerError("gives the same page of its list again and again")


def _gives_text(row: Facts) -> bool:
    outputs = as_list(_at(row, "architecture", "output_modalities"))
    return ("text" in outputs or not outputs) and row.get("type") not in ("embedding", "image", "rerank", "audio")


def _listed_facts(row: Facts) -> Facts:
    """The fields of vLLM, llama.cpp, OpenRouter, Anthropic, and of LiteLLM for a key that may only list."""
    contexts = ("max_model_len", "context_length", "context_window", "max_input_tokens")
    context = _least(*map(row.get, contexts), _at(row, "top_provider", "context_length"), _at(row, "meta", "n_ctx"))
    output = _least(
        _at(row, "top_provider", "max_completion_tokens"), *map(row.get, ("max_output_tokens", "max_tokens"))
    )
    takes, inputs = as_list(row.get("supported_parameters")), as_list(_at(row, "architecture", "input_modalities"))
    images = "image" in inputs or _at(row, "capabilities", "image_input", "supported")
    reasoning = "reasoning" in takes or _at(row, "capabilities", "thinking", "supported")
    cost = _cost(row.get("pricing"), "prompt", "completion", "input_cache_read", "input_cache_write")
    return _facts(context, output, images=images, reasoning=reasoning, tools="tools" in takes if takes else None) | cost


def _llama_cpp(asking: Asking, rows: list[Facts], models: Models) -> Listing:
    """The memo is the list for which /props was last asked."""
    if any("status" in row for row in rows):
        for row in (row for row in rows if row["id"] in models and not _at(row, "meta", "n_ctx")):
            # Of an unloaded model, a router lists only what it was trained for.
            models[row["id"]]["contextWindow"] = asking.earlier.models.get(row["id"], {}).get("contextWindow")
        return Listing(listing.ROUTER, models)
    memo = [[row["id"], row.get("meta")] for row in rows]
    # An older llama.cpp has the served context only in /props.
    if memo == asking.earlier.memo and not asking.afresh and all(facts["contextWindow"] for facts in models.values()):
        return asking.earlier
    props = asking.at_root("/props")
    facts = _facts(
        _at(props, "default_generation_settings", "n_ctx"),  # That of one slot.
        images=_at(props, "modalities", "vision"),
        reasoning="enable_thinking" in str(_at(props, "chat_template")),
        tools=_at(props, "chat_template_caps", "supports_tool_calls"),
    )
    return Listing(listing.LLAMA_CPP, dict.fromkeys(models, facts), memo)


_READERS: dict[str, Callable[[Asking], Listing]] = {
    "/api/tags": _ollama,
    "/api/v1/models": _lm_studio,
    "/api/v0/models": _lm_studio_before_0_4,
    "/model/info": _litellm,
    "/models": _plain_list,
}
