"""Deciding what may go into git.

Masking can afford to hide too much. Here each false alarm costs the user a file, so of what redaction would hide,
what is plainly code or a placeholder is let through.
"""

import re
from collections.abc import Iterator

from reconciler.documents import parsing
from reconciler.documents.values import Json, Path
from reconciler.secrets import detect, redactor

_PLACEHOLDER = (
    r"(?i)(?<![a-z0-9])(your|example|sample|placeholder|changeme|redacted|hidden)(?![a-z0-9])"
    r"|^(\w{1,8}[-_]){0,3}[x*]{3,}$|\.\.\.|\u2026|^<.*>$|\$[({]|\{\{|^\{\w+\}$|^(\w+:)?\$[A-Za-z_]\w*$"
    r"|^(user(name)?:)?(pass(word)?|token|secret)$"
)
_PATH = r"(~|\.{1,2}|\$HOME|\$\{HOME\})/\S*|/[\w@. /-]+\.\w+|/(home|Users|usr|opt|etc|var|tmp|nix|run)/[\w@. /-]*"
_KEY_CHORD = r"((ctrl|alt|shift|super|cmd|meta)\+)+\S{1,10}"
_VERSION = r"[~^>=]*\d+(\.[\dx]+){1,2}"
_FETCH_MODE = "same-origin|include|omit"  # what `credentials` takes in fetch()
_SECRET_HINT = r"(?i)key|token|secret|pass|pwd|credential|auth(?!or\b)|cookie|session|signature|private"
_NOT_AN_API_KEY = r"(?i)(?!.*(api|access|secret|private|auth|license|master|service|app)[-_]?keys?$).*keys?"
_DESCRIBES_A_LOGIN = ("type", "provider", "method", "mode", "scheme")
_CODE = (".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".py", ".go", ".rs", ".rb", ".swift", ".java", ".md")


class Screen:
    """Remembers the secrets that it has met, to find them again where nothing marks them."""

    def __init__(self) -> None:
        self._known: set[str] = set()

    def learn(self, value: Json, path: Path = ()) -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                self.learn(inner, (*path, key))
        elif isinstance(value, str) and path and _is_named_secret(value, path):
            self.learn_secret(value)

    def learn_logins(self, value: Json, name: str = "") -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                self.learn_logins(inner, key)
        else:
            self.learn(value, ("token" if name in ("access", "refresh") else name,))

    def learn_secret(self, secret: str) -> None:
        secret = detect.without_scheme(secret)
        is_a_word = secret.isalpha() and len(secret) < 16
        if len(secret) >= 8 and not is_a_word and detect.is_literal_secret(secret):
            self._known.add(secret)
            redactor.learn_secret(secret)

    def learn_file(self, data: bytes) -> None:
        """From JSON, or from the `NAME=value` lines of a .env file."""
        lines = re.findall(r"(?m)^(?:export )?(\w+)=[\"']?([^\s\"']+)", parsing.decode(data))
        self.learn(as_json(data) or dict(lines))

    def in_value(self, value: Json, path: Path) -> bool:
        """Whether a JSON value, found at `path`, is or holds a secret."""
        if isinstance(value, dict):
            return any(self.in_text(key) or self.in_value(inner, (*path, key)) for key, inner in value.items())
        if isinstance(value, list):
            flags = [before if isinstance(before, str) and before[:1] == "-" else None for before in [None, *value]]
            places = [(*path, flag) if flag and re.fullmatch(r"[\w-]+", flag) else path for flag in flags]
            return any(map(self.in_value, value, places))
        if not isinstance(value, str):
            return type(value) is int and redactor.mask_value(value, path) == redactor.MASK
        if self.in_text(value) or _is_named_secret(value, path):
            return True
        if detect.is_reference(value) or re.fullmatch(_PATH, value):
            return False
        # A commit and a host name look random, and are public.
        rest = re.sub(r"[@#][0-9a-f]{7,40}\b|://[^/\s]+|sha256:\w+", " ", value)
        if "env" in path[-2:] or "headers" in path[-2:] or "args" in path[-2:] or path[-1:] == ("url",):
            return detect.is_opaque(rest) or value.startswith("!")
        return detect.looks_random(rest)

    def in_file(self, name: str, data: bytes) -> bool:
        text = parsing.decode(data.replace(b"\0", b""))  # so that UTF-16 is searched too
        if self.in_text(text, is_code=name.endswith(_CODE)):
            return True
        is_manifest = re.search(r"(package(-lock)?|schema|tsconfig)\.json$", name)
        return name.endswith((".json", ".jsonc")) and not is_manifest and _names_a_secret(as_json(data), ())

    def first_line(self, name: str, data: bytes) -> int:
        """Where a file's first secret stands; 0 where no one line shows it."""
        return next((number for number, line in enumerate(data.split(b"\n"), 1) if self.in_file(name, line)), 0)

    def in_text(self, text: str, *, is_code: bool = False) -> bool:
        if any(secret in text for secret in self._known):
            return True
        if any(not _is_placeholder(found[0]) for found in re.finditer(detect.ISSUED_TOKEN, text)):
            return True
        quoted = re.findall(r"[\"'`]([A-Za-z0-9]{32,128})[\"'`]", text)
        if any(detect.looks_random(run) and run not in (run.lower(), run.upper()) for run in quoted):
            return True
        return any(_is_real(before, hidden, is_code) for before, hidden in _masked_parts(text))


def as_json(data: bytes) -> Json:
    try:
        return parsing.parse(data, parsing.Dialect.ALL_COMMENTS).value
    except parsing.DocumentError:
        return None


def _names_a_secret(value: Json, path: Path) -> bool:
    if isinstance(value, dict):
        return any(_names_a_secret(inner, (*path, key)) for key, inner in value.items())
    if isinstance(value, list):
        return any(_names_a_secret(inner, path) for inner in value)
    return isinstance(value, str) and _is_named_secret(value, path) and not _is_placeholder(value)


def _is_named_secret(value: str, path: Path) -> bool:
    if not path or not detect.is_literal_secret(value) or re.fullmatch(f"{_PATH}|{_KEY_CHORD}|x+", value):
        return False
    if path[-3:] == ("providers", value, "apiKey"):  # a local server's own name
        return False
    name, parent = path[-1], "".join(path[-2:-1])
    if detect.is_secret_name(name):
        return True
    if parent in ("env", "headers"):
        is_plain = re.fullmatch(r"\d{1,6}|https?://\S+", value)
        return bool(re.search(_SECRET_HINT, name)) and not is_plain
    is_ours = path[-3:-2] in (("providers",), ("mcp",), ("mcpServers",))  # the parent is a name that the user chose
    return detect.is_secret_name(parent) and name not in _DESCRIBES_A_LOGIN and not is_ours


def _is_placeholder(text: str) -> bool:
    return bool(re.search(_PLACEHOLDER, text)) and not re.search(r"[A-Za-z0-9]{20}", re.sub("[xX]{4,}", "", text))


def _masked_parts(text: str) -> Iterator[tuple[str, str]]:
    """Each piece that redaction hides, with the text that leads up to it on its line."""
    pieces = redactor.mask_patterns(text).split(redactor.MASK)
    start = len(pieces[0])
    for count, piece in enumerate(pieces[1:], 2):
        end = len(text) - len(piece) if count == len(pieces) else text.find(piece, start + 1)
        yield text[max(start - 200, 0) : start].rpartition("\n")[2], text[start:end]
        start = end + len(piece)


def _is_real(before: str, hidden: str, is_code: bool) -> bool:
    if _is_placeholder(hidden) or re.fullmatch(f"{_PATH}|{_KEY_CHORD}|{_VERSION}|{_FETCH_MODE}", hidden):
        return False
    if url := re.search(r"(\w+://[^\s\"']*/)$", before):  # a long id in a path, as most links have
        return bool(re.search(r"(?i)hook|mcp|bot|token|key|api|/v\d/", url[1])) and not url[1].startswith("op:")
    named = re.search(r"([\w-]+)\\?[\"']?[ \t]*[=: ][ \t]*([\"']?)$", before)
    if not named or not detect.is_secret_name(named[1]) or named[1].lower() == "bearer":
        return True
    if detect.is_opaque(hidden):
        return True
    is_in_url = re.search(r"[?&][\w-]+=$", before)
    if re.fullmatch(_NOT_AN_API_KEY, named[1]) and not is_in_url:  # a key of a map, or of the keyboard
        return False
    if is_code and not named[2] and not is_in_url:  # a name or an expression, unless it has digits
        return bool(re.fullmatch(r"(?=.*\d)[\w+/=-]{8,}", hidden))
    return len(hidden) >= 4 and not (is_code and " " in hidden)
