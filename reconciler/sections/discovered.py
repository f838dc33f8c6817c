"""`discover`: the list that a plan takes for each server, and the claims that fill in what no layer declares."""

import glob
from collections.abc import Iterator, Mapping

from reconciler.documents.values import MISSING, Json, Path, as_map, same
from reconciler.documents.yaml_edits import Edit, Set
from reconciler.engine.model.claims import Claim, Mode, Traits
from reconciler.pi import catalog, facts, files
from reconciler.profile.layers import Layer, keys_of
from reconciler.sections import model_servers, models
from reconciler.sections.context import Asked, Context, Network
from reconciler.sections.json_values import JsonPlace
from reconciler.sections.model_servers import Server, Trust
from reconciler.servers import listing
from reconciler.servers.listing import ASSUMED, MARKS, NO_TOOLS, PRICES, UNREAD, Facts, Listing, Models
from reconciler.system.errors import Address, Notice
from reconciler.system.wording import listed

_FIELD, _ROW = Traits(discovered=True), Traits(container=True, discovered=True)
_MORE_CONTEXT = {
    listing.OLLAMA: "start Ollama with OLLAMA_CONTEXT_LENGTH=32768, or give the model a `num_ctx`",
    listing.LLAMA_CPP: "start llama.cpp with a larger --ctx-size",
    listing.LM_STUDIO: "load the model with a larger context length",
    listing.VLLM: "start vLLM with a larger --max-model-len",
}


def listings(context: Context) -> dict[str, tuple[Server, Listing | None]]:
    """By provider: its pin, or else a new answer where one is due, or else the last. None where there is none yet."""
    found: dict[str, tuple[Server, Listing | None]] = {}
    due = []
    for server in model_servers.declared_in(context.profile):
        assert server.written
        if problem := listing.why_not_askable(server.provider.get("baseUrl")):
            message = f"needs a baseUrl, which {problem}"
            context.error("invalid-profile", message, (*server.address, "discover"), server.written)
        elif context.wants(server.address, server.written):
            last = listing.last_answer(server.list_name, server.url)
            pin = model_servers.pin_of(server, context.locks)
            found[server.name] = server, last if pin is None else Listing(last.kind if last else "", pin)
            if pin is None and _is_due(context, server, last):
                due.append(server)
            elif pin is None and last is None and context.network is not Network.UNNEEDED:
                message = f"{server.url} has given no list of models yet"
                context.warnings.append(server.notice(message, "run `reconcile`, or pin them with `reconcile lock`"))
    # `watch` lasts for days, so what failed in one round is tried again in the next.
    outcomes = {} if context.unattended else context.asked
    _ask(context, [server for server in due if (server.lock_key, context.applying) not in outcomes], outcomes)
    for server in due:
        if isinstance(outcome := outcomes[server.lock_key, context.applying], Notice):
            context.warnings.append(outcome)
        else:
            found[server.name] = server, outcome
    return found


def _is_due(context: Context, server: Server, last: Listing | None) -> bool:
    is_online = context.network in (Network.REFRESH, Network.IF_MISSING)
    is_online |= context.unattended and context.network is Network.AS_APPLIED  # As `watch` is until its first pull.
    if not (is_online and context.live.is_real and context.subset.touches(server.address)):
        return False
    if context.unattended or context.is_trial:
        return last is None
    # A command's later plans do not refresh. But its first may have been a dry run, which had no key.
    return context.network is Network.REFRESH or any(key == server.lock_key for key, _ in context.asked)


def _ask(context: Context, servers: list[Server], outcomes: Asked) -> None:
    keyed = []
    for server in servers:
        keys = model_servers.keys_for(server, context.live, Trust.FULL if context.applying else Trust.DRY_RUN)
        # Without its key a server may give another list, which must not pass for a change.
        if keys.lacking and (context.applying or _applied_models(context, server)):
            outcomes[server.lock_key, context.applying] = model_servers.not_asked(server, keys)
        else:
            keyed.append((server, keys))
    may_load = context.applying and not (context.unattended or context.is_trial)
    for (server, keys), answer in zip(keyed, model_servers.ask(keyed, may_load=may_load), strict=True):
        if isinstance(answer, Notice):
            answer = answer._replace(message=f"{answer.message}, so its models stay as they are")
        elif not (keys.lacking or context.is_trial):
            listing.remember(server.list_name, server.url, answer)
        outcomes[server.lock_key, context.applying] = answer


