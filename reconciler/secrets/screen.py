"""Deciding what may go into git.

Masking can afford to hide too much. Here each false alarm costs the user a file, so a finding needs evidence.
"""

import re
from enum import Enum, auto

from reconciler.documents import parsing
from reconciler.documents.values import Json, Path
from reconciler.secrets import context, detect, names, redactor, scan, second_opinion, structure
from reconciler.secrets.names import Says
from reconciler.secrets.scan import Sign

_KEY_CHORD = r"((ctrl|alt|shift|super|cmd|meta)\+)+\S{1,10}"
_TYPE = r"(?:[A-Z][a-z]+\d{0,3})+[A-Z][a-z]+"  # Uint8Array
_SLUG = r"[a-z]+\d*([-_./]([a-z]+\d*|\d+))+"
# A URL, a version, a checksum, a colour, a file, or a variable with its source before it.
_PLAIN = (
    r"\w+://\S*|[~^>=v]*\d+(\.[\dx]+){1,2}(-[\w.]+)?|(sha\d+|md5)[-:]\S+|#[0-9a-fA-F]{3,8}|[\w.-]+/[\w./-]+\.[a-z]{2,4}"
    r"|[a-z]+:[A-Z]+(_[A-Z]+)+"
)
_SECRET_HINT = r"(?i)key|token|secret|pass|pwd|credential|auth(?!or\b)|cookie|session|signature|private"
_PROSE = r"(?i)\b(?:the|an?|is|to|of|for|be|must|not|no|or|and|in|pass\w+)\b"
_CODE = (".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".py", ".go", ".rs", ".rb", ".swift", ".java", ".md")

# Only folders inside a skill or an extension count, since the user or the skill itself may be called `test`.
_INSIDE_A_RESOURCE = r"(?:^|/)(?:skills|extensions)/[^/]+/(?:.*/)?"
_TEST_FILE = (
    rf"{_INSIDE_A_RESOURCE}(?:tests?|__tests__|fixtures|testdata)/"
    r"|(?:\.(?:test|spec)\.[cm]?[jt]sx?|_test\.(?:py|go)|(?:^|/)test_\w+\.py)$"
)
_MANUAL = rf"{_INSIDE_A_RESOURCE}(?:(?:docs?|references?|examples?)/.*|README)\.mdx?$"


class _Where(Enum):
    """A plain word after a secret's name is a variable in code, and the secret itself in pi's settings."""

    BINARY = auto()
    CODE = auto()
    FILE = auto()
    SETTING = auto()


class Screen:
    """Remembers the secrets that it has met, to find them again where nothing marks them."""

    def __init__(self) -> None:
        self._known: set[str] = set()

    def learn(self, value: Json, path: Path = ()) -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                self.learn(inner, (*path, key))
        elif isinstance(value, str) and path and _is_named_secret(value, path):
            # Whatever is learnt costs each file that repeats it, so a doubtful name needs a likely value.
            is_likely = names.what_it_says(path[-1]) >= Says.KEY or detect.is_mixed(value)
            if is_likely and not detect.is_placeholder(value):
                self.learn_secret(value)

    def learn_logins(self, value: Json, name: str = "") -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                self.learn_logins(inner, key)
        else:
            self.learn(value, ("apiKey" if name in detect.LOGIN_FIELDS else name,))

    def learn_secret(self, secret: str) -> None:
        secret = detect.without_scheme(secret)
        is_a_word = secret.isalpha() and len(secret) < 16
        if len(secret) >= 8 and not is_a_word and detect.is_literal_secret(secret):
            self._known.add(secret)
            redactor.learn_secret(secret)

    def learn_file(self, data: bytes) -> None:
        """Learn the secrets in a JSON file, or in the `NAME=value` lines of a .env file."""
        lines = re.findall(r"(?m)^(?:export )?(\w+)=[\"']?([^\s\"']+)", parsing.decode(data))
        self.learn(structure.as_json(data) or dict(lines))

    def in_value(self, value: Json, path: Path) -> bool:
        """Whether a JSON value, found at `path`, is or holds a secret."""
        if isinstance(value, dict):
            return any(self.in_text(key) or self.in_value(inner, (*path, key)) for key, inner in value.items())
        if isinstance(value, list):
            return any(map(self.in_value, value, structure.places_of_items(value, path)))
        if not isinstance(value, str):
            return detect.is_pin(value, path)
        if self.in_text(value) or _is_named_secret(value, path):
            return True
        if detect.is_reference(value) or detect.is_path(value):
            return False
        if path and names.is_identifier(path[-1]) and not re.search(f"{_SECRET_HINT}|hook", path[-1]):
            return False
        # A commit and a host name look random, and are public.
        rest = re.sub(r"[@#][0-9a-f]{7,40}\b|://[^/\s]+|sha256:\w+", " ", value)
        if {"env", "headers", "args"} & set(path[-2:]) or (path and re.search("(?i)^url$|webhook", path[-1])):
            return detect.is_opaque(rest) or value.startswith("!")
        return detect.looks_random(rest) and not any(map(names.is_checksum, path[-2:]))

    def in_file(self, name: str, data: bytes, earlier: bytes = b"") -> bool:
        return bool(self.secrets_in(name, data, earlier))

    def secrets_in(self, name: str, data: bytes, earlier: bytes = b"") -> list[str]:
        """Where no one passage is the secret, the file's text stands for it.

        `earlier` is the version that the profile has already. Nothing in it is a reason to ask for a second opinion.
        """
        if not second_opinion.is_archive(data):
            return self._in_plain_file(name, data, earlier)
        members = second_opinion.members_of(name, data)
        if members is None or any(names.is_login_file(member) for member, _ in members):
            return [_text_of(data)]
        return [secret for member in members for secret in self._in_plain_file(*member)]

    def first_line(self, name: str, data: bytes) -> int:
        """Where a file's first secret stands; 0 where no one line shows it."""
        text = _text_of(data)
        starts = [text.index(secret) for secret in self._found(text, _where(name, data), name) if secret in text]
        return text.count("\n", 0, min(starts)) + 1 if starts else 0

    def in_text(self, text: str) -> bool:
        """Whether a name or a value in pi's settings holds a secret."""
        return bool(self._found(text, _Where.SETTING))

    def _in_plain_file(self, name: str, data: bytes, earlier: bytes = b"") -> list[str]:
        text = _text_of(data)
        if names.is_secret_file(name) and _is_bare_key(name, text):
            return [text]
        found = self._found(text, _where(name, data), name, _text_of(earlier))
        is_binary_list = data.startswith(b"bplist")
        if is_binary_list or re.search(f"{names.NAME_PART}|access|refresh", text.lower()):  # or no name could tell
            for path, value in structure.named_values(name, data, text):
                if _is_secret_at(value, path) and not _is_a_sample(value, path[-1], name):
                    found.append(value)
                elif is_binary_list:
                    found += self._found(value, _Where.FILE, name)
        return found

    def _found(self, text: str, where: _Where, file: str = "", earlier: str = "") -> list[str]:
        found = [(text[each.start : each.end], each.sign, each.name) for each in scan.findings(text)]
        found += [(secret, Sign.SHAPE, "") for secret in second_opinion.secrets_in(text, earlier)]
        if where is not _Where.BINARY:
            found += [(secret, Sign.SHAPE, "") for secret in context.secrets_in(text)]
        return [secret for secret in self._known if secret in text] + [
            value
            for value, sign, name in found
            if _is_evidence(value, sign, name, where)
            and not _is_a_sample(value, name, file)
            and not _is_a_providers_name(value, text)
        ]


def _text_of(data: bytes) -> str:
    return parsing.decode(data.replace(b"\0", b""))  # Without its zero bytes, UTF-16 can be searched too.


def _is_a_providers_name(value: str, text: str) -> bool:
    """An extension that registers a provider with no need for a key often gives its name as the key."""
    return any(f"registerProvider({quote}{value}{quote}" in text for quote in "\"'")


def _is_a_sample(value: str, name: str, file: str) -> bool:
    """Tests and manuals are full of made-up keys. A manual may hold someone's real password, which is made up too."""
    if re.search(_TEST_FILE, file):
        return detect.is_made_up(value)
    if not re.search(_MANUAL, file):
        return False
    is_password = names.what_it_says(name) is Says.PASSWORD or name in ("pass", "pwd") or (not name and ":" in value)
    return detect.is_famous_password(value) if is_password else detect.is_made_up(value)


def _where(name: str, data: bytes) -> _Where:
    if b"\0\0" in data:  # text in UTF-16 has single zeros
        return _Where.BINARY
    return _Where.CODE if name.endswith(_CODE) else _Where.FILE


def _is_bare_key(name: str, text: str) -> bool:
    """A file such as `token.txt` or `master.key` may hold its key with no name before it."""
    if name.endswith(".json") or text.startswith("#!") or "-----BEGIN" in text:
        return False
    if name.endswith(".key") and re.search("[\udc80-\udcff]", text):  # a key in binary form
        return True
    lines = [line.strip() for line in text.strip().splitlines()]
    if len(lines) == 1 and not re.search(r" |^[\w@:-]{1,20}=[^=]", lines[0]):
        return not detect.is_placeholder(lines[0])
    return any(" " not in line and detect.looks_generated(line) for line in lines)


def _is_secret_at(value: str, path: Path) -> bool:
    """In a structured file, the name is surely the value's own, and the names above it may hint too."""
    if not path or re.search(r"\s", value) or names.is_public(path[-1]) or not detect.is_literal_secret(value):
        return False
    if names.what_it_says(path[-1]) >= Says.KEY and detect.is_mixed(value):
        return not re.fullmatch(_SLUG, value) and _is_evidence(value, Sign.QUOTED, path[-1], _Where.FILE)
    name = max(reversed(path[-3:]), key=names.what_it_says)
    return detect.is_key_at(value, path) and _is_evidence(value, Sign.NEARBY, name, _Where.FILE)


def _is_named_secret(value: str, path: Path) -> bool:
    if not path or not detect.is_literal_secret(value) or detect.is_path(value):
        return False
    if path[-3:] == ("providers", value, "apiKey"):  # a local server's own name
        return False
    name, parent = path[-1], "".join(path[-2:-1])
    if names.what_it_says(name) >= Says.KEY and not detect.is_template(value):
        return True  # a false alarm here costs one value, and `my-dog-rex` only looks like a placeholder
    if names.is_secret_name(name) and _is_evidence(value, Sign.QUOTED, name, _Where.SETTING):
        return True
    if parent in ("env", "headers"):
        is_plain = re.fullmatch(r"\d{1,6}|https?://\S+", value) or detect.is_placeholder(value)
        return bool(re.search(_SECRET_HINT, name)) and not is_plain and not names.is_description(name)
    if path[-3:-2] in (("providers",), ("mcp",), ("mcpServers",)):  # the parent is a name that the user chose
        return False
    if names.is_secret_name(parent) and not names.is_description(name):
        return _is_evidence(value, Sign.QUOTED, parent, _Where.FILE)
    return detect.is_key_at(value, path)


def _is_evidence(value: str, sign: Sign, name: str, where: _Where) -> bool:
    """Whether a finding is a secret beyond fair doubt. The less its name says, the more its value must."""
    is_plain = re.fullmatch(f"{_KEY_CHORD}|{_PLAIN}", value[:300]) or detect.is_path(value)
    if sign is Sign.GUESS or is_plain or detect.is_placeholder(value):
        return False
    if sign is Sign.SHAPE:
        return True
    if where is _Where.BINARY:
        return False
    says = names.what_it_says(name)
    if " " in value and "cookie" not in name.lower():
        is_phrase = says is Says.PASSWORD and where is not _Where.CODE and re.fullmatch(r"[a-z0-9 ]+", value)
        return (bool(is_phrase) and not re.search(_PROSE, value)) or value.startswith("!")
    if detect.looks_generated(value):
        if sign is Sign.NEARBY and says < Says.KEY:  # a shorter one is as likely an id
            return len(value) >= 20
        return not (where is _Where.CODE and re.search(r"[()\[\]{}\\]", value) and sign is not Sign.QUOTED)
    if detect.is_briefly_named_password(name, value):
        says = Says.PASSWORD
    if says is Says.LITTLE or len(value) < 4 or re.search(r"[()\[\]{}<>\\|]|^[a-z]+=.|^\*", value):
        return False
    if sign is Sign.NEARBY:
        return says is Says.PASSWORD and detect.is_mixed(value) and where is not _Where.CODE
    if where is _Where.SETTING and (says >= Says.KEY or (name.lstrip("-") in ("key", "token") and len(value) >= 10)):
        return True
    if says is Says.MAYBE:
        is_a_map_key = where is not _Where.SETTING and names.words_of(name)[-1] in ("key", "keys")
        return detect.is_mixed(value) and len(value) >= 10 and not (is_a_map_key or re.fullmatch(_SLUG, value))
    if where is _Where.CODE and sign is Sign.BARE:
        return detect.is_mixed(value) and not re.fullmatch(_TYPE, value)
    # One plain word is likely as a password, but not as a key. With a capital, it is a label in a form.
    return not value.isalpha() or (says is Says.PASSWORD and not value.istitle())
