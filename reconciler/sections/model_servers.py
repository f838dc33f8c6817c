"""A provider's server as a source: which ones a profile has, and asking them with the keys that a run may send."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import NamedTuple

from reconciler.documents.values import Json, as_map
from reconciler.engine.machine.live import Live
from reconciler.pi import files, interpolation
from reconciler.pi.secret_files import key_in, readable
from reconciler.profile.layers import Profile, YamlValue
from reconciler.profile.lockfile import Locks
from reconciler.secrets import detect, redactor
from reconciler.sections.secret_references import key_file_for
from reconciler.sections.setups import with_keys_apart
from reconciler.servers.listing import Listing, Models, is_loopback, last_answer, origin_of, why_not_askable
from reconciler.system.errors import Address, Notice, ReconcileError

CODE = "model-server"
ANTHROPIC_APIS = ("anthropic", "anthropic-messages")


class Trust(Enum):
    """What a run may do to get a provider's key, and where it may send it."""

    DRY_RUN = auto()  # No command runs, and a key goes only to the origin that this machine's pi has for it.
    LOOKUP = auto()  # A command runs only if this machine's pi has it already.
    FULL = auto()


class Server(NamedTuple):
    name: str
    provider: Json  # Its fields, as in models.json or a profile.
    written: YamlValue | None = None  # Its `discover`.
    setup: str = ""  # The one that gives it a key or headers of its own, for which it may list other models.

    @property
    def address(self) -> Address:
        return "providers", self.name

    @property
    def url(self) -> str:
        return str(self.provider["baseUrl"]).rstrip("/")

    @property
    def list_name(self) -> str:
        """What its last answer and its pin are known by, together with its `url`."""
        return f"{self.name}@{self.setup}" if self.setup else self.name

    @property
    def is_pinnable(self) -> bool:
        """A server on loopback is each machine's own."""
        return not (why_not_askable(self.provider.get("baseUrl")) or is_loopback(self.url))

    @property
    def lock_key(self) -> str:
        """A pin holds only the chosen models, so other patterns need another pin."""
        patterns = [*(f"+{each}" for each in self.globs("include")), *(f"-{each}" for each in self.globs("exclude"))]
        return " ".join([f"{self.url}#{self.list_name}", *patterns])

    def chosen(self, models: Models) -> Models:
        include, exclude = self.globs("include") or ["*"], self.globs("exclude")

        def matches(model: str, globs: list[str]) -> bool:
            spellings = (model.lower(), model.lower().removesuffix(":latest"))
            return any(fnmatchcase(spelling, glob.lower()) for glob in globs for spelling in spellings)

        return {name: facts for name, facts in models.items() if matches(name, include) and not matches(name, exclude)}

    def notice(self, message: str, hint: str = "", code: str = CODE) -> Notice:
        return Notice(code, message, self.address, self.written.origin if self.written else None, hint)

    def globs(self, key: str) -> list[str]:
        globs = as_map(self.provider.get("discover")).get(key, [])
        return [globs] if isinstance(globs, str) else sorted(globs)


def fields_in(profile: Profile) -> dict[str, Json]:
    """Each provider's fields across the layers."""
    return {name: as_map(_plain(provider)) for name, provider in profile.merged("providers").items()}


def declared_in(profile: Profile) -> list[Server]:
    """The providers that say `discover`, whether or not their baseUrl will do."""
    servers = []
    for name, provider in with_keys_apart(profile).merged("providers").items():
        if (discover := provider.inner.get("discover")) and discover.value is not False:
            keys = filter(None, (provider.inner.get("apiKey"), *provider.inside("headers").values()))
            servers.append(Server(name, _plain(provider), discover, max((key.layer.setup for key in keys), default="")))
    return servers


def to_pin_in(profile: Profile) -> dict[str, Server]:
    """By `lock_key`. `profile` has every overlay and setup. Each is taken alone, since it may give another baseUrl."""
    found = {}
    for conditions, setup in [((), ""), *((layer.conditions, layer.setup) for layer in profile.layers if layer.keys)]:
        met = {when.origin for when in conditions}
        layers = [layer for layer in profile.layers if all(when.origin in met for when in layer.conditions)]
        for server in declared_in(Profile([layer for layer in layers if layer.setup in ("", setup)])):
            if server.is_pinnable:
                found[server.lock_key] = server
    return found


def pin_of(server: Server, locks: Locks) -> Models | None:
    return locks.models_of(server.lock_key, server.written) if server.written and server.is_pinnable else None


def current(server: Server, locks: Locks) -> Models | None:
    """Its pin, or else its last answer."""
    if (pin := pin_of(server, locks)) is not None:
        return pin
    last = last_answer(server.list_name, server.url)
    return server.chosen(last.models) if last else None


def _plain(field: YamlValue) -> Json:
    if field.merged is not None:
        return {key: _plain(inner) for key, inner in field.merged.items()}
    if field.is_reference and isinstance(path := field.value.get("fromFile"), str):
        return {"fromFile": field.resolve(path)}
    return field.value


