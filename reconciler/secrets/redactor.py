"""The one step between our data and any output: secrets are masked and control characters made visible."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from reconciler.documents import parsing
from reconciler.secrets import detect
from reconciler.secrets.scope import known_secrets

MASK = "(hidden)"

_SHORTEST_KNOWN = 8
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_PLAIN_ARGUMENT = (
    r"--?[a-zA-Z][a-z-]{0,30}|[a-z]{1,10}|\d{1,5}|\.|(?:~|\.{1,2})?/[^=]*|[\w./-]+\.(?:[cm]?js|ts|py|json|sh)"
    r"|@[a-z-]+/[a-z0-9-]+(?:@[\w.]+)?|[a-z/-]*(?:mcp|server)[a-z/-]*(?:@[\w.]+)?|\w+://\S+"
)


def learn(value: Any, path: Sequence[str] = ()) -> None:
    """Note the secrets in a JSON value, to mask them in any later text."""
    for place, secret in _secrets(value, tuple(path)):
        is_a_name_too = any(secret.lower() in name.lower() for name in place)  # as a local server's dummy key may be
        if detect.looks_random(secret) or (detect.is_secret_name(place[-1]) and not is_a_name_too):
            learn_secret(secret)


def learn_secret(*secrets: str) -> None:
    for text in (*secrets, *map(detect.without_scheme, secrets)):
        if len(text) >= _SHORTEST_KNOWN and not detect.is_dummy(text):
            known_secrets.get(set()).add(text)


def mask_text(text: str) -> str:
    for secret in sorted((secret for secret in known_secrets.get(()) if secret in text), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return mask_patterns(text)


def mask_patterns(text: str) -> str:
    """Mask what marks itself as a secret: by its shape, the name before it, or its place in a URL."""
    is_one_word = " " not in text and ":" not in text and "=" not in text  # as most names and paths are
    for pattern in [_token_pattern()] if is_one_word else _patterns():
        text = pattern.sub(_mask_match, text)
    return text


def mask_file_text(text: str) -> str:
    """A whole file. Where it is JSON, its structure marks more secrets than its lines do."""
    try:
        value = parsing.parse(parsing.encode(text), parsing.Dialect.ALL_COMMENTS).value
    except parsing.DocumentError:
        return mask_text(text)
    for raw, masked in zip(_leaves(value), _leaves(mask_value(value)), strict=False):
        if raw != masked:
            for spelling in {json.dumps(raw), json.dumps(raw, ensure_ascii=False)}:
                text = text.replace(spelling, json.dumps(masked, ensure_ascii=False))
    return mask_text(text)


def mask_value(value: Any, path: Sequence[str] = ()) -> Any:
    """A copy of a JSON value, found at `path`, that is safe to show."""
    if isinstance(value, dict):
        return {mask_text(key): mask_value(item, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        if path and path[-1] == "args":
            return [_mask_argument(item, before) for before, item in zip([None, *value], value, strict=False)]
        return [mask_value(item, path) for item in value]
    if isinstance(value, str):
        if detect.holds_secret(path) and detect.is_literal_secret(value):
            return MASK
        return mask_text(_mask_endpoint(value) if path and path[-1] in ("url", "baseUrl") else value)
    if isinstance(value, float) and not math.isfinite(value):  # `1e999`, which pi too saves as null
        return None
    is_pin = type(value) is int and value > 999 and path and detect.is_secret_name(path[-1])
    return MASK if is_pin else value


def visible(text: str) -> str:
    """Spell out the characters that a terminal would obey. Tabs and line feeds stay."""
    return re.sub(_CONTROL, lambda found: found[0].encode("unicode_escape").decode(), text)


def scrub(text: str) -> str:
    """Text that is safe for a terminal or a log."""
    return visible(mask_text(text))


def _leaves(value: Any) -> Iterator[Any]:
    """Each leaf, in order."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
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
    elif isinstance(value, str) and detect.holds_secret(path) and detect.is_literal_secret(value):
        yield path, value


def _is_secret_flag(argument: Any) -> bool:
    return isinstance(argument, str) and bool(re.fullmatch(r"-[\w-]+", argument)) and detect.is_secret_name(argument)


