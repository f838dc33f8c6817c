"""`doctor --online`: each provider's key and model ids, checked against its server."""

from collections.abc import Iterator

from reconciler.documents.values import as_map
from reconciler.engine.machine.live import Live
from reconciler.engine.model.location import Target
from reconciler.pi import facts, files
from reconciler.pi.secret_files import readable
from reconciler.sections import discovered, model_servers
from reconciler.sections.evidence import FAULT, OK, WARNING, Finding
from reconciler.sections.model_servers import Keys, Server, Trust
from reconciler.servers.listing import ASSUMED, Listing, why_not_askable
from reconciler.system.errors import Notice
from reconciler.system.wording import counted, did_you_mean

_APIS_WITH_A_LIST = (None, "openai-completions", "openai-responses", "anthropic-messages")


def servers(agent_dir: str) -> Iterator[Finding]:
    live, asked = Live(Target.agent(agent_dir)), []
    for name, provider in as_map(readable(agent_dir, files.MODELS).get("providers")).items():
        server = Server(name, as_map(provider))
        api = server.provider.get("api", "anthropic-messages" if name == "anthropic" else None)
        server = server._replace(provider=server.provider | {"api": api})
        if api not in _APIS_WITH_A_LIST or why_not_askable(server.provider.get("baseUrl")):
            yield _finding(server, OK, "not asked: it has no baseUrl, or none at which we can list models")
        elif (keys := model_servers.keys_for(server, live, Trust.FULL)).lacking:
            yield _finding(server, FAULT, model_servers.not_asked(server, keys).message, "give it its key")
        else:
            asked.append((server, keys))
    # A server that gives its list to anybody has proved nothing about the key.
    without_keys = [(server, Keys({}, ())) for server, _ in asked]
    answers = model_servers.ask(asked + without_keys, afresh=True)
    for (server, _), answer, to_anybody in zip(asked, answers, answers[len(asked) :], strict=False):
        if isinstance(answer, Notice):
            yield _finding(server, FAULT, answer.message, answer.hint)
        else:
            key = "takes the key" if isinstance(to_anybody, Notice) else "wants no key for that, so none was checked"
            lists = f"{server.url} is {answer.kind}, lists {counted(len(answer.models), 'model')}, and {key}"
            yield _finding(server, OK, lists)
            yield from _models(server, answer)


def _models(server: Server, answer: Listing) -> Iterator[Finding]:
    rows, contexts = server.provider.get("models"), {}
    for row in map(as_map, rows if isinstance(rows, list) else ()):
        model = str(row.get("id"))
        if "baseUrl" in row or row.get("type", files.CHAT) != files.CHAT:
            continue
        if answer.find(model) is None:
            fix = did_you_mean(model, answer.models) or "remove it, or put it on the server"
            yield _finding(server, FAULT, f"the server has no chat model `{model}`", fix)
            continue
        override = as_map(as_map(server.provider.get("modelOverrides")).get(model))
        contexts[model] = override.get("contextWindow", row.get("contextWindow"))
        if contexts[model] is None and "contextWindow" in (said := answer.find(model) or {}) and ASSUMED not in said:
            contexts[model] = facts.USUAL_CONTEXT
    for notice in discovered.concerns(server, answer, contexts):
        yield _finding(server, WARNING, notice.message, notice.hint)


def _finding(server: Server, status: str, message: str, fix: str = "") -> Finding:
    return Finding("servers", status, f"{server.name}: {message}", fix)
