"""What a server says of its models, and its place in the download cache.

All that a server or a lock file says passes through `sound`, so it can never set a URL, a header, a key or a command.
"""

import json
import os
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from reconciler.disk import REAL
from reconciler.documents.values import Json, as_map
from reconciler.system import folders
from reconciler.system.wording import counted

Facts = dict[str, Json]  # Fields of a row in models.json, and any of the marks below.
Models = dict[str, Facts]  # By id.

NO_TOOLS = "noTools"  # The server says that the model cannot call tools.
ASSUMED = "contextAssumed"  # `contextWindow` is the least that such a server gives, since it has not told.
UNREAD = "unread"  # The server lists the model, but has not said what it is.
MARKS = (NO_TOOLS, ASSUMED, UNREAD)
PRICES = ("input", "output", "cacheRead", "cacheWrite")

OLLAMA, LLAMA_CPP, ROUTER = "Ollama", "llama.cpp", "a llama.cpp router"
LM_STUDIO, VLLM, LITELLM = "LM Studio", "vLLM", "LiteLLM"
ANTHROPIC, OTHER = "an Anthropic-compatible server", "an OpenAI-compatible server"


class Listing(NamedTuple):
    kind: str
    models: Models
    memo: Json = None  # What its reader learnt with further requests, and need not ask again.
    path: str = ""  # Where the server lists its models, so that the next request goes straight there.

    def find(self, model: str) -> Facts | None:
        """Ollama takes a name without a tag for `NAME:latest`."""
        return self.models.get(model, self.models.get(f"{model}:latest"))


def size(value: Json) -> int | None:
    """A number of tokens, or None for anything else."""
    return int(value) if type(value) in (int, float) and 1 <= value < 2**31 else None


def sound(models: Json) -> Models:
    """Only the ids that are plain text, each with only the facts that we know and that pi accepts."""
    plain = (each for each in as_map(models) if isinstance(each, str) and each.isprintable() and 0 < len(each) <= 300)
    return {model: _sound_facts(as_map(models[model])) for model in sorted(plain)}


def _sound_facts(said: Facts) -> Facts:
    facts: Facts = {key: size(said[key]) for key in ("contextWindow", "maxTokens") if size(said.get(key))}
    if said.get("input") == ["text", "image"]:
        facts["input"] = said["input"]
    facts |= {key: True for key in ("reasoning", *MARKS) if said.get(key) is True}
    cost = {key: as_map(said.get("cost")).get(key, -1) for key in PRICES}
    if all(type(price) in (int, float) and 0 <= price < 10**6 for price in cost.values()) and any(cost.values()):
        facts["cost"] = cost
    return facts


def summary(models: Models) -> str:
    """A list in a few words, where a package has its version."""
    return f"{counted(len(models), 'model')} ({folders.short_name(json.dumps(models, sort_keys=True))[:7]})"


def origin_of(url: Json) -> tuple[str, str, int] | None:
    """The scheme, host and port of an HTTP address; None for any other value."""
    try:
        parts = urlsplit(url if isinstance(url, str) else "")
        usual_port = {"http": 80, "https": 443}[parts.scheme]
        return (parts.scheme, parts.hostname, parts.port or usual_port) if parts.hostname else None
    except (KeyError, ValueError):
        return None


def why_not_askable(url: Json) -> str:
    if origin_of(url) is None:
        return "must start with http:// or https://, and name a host"
    parts = urlsplit(url)
    return "cannot hold a login, a `?` or a `#`" if "@" in parts.netloc or "?" in url or "#" in url else ""


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def last_answer(provider: str, url: str) -> Listing | None:
    """A damaged file counts as no answer."""
    try:
        stored = Listing(**json.loads(REAL.read(_cache_file(provider, url)) or b""))
    except (OSError, ValueError, TypeError):
        return None
    return stored._replace(models=sound(stored.models))


def remember(provider: str, url: str, listing: Listing) -> None:
    """An unchanged answer leaves the file alone, since `status` and `watch` look at its time."""
    path, data = _cache_file(provider, url), json.dumps(listing._asdict(), sort_keys=True).encode()
    if REAL.read(path) != data:
        folders.replace_file(path, data)


def _cache_file(provider: str, url: str) -> str:
    """Two providers may have one server, and keys that see different models."""
    return os.path.join(folders.cache_dir(), "models", folders.short_name(f"{url}#{provider}"))