def _mask_endpoint(text: str) -> str:
    """The URL of a service may be its own key: a part of its path, or a parameter of any name."""

    def masked(part: re.Match[str]) -> str:
        return MASK if detect.is_opaque(part[0]) and not detect.is_reference(part[0]) else part[0]

    host = re.match(r"https?://[^/?]*", text)
    return host[0] + re.sub(r"[^/?&=#]+", masked, text[host.end() :]) if host else text


def _mask_argument(argument: Any, before: Any) -> Any:
    """Any argument can be a key, so only those that are plainly something else are shown."""
    if not isinstance(argument, str):
        return mask_value(argument)
    if _is_secret_flag(before):
        return MASK if detect.is_literal_secret(argument) else mask_text(argument)
    if named := re.fullmatch(r"(?s)(--?[a-z-]+|[A-Z_]+|[A-Za-z-]+(?=:(?!//)))(=|: ?)(.+)", argument):
        return named[1] + named[2] + str(_mask_argument(named[3], "--" + named[1]))
    plain = re.fullmatch(_PLAIN_ARGUMENT, argument) or detect.is_reference(argument)
    return mask_text(_mask_endpoint(argument)) if plain else MASK


@cache
def _token_pattern() -> re.Pattern[str]:
    return re.compile(rf"(?P<secret>{detect.ISSUED_TOKEN})")


@cache
def _patterns() -> list[re.Pattern[str]]:
    """Each has a group `secret`; with a group `name`, it counts only where that is a secret's name.

    With a group `opaque` the syntax says little, so the value must look like a key too.
    """
    word = detect.SECRET_WORD
    name = rf"(?<![\w-])(?=[\w-]{{0,60}}?(?i:{word}))(?P<name>[\w-]{{1,80}}+)"
    quoted = r"\"(?:[^\"\\\n]|\\.)*+\"|'[^'\n]*+'"
    typed_or_spaced = r"(?::[ \t]*\w{1,12})?[ \t]*:?=\s{0,40}[\"'`]?"
    fallback = r"[\"'`\])]{0,2}[ \t]*(?:\|\||\?\?|or\b|[,:])\s{0,40}[\"'`]"
    at_end = r"(?=[ \t]*(?:$|[\"'\r\n#]))"
    with_digits = r"(?=(?:[A-Za-z_+/=.~-]{0,60}+\d++){2})[\w+/=.~-]{20,}+"
    sources = [
        r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----\s*(?P<secret>.*?)(?=\s*-----END|\Z)",
        r"://(?P<secret>(?!git@)[^/\s@:]*+:[^/\s]*|(?!git@)[^/\s@]+)@",
        rf"(?i)[?&][\w-]{{0,40}}(?:{word}|sig|signature)=(?P<secret>[^&\s\"']+)",
        r"://[^\s/]+/(?:[^\s/]*+/){0,8}?(?P<secret>(?![0-9a-f]{40}\b)(?=(?:[A-Za-z]*\d){4})[A-Za-z0-9]{24,})",
        _token_pattern().pattern,
        r"\b(?:Bearer|Basic) (?P<secret>(?=[\w.~+/=-]*[\d_-])[\w.~+/=-]{8,})",
        rf"{name}\\?[\"']?[ \t]*[=:][ \t]*(?P<secret>{quoted})",
        rf"{name}=(?P<secret>[^\s\"'&;,]+)",
        rf"{name}:[ \t]+(?:(?:Bearer|Basic|Token) )?(?P<secret>[^\s\"'`{{\[]{{6,}}){at_end}",
        rf"(?<![\w-])(?P<name>--[\w-]{{1,60}}+) (?P<secret>{quoted}|[^\s\"'-]\S{{5,}})",
        rf"{name}(?:{typed_or_spaced}|{fallback})(?P<secret>(?P<opaque>{with_digits}))(?!\()",
        r"\s(?:-u|--user) [^\s:]+:(?P<secret>[^\s\"']+)",
    ]
    return [re.compile(source) for source in sources]


def _mask_match(found: re.Match[str]) -> str:
    name = found.groupdict().get("name")
    secret = found["secret"]
    quote = secret[0] if secret[:1] in ("'", '"') else ""
    bare = secret.strip(quote) if quote else secret
    if (name and not detect.is_secret_name(name)) or MASK in bare or not detect.is_literal_secret(bare):
        return found[0]
    if found.groupdict().get("opaque") and not detect.is_opaque(secret):
        return found[0]
    start, end = (position - found.start() for position in found.span("secret"))
    return found[0][:start] + quote + MASK + quote + found[0][end:]
