"""Checking the merged documents for what pi would discard or quietly get wrong."""

from collections.abc import Iterator
from functools import cached_property

from reconciler.documents.document import Draft
from reconciler.documents.values import MISSING, Json, Path, as_map, lookup
from reconciler.engine.model.changes import Plan
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.location import Kind
from reconciler.pi import catalog, facts, files, mcp, schemas
from reconciler.sections.context import Context
from reconciler.sections.mcp import reader_for
from reconciler.system.errors import Notice, Origin, ReconcileError
from reconciler.system.folders import contract_home
from reconciler.system.wording import did_you_mean


def check_documents(context: Context, claims: list[Claim], drafts: dict[tuple[Kind, str], Draft], plan: Plan) -> Plan:
    """Returns the plan with any errors and warnings added. `claims` are those that this run looks at."""
    checker = _Checker(context, [claim for claim in claims if claim.location.kind is Kind.VALUE], drafts, plan)
    # Reading a file is what reports it as unreadable. mcp.json is left out, since nothing may be using it.
    read_by_pi = (files.SETTINGS,) if context.project else (*context.section_of_file, files.AUTH)
    for file in read_by_pi:
        if file != files.MCP:
            checker.value(file)
    if checker.is_touched(files.MODELS):
        checker.check_models()
    if checker.is_touched(files.SETTINGS):
        checker.check_settings()
    if default := checker.claim_at.get((files.SETTINGS, files.DEFAULT_MODEL)):
        checker.check_default(default)
    if (Kind.VALUE, files.MODELS) in drafts:
        checker.check_users_default()
    if checker.is_touched(files.MCP) and reader_for(context) != mcp.ADAPTER:
        checker.check_mcp()
    return plan.with_notices(warnings=checker.warnings, errors=checker.errors)


