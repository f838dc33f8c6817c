"""`add`: declare packages, resources and model servers, pin them, and plan for them alone."""

import re
import time
from collections.abc import Callable, Iterable, Sequence

from reconciler.capture.claude.reading import is_plugin
from reconciler.documents.values import Json, as_map
from reconciler.documents.yaml_edits import Delete
from reconciler.editing import pinning
from reconciler.editing.adding.claude import add_claude
from reconciler.editing.adding.resources import add_local, add_repository
from reconciler.editing.adding.sources import Added, PackageToAdd, Repository, add_package, read_source
from reconciler.editing.editor import declare
from reconciler.editing.files import is_downloaded
from reconciler.editing.run import refusing_hidden_text
from reconciler.editing.session import Editing
from reconciler.engine.model.claims import Mode
from reconciler.engine.model.ownership import Pattern
from reconciler.pi import files
from reconciler.pi.resource_kinds import KINDS, SKILLS
from reconciler.pi.secret_files import readable
from reconciler.planning.planned import Planned
from reconciler.secrets import detect
from reconciler.sections import model_servers, pin
from reconciler.sections.context import Network
from reconciler.sections.model_servers import ANTHROPIC_APIS, Server, Trust
from reconciler.sections.registry import SECTIONS
from reconciler.servers import listing
from reconciler.servers.listing import Listing
from reconciler.system.errors import Address, ReconcileError, failure
from reconciler.system.wording import counted

Step = Callable[[Editing], Added]  # It declares one source.
_KINDS = {kind.noun: kind for kind in KINDS}
_SPELT_BY_SECTION = {each.inspecting.noun: each.spelling.added for each in SECTIONS.values() if each.spelling.added}
NOUNS = [*_KINDS, *_SPELT_BY_SECTION]  # What `--as` takes.


def add(editing: Editing, steps: Iterable[Step]) -> Planned:
    before = editing.declared_now()
    added = [step(editing) for step in steps]
    addresses = [address for each in added for address in each.addresses]
    for address in addresses:
        _lift_omission(editing, address)
    pinning.follow_edit(editing)
    editing.report["brings"] = [each.shown() for each in added]
    needs_pi = before.context.installed is None and any(address[0] == "packages" for address in addresses)
    planned = editing.plan_for_edit(before, [*addresses, pin.ADDRESS] if needs_pi else addresses)
    for address in addresses:
        _require_declared(planned, address)
    skipped = (*(notice for each in added for notice in each.skipped), *planned.plan.skipped)
    planned = planned._replace(plan=planned.plan._replace(skipped=skipped)).reviewed(editing.reviewer)
    remote = {address for each in added if each.version for address in each.addresses}
    touched = {change.address[:2] for change in planned.plan.changes}
    return refusing_hidden_text(planned, own=touched - remote - planned.context.commit_behind.keys())


def add_source(editing: Editing, text: str, noun: str | None, skills: Sequence[str], *, as_package: bool) -> Added:
    if skills and noun not in (None, SKILLS.noun):
        raise failure("usage", "--skill goes only with skills")
    if noun in _SPELT_BY_SECTION:
        address, value = _SPELT_BY_SECTION[noun](text)
        declare(editing, address, value)
        editing.versions |= editing.declared_now().context.commits
        return Added(text, {address[0]: [address[1]]}, [address[:2]])
    kind, offline = SKILLS if skills else _KINDS.get(noun or ""), editing.request.network is Network.OFFLINE
    source = read_source(editing.live.sources, text, as_package=as_package, has_kind=bool(kind), offline=offline)
    if isinstance(source, PackageToAdd):
        if kind:
            hint = f"a package comes whole; for some of its {kind.section}, name its repository by URL"
            raise failure("usage", f"{'--skill' if skills else '--as'} does not go with the package {text}", hint=hint)
        return add_package(editing, source)
    if isinstance(source, Repository):
        return add_repository(editing, source, kind, skills)
    if not kind and is_plugin(source.path):
        return add_claude(editing, source.path)
    return add_local(editing, source, kind, skills)


def _lift_omission(editing: Editing, address: Address) -> None:
    """Take back the `omit` that `remove` wrote for something that a repository declares."""
    for section in editing.profile.mentions("ownership"):
        for text, mode in section.fields().items():
            pattern = Pattern(text)
            is_exactly_this = pattern.reading(address) == address
            if mode.value == Mode.OMIT and is_exactly_this and not is_downloaded(section.layer.file):
                editing.files.edit(section.layer, Delete(("ownership", text), prune=True))


def _require_declared(planned: Planned, address: Address) -> None:
    """A line that would have no effect is not saved."""
    if any(claim.address[:2] == address and claim.mode is not Mode.ABSENT for claim in planned.desired.claims):
        return
    if reasons := [notice for notice in planned.context.skipped if notice.address[:2] == address]:
        raise ReconcileError(*reasons)
    if rule := planned.context.ownership.rule_for(address, 0):
        message = f"the rule `{rule.pattern.text}: {rule.mode}` leaves this out"
        raise failure("left-out", message, address=address, origin=rule.origin, hint="change that rule first")


