"""The one step between our data and any output: secrets are masked and control characters made visible."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from reconciler.documents import parsing
from reconciler.secrets import context, detect, names, scan
from reconciler.secrets.scope import known_secrets

MASK = "(hidden)"

_SHORTEST_KNOWN = 8
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_JSON_TOKEN = r'"(?:[^"\\]|\\.)*+"|//.*|/\*(?s:.*?)\*/|-?\d[\d.eE+-]*'
_LONGEST_PLAIN_ARGUMENT = 500
_PLAIN_ARGUMENT = (
    r"--?[a-zA-Z][a-z-]{0,30}|[a-z]{1,10}|\d{1,5}|\.|(?:~|\.{1,2})?/[^=]*|[\w./-]+\.(?:[cm]?js|ts|py|json|sh)"
    r"|@[a-z-]+/[a-z0-9-]+(?:@[\w.]+)?|(?=[a-z/-]*(?:mcp|server))[a-z/-]++(?:@[\w.]+)?|\w+://\S+"
)


def learn(value: Any, path: Sequence[str] = ()) -> None:
    """Note the secrets in a JSON value, to mask them in any later text."""
    for place, secret in _secrets(value, tuple(path)):
        # A local server's dummy key is often its own name.
        is_a_name_too = any(secret.lower() in name.lower() for name in place)
        says = names.what_it_says(place[-1])
        # `"sortKey": "providers"` must not hide that word in our own messages.
        is_a_word = secret.isalpha() and len(secret) < 16 and (says < names.Says.KEY or detect.is_placeholder(secret))
        if detect.looks_random(secret) or (says >= names.Says.MAYBE and not is_a_name_too and not is_a_word):
            learn_secret(secret)


def learn_secret(*secrets: str) -> None:
    for text in (*secrets, *map(detect.without_scheme, secrets)):
        if len(text) >= _SHORTEST_KNOWN and not detect.is_dummy(text):
            known_secrets.get(set()).add(text)


def mask_text(text: str, *, is_users: bool = False) -> str:
    """Hide the secrets that this run knows, and whatever marks itself as one. In a user's text, a hint will do."""
    for secret in sorted((secret for secret in known_secrets.get(()) if secret in text), key=len, reverse=True):
        text = text.replace(secret, MASK)
    spans = [finding[:2] for finding in scan.findings(text)]
    if is_users or (" " in text and re.search(names.NAME_PART, text.lower())):
        spans += [each[:2] for each in context.findings(text) if is_users or each.sign is scan.Sign.NEARBY]
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def mask_file_text(text: str, file: str = "") -> str:
    """A whole file. Its structure marks more than its names do, and what a capture would leave out is hidden too."""
    from reconciler.secrets.screen import named_secrets

    for secret in named_secrets(file, parsing.encode(text), text):
        text = text.replace(secret, MASK)
    try:
        value = parsing.parse(parsing.encode(text), parsing.Dialect.ALL_COMMENTS).value
    except parsing.DocumentError:
        return mask_text(text, is_users=True)
    pairs = zip(_leaves(value), _leaves(_by_place(value)), strict=True)
    hidden = {raw: masked for raw, masked in pairs if raw != masked}

    def replaced(token: re.Match[str]) -> str:
        raw = json.loads(token[0]) if token[0][0] != "/" else None
        return json.dumps(hidden[raw], ensure_ascii=False) if raw in hidden else token[0]

    return mask_text(re.sub(_JSON_TOKEN, replaced, text) if hidden else text, is_users=True)


def mask_value(value: Any, path: Sequence[str] = ()) -> Any:
    """A copy of a JSON value, found at `path`, that is safe to show."""
    return _by_text(_by_place(value, path))


def _by_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {mask_text(key): _by_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_by_text(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):  # `1e999`, which pi too saves as null
        return None
    return mask_text(value, is_users=" " in value) if isinstance(value, str) else value


def _by_place(value: Any, path: Sequence[str] = ()) -> Any:
    """Hide what is a secret because of where it stands."""
    if isinstance(value, dict):
        return {key: _by_place(item, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        if path and path[-1] == "args":
            return [_mask_argument(item, before) for before, item in zip([None, *value], value, strict=False)]
        return [_by_place(item, path) for item in value]
    if not isinstance(value, str):
        return MASK if detect.is_pin(value, path) else value
    is_random = len(value) >= 20 and detect.is_random(value) and not any(map(names.is_public, path[-2:]))
    if is_random or _is_secret_at(value, path):
        return MASK
    return _mask_endpoint(value) if path and re.search(r"^(url|baseUrl)$|[Hh]ook|HOOK", path[-1]) else value


def _is_secret_at(value: str, path: Sequence[str]) -> bool:
    if names.holds_secret(path) or "".join(path[-1:]).lower() in ("pass", "pwd"):
        return detect.is_literal_secret(value)
    return detect.is_key_at(value, path)


def visible(text: str) -> str:
    """Spell out the characters that a terminal would obey. Tabs and line feeds stay."""
    return re.sub(_CONTROL, lambda found: found[0].encode("unicode_escape").decode(), text)


def scrub(text: str) -> str:
    """Text that is safe for a terminal or a log."""
    return visible(mask_text(text))


def _leaves(value: Any) -> Iterator[Any]:
    """Each leaf, in order."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        for item in items:
            yield from _leaves(item)
    else:
        yield value


def _secrets(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, str | dict | list):
                yield from _secrets(item, (*path, key))
    elif isinstance(value, list):
        for before, item in zip([None, *value], value, strict=False):
            yield from _secrets(item, (*path, str(before)) if _is_secret_flag(before) else path)
    elif isinstance(value, str) and _is_secret_at(value, path):
        yield path, value


def _is_secret_flag(argument: Any) -> bool:
    return isinstance(argument, str) and bool(re.fullmatch(r"-[\w-]+", argument)) and names.is_secret_name(argument)


def _mask_endpoint(text: str) -> str:
    """The URL of a service may be its own key: a part of its path, or a parameter of any name."""

    def masked(part: re.Match[str]) -> str:
        return MASK if detect.looks_generated(part[0], barely=True) and not detect.is_reference(part[0]) else part[0]

    host = re.match(r"https?://[^/?]*", text)
    return host[0] + re.sub(r"[^/?&=#]+", masked, text[host.end() :]) if host else text


def _mask_argument(argument: Any, before: Any) -> Any:
    """Any argument can be a key, so only those that are plainly something else are shown."""
    if not isinstance(argument, str):
        return _by_place(argument)
    if _is_secret_flag(before):
        return MASK if detect.is_literal_secret(argument) else argument
    if len(argument) > _LONGEST_PLAIN_ARGUMENT:
        return MASK
    if named := re.fullmatch(r"(?s)(--?[a-z-]+|[A-Z_]+|[A-Za-z-]+(?=:(?!//)))(=|: ?)(.+)", argument):
        return named[1] + named[2] + str(_mask_argument(named[3], "--" + named[1]))
    plain = re.fullmatch(_PLAIN_ARGUMENT, argument) or detect.is_reference(argument)
    return _mask_endpoint(argument) if plain else MASK