class Keys(NamedTuple):
    headers: Mapping[str, str]
    secrets: Sequence[str]
    lacking: str = ""  # Why not all that pi would send is here.


def keys_for(server: Server, live: Live, trust: Trust) -> Keys:
    """The headers that pi would send, as far as this run may have them."""
    known = as_map(as_map(readable(live.root, files.MODELS).get("providers")).get(server.name))
    is_known_origin = origin_of(known.get("baseUrl")) == origin_of(server.url)
    login = as_map(readable(live.root, files.AUTH).get(server.name)).get("key") if is_known_origin else None
    known = known if is_known_origin else {}
    # pi has the user's own key and headers beside the declared ones, and a login outranks any key.
    wanted: dict[Address, Json] = {("apiKey",): login or server.provider.get("apiKey") or known.get("apiKey")}
    for fields in (known, server.provider):
        wanted |= {("headers", name): value for name, value in as_map(fields.get("headers")).items()}
    known_texts = (login, known.get("apiKey"), *as_map(known.get("headers")).values())
    values, lacking = {}, ""
    for keys, written in wanted.items():
        is_command = isinstance(written, str) and written.startswith("!")
        if not written:
            continue
        if isinstance(written, str) and detect.is_dummy(written):
            values[keys] = written
        elif trust is Trust.DRY_RUN and not is_known_origin:
            lacking = "a dry run sends no key to an address that is new to this machine"
        elif is_command and (trust is Trust.DRY_RUN or (trust is Trust.LOOKUP and written not in known_texts)):
            lacking = f"only an apply runs the command for its {keys[-1]}"
        elif value := _value_of(written, (*server.address, *keys), live):
            values[keys] = value
        else:
            lacking = f"its {keys[-1]} is not set on this machine" if not is_command else "its key command failed"
    secrets = [value for keys, value in values.items() if value != wanted[keys] or detect.is_real_key(keys[-1], value)]
    redactor.learn_secret(*secrets)
    headers = _carrying(values.pop(("apiKey",), ""), server.provider)
    headers |= {name.lower(): value for (_, name), value in values.items()}
    return Keys(headers, [each for each in secrets if detect.looks_random(each)], lacking)


def _value_of(written: Json, address: Address, live: Live) -> str:
    if not isinstance(written, dict):
        return interpolation.resolve(str(written), live.environment)
    if "fromFile" in written:
        return key_in(str(written["fromFile"])).removeprefix("\ufeff")
    variable = str(written.get("fromEnv"))
    return live.environment.get(variable, "").strip() or key_in(key_file_for(live.state_dir, variable, address))


def _carrying(key: str, provider: Json) -> dict[str, str]:
    bearer = {"authorization": f"Bearer {key}"} if key else {}
    if provider.get("api") not in ANTHROPIC_APIS:
        return bearer
    own = {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
    return own | bearer if provider.get("authHeader") else own


def ask(
    servers: Sequence[tuple[Server, Keys]], *, afresh: bool = False, may_load: bool = False
) -> list[Listing | Notice]:
    """Each one's answer, or why there is none. Nothing is remembered."""
    if not servers:
        return []
    from reconciler.servers.readers import ServerQuery, ask_all

    questions = []
    for server, keys in servers:
        # pi adds /v1 to the baseUrl for Anthropic's API.
        base = f"{server.url}/v1" if server.provider.get("api") in ANTHROPIC_APIS else server.url
        earlier = last_answer(server.list_name, server.url)
        questions.append(ServerQuery(base, keys.headers, earlier, afresh, may_load, keys.secrets))
    answers: list[Listing | Notice] = []
    for (server, keys), answer in zip(servers, ask_all(questions), strict=True):
        if isinstance(answer, Listing):
            answers.append(answer)
        else:
            hint = keys.lacking if keys.lacking and answer.status else answer.hint
            answers.append(server.notice(f"{server.url} {answer}", hint))
    return answers


def ask_with_keys(servers: Sequence[tuple[Server, Keys]], *, may_load: bool = False) -> list[Listing | Notice]:
    """Ask afresh. One whose key is lacking is not asked, since it might give another list."""
    with_keys = [(server, keys) for server, keys in servers if not keys.lacking]
    answers = iter(ask(with_keys, afresh=True, may_load=may_load))
    return [not_asked(server, keys) if keys.lacking else next(answers) for server, keys in servers]


def not_asked(server: Server, keys: Keys) -> Notice:
    return server.notice(f"{server.url} was not asked, since {keys.lacking}")


def chosen_now(server: Server, keys: Keys) -> Models:
    """For a command that fails without the server's answer."""
    (answer,) = ask_with_keys([(server, keys)])
    if isinstance(answer, Notice):
        raise ReconcileError(answer)
    return server.chosen(answer.models)