class _Checker:
    def __init__(
        self, context: Context, claims: list[Claim], drafts: dict[tuple[Kind, str], Draft], plan: Plan
    ) -> None:
        self.context, self.claims, self.drafts, self.plan = context, claims, drafts, plan
        self.errors: list[Notice] = []
        self.warnings: list[Notice] = []
        self._values: dict[str, Json] = {}

    def is_touched(self, file: str) -> bool:
        return (Kind.VALUE, file) in self.drafts or (file,) in self.claim_at

    @cached_property
    def claim_at(self) -> dict[Path, Claim]:
        """For each file and path, the first claim at or below it."""
        found: dict[Path, Claim] = {}
        for claim in self.claims:
            place = (claim.location.file, *claim.location.path)
            while place and place not in found and claim.value is not MISSING:
                found[place], place = claim, place[:-1]
        return found

    def value(self, file: str) -> Json:
        """The document as it will be. One that pi cannot read, and that nothing claims, is a warning.

        The settings are an error even then, since they decide what pi does with everything else.
        """
        if file not in self._values:
            try:
                self._values[file] = (self.drafts.get((Kind.VALUE, file)) or self.context.live.document(file)).get(())
            except ReconcileError as error:
                is_fatal = file == files.SETTINGS and self.context.ownership.wants(("settings",), -1)
                (self.errors if is_fatal else self.warnings).extend(error.notices)
                self._values[file] = {}
        return self._values[file]

    def notice(self, code: str, message: str, file: str, path: Path, hint: str = "") -> Notice:
        claim = next(filter(None, (self.claim_at.get((file, *path[:end])) for end in range(len(path), 1, -1))), None)
        claim = claim or self.claim_at.get((file, *path))
        # In the other files, the first key is `providers` or `mcpServers`, for which the section's name stands.
        below_section = path if file == files.SETTINGS else path[1:]
        address = (self.context.section_of_file[file], *below_section)
        origin = claim.origin if claim else Origin(contract_home(self.context.live.path(file)))
        return Notice(code, message, address, origin, hint)

    def check_models(self) -> None:
        document, context = self.value(files.MODELS), self.context
        if not document and context.live.document(files.MODELS).data is None:
            return
        faults = self._model_faults()
        for place, message in faults:
            effect = "so pi would ignore all of models.json"
            self.errors.append(self.notice("invalid-models", f"{message}, {effect}", files.MODELS, place))
        if faults:
            return
        changed = {
            change.location.path[1]
            for change in self.plan.changes
            if change.location.file == files.MODELS and change.location.path[1:]
        }
        for name, provider in document.get("providers", {}).items():
            path = ("providers", name)
            if (files.MODELS, *path) in self.claim_at or name in changed:
                if reason := catalog.why_dropped(context.release, name, provider):
                    message = f"pi would drop it: {reason}"
                    self.errors.append(self.notice("invalid-provider", message, files.MODELS, path))
                self.warnings += self._provider_warnings(name, provider)

    def _model_faults(self) -> list[tuple[Path, str]]:
        document = {"providers": {}} | self.value(files.MODELS)
        return [(_named(document, place), message) for place, message in catalog.faults(self.context.release, document)]

    def _provider_warnings(self, name: str, provider: Json) -> Iterator[Notice]:
        def warning(code: str, message: str, hint: str, *path: str) -> Iterator[Notice]:
            if (files.MODELS, "providers", name, *path) in self.claim_at:
                yield self.notice(code, message, files.MODELS, ("providers", name, *path), hint)

        release, rows = self.context.release, provider.get("models", [])
        for kind in release.row_fields:
            own, key = catalog.listed(release, provider, kind), files.overrides_key(kind)
            built_in = catalog.built_in(release, name, kind) if own or provider.get(key) else None
            for model in own.intersection(built_in or ()):
                message = "this row replaces a built-in model, and what it leaves out falls to pi's defaults"
                row = str(files.row_name({"id": model, "type": kind}))
                yield from warning("resets-built-in", message, f"put the changes under {key}", "models", row)
            for model in provider.get(key, {}) if built_in is not None else ():
                if model in own.union(built_in or ()) or self._is_downloaded(name, model, kind):
                    continue
                if other := self._other_type(name, provider, model):
                    message, hint = f"pi ignores this, since the model has the type {other}", files.overrides_key(other)
                    yield from warning("unknown-model", message, f"move it to {hint}", key, model)
                elif built_in:
                    message, hint = "pi ignores an override for a model that it lacks", did_you_mean(model, built_in)
                    yield from warning("unknown-model", message, hint, key, model)
        if name in self.value(files.AUTH):
            message = f"the login for {name} in auth.json outranks this key, and is sent to its baseUrl"
            yield from warning("outranked", message, "run /logout in pi for this provider", "apiKey")
        elif rows and "apiKey" not in provider and "oauth" not in provider and name not in release.providers:
            hint = "a server that needs no key takes a dummy, such as `apiKey: none`"
            yield from warning("no-key", "pi hides the models of a provider that has no key", hint)
        is_listed = bool(rows) or ("providers", name, "models") in self.context.held
        if not is_listed and name not in release.providers and (hint := did_you_mean(name, release.providers)):
            yield from warning("unknown-provider", "it has no models, and no built-in provider has this name", hint)
        speaks_anthropic = provider.get("api") == "anthropic-messages" or (
            name == "anthropic" and "api" not in provider
        )
        if speaks_anthropic and provider.get("baseUrl", "").rstrip("/").endswith("/v1"):
            yield from warning("doubled-path", "pi appends /v1/messages to this", "leave /v1 out", "baseUrl")

    def _is_downloaded(self, name: str, model: str, kind: str = files.CHAT) -> bool:
        context = self.context
        return model in catalog.downloaded(context.release, context.live.disk, context.root, name, kind)

    def _other_type(self, name: str, provider: Json, model: str) -> str | None:
        """The type under which a provider has a model that was not found where it was looked for."""
        release = self.context.release
        for kind in release.row_fields:
            if model in catalog.listed(release, provider, kind).union(catalog.built_in(release, name, kind) or ()):
                return kind
        return None

    def check_settings(self) -> None:
        context = self.context
        declared = {
            key: value for key, value in self.value(files.SETTINGS).items() if (files.SETTINGS, key) in self.claim_at
        }
        if not declared:
            return
        schema = context.release.schema("settings")
        for place, message in schemas.faults(schema, declared):
            path = tuple(part for part in place if isinstance(part, str))
            if (files.SETTINGS, *path) in self.claim_at:
                is_fatal = path[0] in files.FATAL_SETTINGS or (path[0] == "compaction" and path[-1].endswith("Tokens"))
                effect = "pi would fail on it" if is_fatal else "pi will not do what this means"
                notice = self.notice("invalid-setting", f"{message}; {effect}", files.SETTINGS, path)
                (self.errors if is_fatal else self.warnings).append(notice)

    def check_default(self, claim: Claim) -> None:
        name, _, model = str(claim.value).partition("/")
        release, provider = self.context.release, lookup(self.value(files.MODELS), ("providers", name))
        known = catalog.listed(release, provider)
        if model in known:
            if not self.is_touched(files.MODELS) and (faults := self._model_faults()):
                place, message = faults[0]
                message = f"pi ignores all of models.json, and so would pick another: {'/'.join(place)}: {message}"
                self.warnings.append(Notice("invalid-models", message, claim.address, claim.origin))
            return
        # A gateway with `oauth` lists its own models, so we cannot know them. Nor can we before a server has answered.
        is_unknown = "oauth" in as_map(provider) or ("providers", name, "models") in self.context.held
        built_in = None if is_unknown else catalog.built_in(release, name)
        if renamed := facts.provider_renamed_to(name, self.context.version):
            code, problem = "renamed-provider", f"this pi calls that provider `{renamed}`"
            hint = f"write {renamed}/{model}"
        elif self.context.project and (name not in release.providers or not did_you_mean(model, built_in or ())):
            return  # Each person's own setup may add it.
        elif name not in release.providers and provider is MISSING:
            code, problem = "unknown-model", f"there is no provider `{name}`"
            hint = did_you_mean(name, release.providers) or "if an extension adds it, put models/default in `allow`"
        elif built_in is not None and model not in built_in and not self._is_downloaded(name, model):
            code, problem = "unknown-model", f"{name} has no model `{model}`"
            if kind := self._other_type(name, provider, model):
                problem = f"`{model}` has the type {kind}, and is no chat model"
            hint = did_you_mean(model, known | built_in)
        else:
            return
        self.warnings.append(Notice(code, f"{problem}, so pi would pick another", claim.address, claim.origin, hint))

    def check_users_default(self) -> None:
        """The default that the user chose may be a model that this run removes."""
        settings = self.value(files.SETTINGS)
        name, model = str(settings.get("defaultProvider")), str(settings.get("defaultModel"))
        before = lookup(self.drafts[Kind.VALUE, files.MODELS].document.get(()), ("providers", name))
        after = lookup(self.value(files.MODELS), ("providers", name))
        release = self.context.release
        is_removed = model in catalog.listed(release, before) - catalog.listed(release, after)
        declared = self.claim_at.get((files.SETTINGS, files.DEFAULT_MODEL))
        is_checked_already = declared is not None and declared.value == f"{name}/{model}"
        if is_removed and not is_checked_already and model not in (catalog.built_in(release, name) or ()):
            message = f"this run removes {name}/{model}, your default model, so pi will start with some other"
            hint = "choose another with /model in pi"
            self.warnings.append(Notice("default-removed", message, ("models", "default"), hint=hint))

    def check_mcp(self) -> None:
        context = self.context
        if (data := context.live.document(files.MCP).data) is not None:
            try:
                mcp.require_strict_json(context.root, data, context.version)
            except ReconcileError as error:
                self.errors += error.notices
        for name, server in as_map(self.value(files.MCP).get(mcp.SERVERS)).items():
            path = (mcp.SERVERS, name)
            if (files.MCP, *path) not in self.claim_at:
                continue
            judge = mcp.faults_in_project if context.project else mcp.faults
            for place, message in judge(server, context.version):
                inner = (*path, *map(str, place))
                self.errors.append(
                    self.notice("invalid-server", f"pi would drop this server: {message}", files.MCP, inner)
                )


def _named(document: Json, place: list[str | int]) -> Path:
    """A validator's path, with a model's name in place of its index."""
    path = []
    for part in place:
        document = document[part] if not isinstance(document, dict) else document.get(str(part))
        is_row = isinstance(part, int) and isinstance(document, dict)
        path.append((files.row_name(document) if is_row else None) or str(part))
    return tuple(path)