_SECONDS_FOR_WRONG_GUESSES = 2
# These servers know neither `store` nor the role `developer`, and not all of them `max_completion_tokens`.
_PLAIN = {"supportsStore": False, "supportsDeveloperRole": False, "maxTokensField": "max_tokens"}
_THROUGH_THE_TEMPLATE = {"supportsReasoningEffort": False, "thinkingFormat": "qwen-chat-template"}
_COMPAT = dict.fromkeys((listing.OLLAMA, listing.LM_STUDIO, listing.VLLM), _PLAIN)
_COMPAT |= dict.fromkeys((listing.LLAMA_CPP, listing.ROUTER), _PLAIN | _THROUGH_THE_TEMPLATE)


def add_provider(editing: Editing, text: str, name: str, key: str | None) -> Added:
    """What the profile already says of this provider stays, but for its address and a new key."""
    root = _root_of(text)
    _require_usable(editing, name, key)
    had = model_servers.fields_in(editing.profile).get(name, {})
    given = {"apiKey": key} if key else {}
    with editing.progress(f"Asking {root} for its models"):
        server, answer = _identify(editing, Server(name, had | given), root)
    kind = answer.kind if answer else ""
    wanted: dict[str, Json] = {field: server.provider[field] for field in ("api", "baseUrl")} | given
    if not (key or "apiKey" in had or _has_own_key(editing, name)):
        wanted["apiKey"] = "ollama" if kind == listing.OLLAMA else "none"  # pi hides a provider that has no key.
    if kind in _COMPAT and "compat" not in had:
        wanted["compat"] = _COMPAT[kind]
    wanted["discover"] = had.get("discover") or True
    if had:
        for field in (field for field in wanted if wanted[field] != had.get(field)):
            declare(editing, (*server.address, field), wanted[field])
    else:
        declare(editing, server.address, wanted)
    if answer is None:
        return Added(root, {}, [server.address])
    declared = {each.name: each for each in model_servers.declared_in(editing.context_now().profile)}
    listing.remember(declared.get(name, server).list_name, server.url, answer)
    if name in declared and declared[name].is_pinnable and pinning.has_lock(editing):
        pinning.pin_models(editing, declared[name], answer.models)
    contents = {"providers": [f"{name}, with {counted(len(server.chosen(answer.models)), 'model')}"]}
    return Added(f"{kind} at {root}", contents, [server.address])


def _root_of(typed: str) -> str:
    """The address without /v1 and what follows it, since people copy any of a server's addresses."""
    url = typed.strip()
    if "://" not in url and listing.origin_of(f"http://{url}"):
        url = f"http://{url}" if listing.is_loopback(f"http://{url}") else f"https://{url}"
    if problem := listing.why_not_askable(url):
        raise failure("usage", f"the server's address {problem}")
    return re.sub(r"(?<!/)(/v1)?(/models|/chat/completions|/messages)?/*$", "", url, count=1)


def _require_usable(editing: Editing, name: str, key: str | None) -> None:
    if editing.request.target.project:
        raise failure("usage", "pi reads providers only from the agent directory", hint="leave out --project")
    if editing.request.network is Network.OFFLINE:
        raise failure("offline", "--provider must ask the server", hint="run it without --offline")
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise failure("usage", "a provider's name is letters, digits, `.` and `-`", hint="write --provider NAME URL")
    if key is not None and not (key and (detect.is_reference(key) or detect.is_dummy(key))):
        hint = "write `--key` with '$NAME' or '!COMMAND', in single quotes so that the shell leaves it alone"
        raise failure("usage", "`--key` says where the key is, since `add` saves no key in a profile", hint=hint)


def _has_own_key(editing: Editing, name: str) -> bool:
    """Whether a dummy would take the place of a key that the user has given pi, or that pi looks up itself."""
    root = editing.live.root
    in_models = as_map(as_map(readable(root, files.MODELS).get("providers")).get(name))
    return "apiKey" in in_models or name in readable(root, files.AUTH) or name in editing.context.release.providers


def _identify(editing: Editing, start: Server, root: str) -> tuple[Server, Listing | None]:
    """Try the addresses and APIs that the server may have. Only a dry run that lacks its key goes on without answer."""
    api, trust = start.provider.get("api", "openai-chat"), editing.trust
    guesses = [] if api in ANTHROPIC_APIS else [(api, f"{root}/v1"), (api, root)]
    guesses.append((api if api in ANTHROPIC_APIS else "anthropic", root))
    servers = [start._replace(provider=start.provider | {"api": api, "baseUrl": url}) for api, url in guesses]
    failures, spent = [], 0.0
    for server in servers:
        keys = model_servers.keys_for(server, editing.live, trust)
        if keys.lacking and trust is Trust.FULL:
            raise ReconcileError(model_servers.not_asked(server, keys))
        began = time.monotonic()
        (answer,) = model_servers.ask([(server, keys)], afresh=True, may_load=trust is Trust.FULL)
        if isinstance(answer, Listing):
            is_anthropic = answer.kind == listing.ANTHROPIC and "api" not in start.provider
            return servers[-1] if is_anthropic else server, answer
        failures.append(answer)
        if (spent := spent + time.monotonic() - began) > _SECONDS_FOR_WRONG_GUESSES:
            break
    notice = min(failures, key=lambda each: each.message.endswith("404"))  # A wrong guess says the least.
    if keys.lacking:
        editing.warnings.append(notice)
        return servers[0], None
    if "apiKey" not in start.provider and "key" in notice.hint:
        notice = notice._replace(hint="check its address; if it needs a key, add `--key` with '$NAME' or '!COMMAND'")
    raise ReconcileError(notice)