def claims(
    context: Context, server: Server, answer: Listing | None, rows: JsonPlace, declared: list[Claim]
) -> Iterator[Claim]:
    """`rows` is the provider's list of models, and `declared` are the claims of the profile's own rows there."""
    assert server.written
    fields_of: dict[str, dict[Path, Json]] = {}
    for claim in declared:
        fields_of.setdefault(claim.address[3], {})[claim.address[4:]] = claim.value
    if answer is None:
        context.held.append(rows.address)
    wanted = _wanted_models(context, server, answer, fields_of)
    contexts = {}
    for row, said in wanted.items():
        place, own = rows.below(row).as_unit(), fields_of.get(row, {})
        if not context.wants(place.address, server.written):
            continue
        if not own:
            yield place.claim(files.row_identity(row), server.written, _ROW)
        for keys, value in _leaves(said, own).items():
            if _is_users(context, place.below(*keys), value):
                own[keys] = context.live.document(files.MODELS).get((*place.path, *keys))
            else:
                yield place.below(*keys).claim(value, server.written, _FIELD)
        override = as_map(as_map(server.provider.get("modelOverrides")).get(row))
        contexts[row] = override.get("contextWindow", own.get(("contextWindow",)))
    if answer:
        context.warnings += concerns(server, answer, contexts)


def _wanted_models(context: Context, server: Server, answer: Listing | None, declared: Mapping[str, Json]) -> Models:
    """By the name of each row. What was applied stands in for what the server does not tell."""
    applied = _applied_models(context, server)
    if answer is None:
        return {row: {} for row in declared} | server.chosen(applied)
    chosen = server.chosen(answer.models)
    if not chosen:
        context.warnings.append(server.notice("`include` and `exclude` leave none of its models", code="unknown-model"))
    if unread := [model for model, said in chosen.items() if UNREAD in said]:
        context.warnings.append(server.notice(f"{server.url} does not describe {listed(unread, 3)}", "try again"))
    # A row would replace pi's own model of that id, of which pi knows more than any list tells.
    built_in = catalog.built_in(context.release, server.name) or set()
    wanted = {row: answer.find(row) or applied.get(row, {}) for row in declared}
    if gone := [row for row in declared if row in applied and answer.find(row) is None]:
        message = f"the server no longer has {listed(gone, 3)}, which the profile names under `models`"
        context.warnings.append(server.notice(message, "take it out there", "unknown-model"))
    wanted |= {str(files.row_name(model)): said for model, said in chosen.items() if model not in built_in}
    wanted = {row: applied.get(row, said) if UNREAD in said else said for row, said in wanted.items()}
    provider, _, default = _default_model(context).partition("/")
    if provider == server.name and default in server.chosen(applied) and answer.find(default) is None:
        message = f"the server no longer has {default}, which stays because it is your default model"
        context.warnings.append(server.notice(message, "choose another default", "default-gone"))
        wanted[default] = applied[default]
    return {row: said for row, said in wanted.items() if UNREAD not in said or row in declared}


def _applied_models(context: Context, server: Server) -> Models:
    applied: Models = {}
    for entry in context.ledger.entries.values():
        if entry.traits.discovered and entry.address[:2] == server.address:
            row, *keys = entry.address[3:]
            holder = applied.setdefault(row, {})
            for key in keys[:-1]:
                holder = holder.setdefault(key, {})
            if keys:
                holder[keys[-1]] = entry.value
    return applied


def _default_model(context: Context) -> str:
    """What pi will start with after this run."""
    place = models.PLACES["default"]
    here = context.settings.get(place.path)
    if written := context.wanted(place.address):
        is_left_to_user = context.ownership.mode_of(place.address, written.layer.rank) is Mode.DEFAULT
        if not is_left_to_user or here in (MISSING, context.ledger.value_of(place.location)):
            return str(written.value)
    return str(here)


