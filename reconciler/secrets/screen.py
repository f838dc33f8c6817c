"""Deciding what may go into git.

Masking can afford to hide too much. Here each false alarm costs the user a file, so a finding needs evidence.
"""

import re
from enum import Enum, auto

from reconciler.documents import parsing
from reconciler.documents.values import Json, Path
from reconciler.secrets import context, detect, names, scan, second_opinion, structure
from reconciler.secrets.names import Says
from reconciler.secrets.scan import Sign
from reconciler.secrets.scope import known_secrets

_TYPE = r"(?:[A-Z][a-z]+\d{0,5})+[A-Z][a-z]+"  # Uint8Array
_SLUG = r"[a-z]+\d*([-_./]([a-z]+\d*|\d+))+"
# A commit, a container, a host, an account's folder on it, a digest and a package may look random, and are public.
_PUBLIC_PART = (
    r"[@#][0-9a-f]{7,40}\b|^[0-9a-f]{12}$|://[^/\s]+(/v\d/[0-9a-f]{32}/(?=\w))?|\w:[0-9a-f]{64}\b|@[\w-]+/[\w-]+"
)
_STORES = ("op://", "bw://", "keyring://", "keychain://", "vault://", "ssm://", "file://")
_STANDARD = r"[A-Z]{2,5}(-[A-Z]{2,4})?-[A-Z]?\d{2,3}|[A-Z]{2,5}\d{3}-[a-z]+"  # CWE-259, RS256-signed
_PROSE = r"(?i)\b(?:the|an?|is|to|of|for|be|must|not|no|or|and|in|files|pass\w+)\b"
_CODE = (".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".py", ".go", ".rs", ".rb", ".swift", ".java", ".md")

# Only folders inside a skill or an extension count, since the user or the skill itself may be called `test`.
_INSIDE_A_RESOURCE = r"(?:^|/)(?:skills|extensions)/[^/]+/(?:.*/)?"
_TEST_FILE = (
    rf"{_INSIDE_A_RESOURCE}(?:tests?|__tests__|fixtures|testdata)/"
    r"|(?:\.(?:test|spec)\.[cm]?[jt]sx?|_test\.(?:py|go)|(?:^|/)test_\w+\.py)$"
)
_LIST_OF_CHECKSUMS = r"(?i)(?:[.-]lock(?:\.\w+)?|sums?(?:\.\w+)?|-revs|(?:changelog|manifest)\.\w+)$"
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
            known_secrets.get(set()).add(secret)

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
        if context.is_id_of_a_pgp_key(value, " ".join(path)):
            return False
        if self.in_text(value) or _is_named_secret(value, path):
            return True
        is_public = names.is_public_at(path) or _is_plainly_open(value)
        if is_public or detect.is_reference(value) or detect.is_to_fill_in(value):
            return False
        rest = re.sub(
            r"(?<![\w-])([\w-]++)=[^&\s]+", lambda named: "" if names.is_public(named[1]) else named[0], value
        )
        rest = re.sub(_PUBLIC_PART, " ", rest)
        if {"env", "headers", "args"} & set(path[-2:]) or (path and re.search("(?i)^url$|webhook", path[-1])):
            return any(detect.looks_generated(run, barely=True) for run in re.findall(r"[\w+-]{10,}", rest))
        return detect.looks_random(rest) and not any(map(names.is_public, path[-2:]))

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
        found = self._found(text, _where(name, data), name, _text_of(earlier)) + named_secrets(name, data, text)
        if data.startswith(b"bplist"):  # Its strings cannot be searched where they stand.
            for _, value in structure.named_values(name, data, text):
                found += self._found(value, _Where.FILE, name)
        return found

    def _found(self, text: str, where: _Where, file: str = "", earlier: str = "") -> list[str]:
        """What our own rules find, and what the other scanner does. It takes ids for keys, so those we judge alone."""
        suspects = [*scan.findings(text), *context.findings(text)]
        found = [(text[each.start : each.end], *each[2:]) for each in suspects if not _opens_nothing(text, each)]
        others = second_opinion.secrets_in(text, earlier)
        found += [(secret, Sign.SHAPE, "") for secret in others if not re.fullmatch("[0-9a-f-]+", secret)]
        # An extension that registers a provider with no need for a key often gives its name as the key.
        providers = re.findall(r"""registerProvider\(["']([^"'\n]*+)""", text)
        return [secret for secret in self._known if secret in text] + [
            value
            for value, sign, name in found
            if _is_evidence(value, sign, name, where) and not _is_a_sample(value, name, file) and value not in providers
        ]


def named_secrets(file: str, data: bytes, text: str) -> list[str]:
    """Those that a table, a tag or a map names."""
    could_tell = data.startswith(b"bplist") or re.search(f"{names.NAME_PART}|access|refresh", text.lower())
    named = structure.named_values(file, data, text) if could_tell else []
    found = [(value, path[-1]) for path, value in named if _is_secret_at(value, path, file)]
    return [value for value, name in found if not _is_a_sample(value, name, file)]


def _opens_nothing(text: str, suspect: scan.Suspect) -> bool:
    start, end, sign, name = suspect
    if sign is Sign.BARE and text[start - 1] != "=" and context.is_marked_public(text, start, end):
        return True
    if sign is Sign.SHAPE:
        return False
    is_an_id = context.is_a_checksum_or_id(text, start, end, name)
    return is_an_id or names.is_a_file(name) or context.names_a_secret(text, start, end)


def _is_plainly_open(value: str) -> bool:
    """A URL may be its own key, unless it names an item in a store of secrets."""
    return detect.is_public(value) and ("://" not in value or value.startswith(_STORES))


def _text_of(data: bytes) -> str:
    return parsing.decode(data.replace(b"\0", b""))  # Without its zero bytes, UTF-16 can be searched too.


def _is_a_sample(value: str, name: str, file: str) -> bool:
    """Tests and manuals are full of made-up keys. A manual may hold someone's real password, which is made up too."""
    if re.search(_LIST_OF_CHECKSUMS, file) and re.fullmatch("[0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64}", value):
        return names.what_it_says(name) < Says.KEY
    if re.search(_TEST_FILE, file):
        return not detect.looks_generated(value)
    if not re.search(_MANUAL, file):
        return file.endswith(".md") and (detect.is_famous_password(value) or bool(re.fullmatch(_STANDARD, value)))
    is_password = names.what_it_says(name) is Says.PASSWORD or not name
    return detect.is_famous_password(value) if is_password else not detect.looks_generated(value)


def _where(name: str, data: bytes) -> _Where:
    if b"\0\0" in data or data.startswith(b"%PDF"):  # Text in UTF-16 has single zeros.
        return _Where.BINARY
    return _Where.CODE if name.endswith(_CODE) else _Where.FILE


def _is_bare_key(name: str, text: str) -> bool:
    """A file such as `token.txt` or `master.key` may hold its key with no name before it."""
    if name.endswith(".json") or text.startswith("#!") or "-----BEGIN" in text:
        return False
    if name.endswith(".key") and re.search("[\udc80-\udcff]", text):  # a key in binary form
        return True
    lines = [line.strip() for line in text.strip().splitlines()]
    if len(lines) == 1 and not re.search(r" |^[\w@:-]+=[^=]", lines[0]):
        return not detect.is_placeholder(lines[0])
    pairs = (re.findall(r"(?:([\w@:-]+)=(?!=|$))?(.*)", line)[0] for line in lines if " " not in line)
    values = (value for key, value in pairs if not (names.is_public(key) or detect.is_public(value)))
    return any(detect.looks_generated(value) and not detect.is_placeholder(value) for value in values)


def _is_secret_at(value: str, path: Path, file: str) -> bool:
    """In a structured file, the name is surely the value's own, and the names above it may hint too."""
    if not path or re.search(r"\s", value) or names.is_public_at(path) or not detect.is_literal_secret(value):
        return False
    says = _what_it_says(path[-1], value)
    if says >= Says.KEY and (detect.is_mixed(value) or (says is Says.PASSWORD and not file.endswith(".md"))):
        return not re.fullmatch(_SLUG, value) and _is_evidence(value, Sign.QUOTED, path[-1])
    is_long = len(value) >= 20 or any(names.what_it_says(name) >= Says.KEY for name in path[-3:])  # or it may be an id
    return is_long and detect.is_key_at(value, path) and detect.is_random(value) and _is_evidence(value, Sign.NEARBY)


def _is_named_secret(value: str, path: Path) -> bool:
    if not path or not detect.is_literal_secret(value) or _is_plainly_open(value) or names.is_no_name(path):
        return False
    if path[-3:] == ("providers", value, "apiKey"):  # a local server's own name
        return False
    name, parent = "password" if path[-1] in ("pass", "pwd") and len(value) >= 8 else path[-1], "".join(path[-2:-1])
    is_a_label = " " in value and names.is_description(parent)  # as under `labels` or `messages`
    if names.what_it_says(name) >= Says.KEY and not (detect.is_to_fill_in(value) or is_a_label):
        return True  # a false alarm here costs one value, and `my-dog-rex` only looks like a placeholder
    if names.is_secret_name(name) and _is_evidence(value, Sign.QUOTED, name, _Where.SETTING):
        return True
    if parent in ("env", "headers"):
        is_hinted = names.what_it_says(name) or re.search("(?i)signature|private|pass$", name)
        return bool(is_hinted) and not (re.fullmatch(r"\d{1,6}|https?://\S+", value) or detect.is_placeholder(value))
    if path[-3:-2] in (("providers",), ("mcp",), ("mcpServers",)):  # the parent is a name that the user chose
        return False
    if names.is_secret_name(parent) and not names.is_description(name):
        return _is_evidence(value, Sign.QUOTED, parent)
    return detect.is_key_at(value, path) and not names.is_public_at(path)


def _what_it_says(name: str, value: str) -> Says:
    """`pass` and `pwd` name other things too, but those seldom have both letters and digits in one word."""
    return Says.PASSWORD if name.lower() in ("pass", "pwd") and detect.is_mixed(value) else names.what_it_says(name)


def _is_evidence(value: str, sign: Sign, name: str = "", where: _Where = _Where.FILE) -> bool:
    """Whether a finding is a secret beyond fair doubt. The less its name says, the more its value must."""
    if sign is Sign.GUESS or detect.is_public(value) or detect.is_placeholder(value):
        return False
    if where is _Where.BINARY or not name:  # What has no name has been weighed already.
        return sign is Sign.SHAPE or where is not _Where.BINARY
    says = _what_it_says(name, value)
    if where is _Where.CODE and sign is not Sign.QUOTED and re.fullmatch(_TYPE, value):
        return False
    if says is Says.PASSWORD and re.fullmatch(r"(?i)([a-z]{4} ){3}[a-z]{4}", value) and not re.search(_PROSE, value):
        return True  # as Google issues one for an app
    if " " in value and "cookie" not in name.lower():
        is_phrase = re.fullmatch(r"[a-z0-9 ]+", value) and not re.search(_PROSE, value)
        is_long = says >= Says.KEY and sign is Sign.QUOTED and value.count(" ") > 1
        return bool(is_phrase) and (is_long or (says is Says.PASSWORD and where is not _Where.CODE))
    if detect.looks_generated(value):
        if says < Says.KEY:  # A short one is as likely an id, and so is a name with a random part.
            return len(value) >= 14 and (detect.is_random(value) or "key" not in name.lower())
        return not (where is _Where.CODE and re.search(r"[()\[\]{}\\]", value) and sign is not Sign.QUOTED)
    if says is Says.LITTLE or len(value) < 5 or re.search(r"[()\[\]{}<>\\|]|^[a-z]+=.|^\*", value):
        return False
    if where is _Where.SETTING and (says >= Says.KEY or (name.lstrip("-") in ("key", "token") and len(value) >= 10)):
        return True
    if says is Says.MAYBE:
        is_a_map_key = where is not _Where.SETTING and names.words_of(name)[-1] in ("key", "keys")
        return detect.is_mixed(value) and len(value) >= 10 and not (is_a_map_key or re.fullmatch(_SLUG, value))
    if where is _Where.CODE and sign is Sign.BARE:
        return detect.is_mixed(value)
    # One plain word is likely as a password, but not as a key. With a capital, it is a label in a form.
    is_in_words = value.replace("-", "").isalpha()
    return not is_in_words or (not value[0].isupper() and (says is Says.PASSWORD or "-" in value))