def _leaves(said: Facts, declared: Mapping[Path, Json]) -> dict[Path, Json]:
    """The values of a row that no layer declares."""
    leaves: dict[Path, Json] = {(key,): value for key, value in said.items() if key not in (*MARKS, "cost")}
    if "cost" in said or any(keys[:1] == ("cost",) for keys in declared):  # pi needs all four prices, or none.
        leaves |= {("cost", price): said.get("cost", {}).get(price, 0) for price in PRICES}
    whole = {keys for keys, value in declared.items() if not isinstance(value, dict)}
    return {keys: value for keys, value in leaves.items() if keys not in declared and keys[:1] not in whole}


def _is_users(context: Context, place: JsonPlace, value: Json) -> bool:
    """What the user wrote into models.json before we had a value there outranks the server, as a declared one does."""
    entry = context.ledger.entries.get(place.location)
    if entry and not entry.is_remnant:
        return False
    here = context.live.document(place.file).get(place.path)
    return here is not MISSING and not same(here, value) and not context.ownership.mode_of(place.address).sweeps


def exclusion(context: Context, address: Address) -> tuple[Layer, Edit]:
    """The edit that takes a discovered model out of the profile."""
    server = next(each for each in model_servers.declared_in(context.profile) if each.address == address[:2])
    assert server.written
    patterns = [*server.globs("exclude"), glob.escape(files.row_identity(address[3])["id"])]
    if isinstance(server.written.value, dict):
        return server.written.layer, Set((*keys_of(server.written), "exclude"), patterns)
    return server.written.layer, Set(keys_of(server.written), {"exclude": patterns})


def concerns(server: Server, answer: Listing, contexts: Mapping[str, Json]) -> Iterator[Notice]:
    """What will go wrong with these models. `contexts` has, for each, any contextWindow that the user has given it."""
    unknown, small, cut, toolless = [], [], [], []
    for model, given in contexts.items():
        if (said := answer.find(model)) is None:
            continue
        served, given = None if ASSUMED in said else said.get("contextWindow"), listing.size(given)
        if not (served or given):
            unknown.append(f"{model} (pi gets {said.get('contextWindow', facts.USUAL_CONTEXT):,})")
        elif served and served < facts.LEAST_USABLE_CONTEXT:
            small.append(f"{model} ({served:,})")
        if served and given and given > served:
            cut.append(f"{model} ({served:,}, not {given:,})")
        if NO_TOOLS in said:
            toolless.append(model)
    again = f"then run `reconcile update {'/'.join(server.address)}`"
    more = f"{_MORE_CONTEXT.get(answer.kind, 'give it more on the server')}, {again}"
    if unknown:
        hint = "give each its `contextWindow` under `models`"
        if answer.kind in (listing.OLLAMA, listing.LM_STUDIO, listing.ROUTER):
            hint = f"it tells only of a loaded model: load one, {again}; or {hint}"
        message = f"the server does not tell the context that it serves for {listed(unknown, 3)}"
        yield server.notice(message, hint, "unknown-context")
    if small:
        message = f"the served context is too small for pi's own prompt and an answer: {listed(small, 3)}"
        yield server.notice(message, more, "small-context")
    if cut:
        message = f"the server gives less context than pi is told, so long prompts are cut or fail: {listed(cut, 3)}"
        yield server.notice(message, f"take out that contextWindow, or {more}", "small-context")
    if toolless:
        message = f"these cannot call tools, so pi cannot read or edit with them: {listed(toolless, 5)}"
        yield server.notice(message, "`discover: {exclude: [...]}` leaves them out", "no-tools")
    if answer.kind == listing.ROUTER:
        message = "this is a llama.cpp router, whose models pi finds and loads by itself"
        hint = "`/login llama.cpp` in pi does that, with no provider in the profile"
        yield server.notice(message, hint, "pi-discovers")
