"""What a value says about itself: whether it is a secret, a reference, a placeholder or ordinary text."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache

from reconciler.secrets.names import SECRET_WORD, Says, is_description, is_secret_name, what_it_says, words_of

# The prefixes are those that issuers document, and that gitleaks lists.
ISSUED_TOKEN = (
    r"(?<![\w-])(?:(?:sk|rk|gh[pousr]|github_pat|gl(?:pat|dt|rt|ptt|cbt|oas|sa|c)|xox[abeoprs]|xapp"
    r"|ctx7sk|xai|gsk|csk|hf|r8|fw|pplx|nvapi|tvly|jina|fc|npm|pypi|rubygems|lin_api|ntn|do[opr]_v1|shp(?:at|ca|pa|ss)"
    r"|sbp|sb_secret|whsec|sntry[su]|pscale|pul|PMAK|HRKU|GOCSPX|xkeysib|dckr_pat|tskey|lsv2|ops|figd"
    r"|AGE-SECRET-KEY)"
    r"[-_][\w-]{16,}+"
    r"|(?:SG|hv[sb]|ya29|dp\.(?:pt|st))\.[\w.-]{30,}+|(?:AIza|ATATT|AKCp|ABSK|dapi)[\w+=-]{30,}+|A[KS]IA[A-Z0-9]{16}\b"
    r"|\d{8,10}:AA[\w-]{33}|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+)"
)
LOGIN_FIELDS = ("key", "access", "refresh")  # What pi's auth.json calls the secrets of a login.
REFERENCE = r"\$\{\w+\}|\$env:\w+|\$[A-Za-z_]\w*|\{env:\w+\}"

_TEMPLATE = (
    r"\$[({].*|\$\d|\$\w+/.*|[^:]*:\$[A-Z_]+|.?\$[A-Z_]+:.?|.*\$\{\w[^}]{0,80}\}.*|#?\{\{.*|#?\{[\w.\[\]'()]*\}?|<[^<>]*>|<[A-Za-z_-]+|%\w+%"
    r"|%[-+#\d.]*[a-z](?:\\n)?|%\(\w+\)s|op://.*|\(hidden\).*|\{(?:file|env|cmd):.*\}|__[A-Z_]+__"
    r"|@[\w.]+\(.*\)"
)
_PATH = (
    r"(~|\.{1,2}|\$HOME|\$\{HOME\})/\S*|/[\w@. /-]+\.\w+"
    r"|/(home|root|private|Users|usr|opt|etc|var|tmp|nix|run)/[\w@. /-]*|[A-Z]:\\.*|(/[a-z][a-z.-]+\d*){2,}/?"
)
_PUBLIC = (
    r"\w+://\S*|[\w.-]+/[\w./-]+\.[a-z]{2,7}|[a-z.]+[:/][A-Z]+(_[A-Z]+\d?)+|([a-z\d-]+\.){2,}(com|net)"  # a place
    r"|(arn|data|env|file|vault|github|npm|workspace):\S+|[a-z_]+(\.[a-z_]\w*)+:[a-z_]+|baf[yk][a-z\d]{50,}"
    r"|[~^>=v]*\d+(\.[\dx]+){1,2}(-[\w.]+)?|#[0-9a-fA-F]{3,8}|#[a-z]+(-\w+)+|((ctrl|alt|shift|super|cmd|meta)\+)+\S{1,10}"
    r"|(sha\d*|md5)[-:]\S+|ENC\[.*|Ag[ABC]\S{99,}|\w*\$(2[aby]|argon2\w*|\d+|y|apr1)\$.*"  # hashed or encrypted
    r"|(AAAA[BCE][23]|age1|pk[-_]|phc_|MIIBIj|MIGfMA|MFkwEw|-----BEGIN)\S*|0x[0-9a-fA-F]{40}"  # public keys, addresses
    r"|(ssh|ecdsa)-\S+ AAAA.*|z6Mk\w+|(AC|MG|VA|PN)[0-9a-f]{32}|[a-z]{1,6}-[0-9a-f]{17}"  # keys' and accounts' ids
    r"|\d{4}-\d\d-\d\d([T ][\d:.Z+-]+)?"  # dates
    r"|(iVBORw|R0lGOD|/9j/|PHN2Zy)\S+"  # pictures
)
_UNSPEAKABLE = (
    r"(?=[jqz][^aeiou]|[^aeiounc][jqxz]|(?!ck|ph|gh|mp|mb|gn)([bcdfghkmpvwx])(?!\1)[bcdfghkmnpvw]|[^aeiouy]{5})"
)
_GROUPED = (
    r"(?i:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})|^(?=.*[A-Z]\d)[A-Z\d]{4,5}(-[A-Z\d]{4,5}){3,}$"  # UUID, serial
)
_TO_FILL_IN = (
    r"your|example|sample|placeholder|change(?:d|me|it)?|replace(?:me)?|insert|paste|enter|redacted|here|todo|x{3,}"
)
_MADE_UP = (
    rf"{_TO_FILL_IN}|my|hidden|fake|dummy|mock|test|testing|demo|dev|local|invalid|wrong\w*|bad|foo|bar|baz|hardcoded"
    r"|[a-z]{0,9}(?:password|token|secret)|with|from|must|not|only|never|on|in|to|see|ask|set|sha|aes|rsa|oauth|base"
)
_ABOUT_SECRETS = (
    rf"(?:my|your|test|api|super)?{SECRET_WORD}s?|access|client|refresh|session|user|username|admin|root|new|old|some"
    r"|the|valid|expired|secure|strong|current|value|abc|xyz|def|id|sk|ant|proj|ghp|xoxb|env|basic|text|masked"
    r"|postgres|mysql|redis|guest|minioadmin|default"  # what servers come with
)
_DUMMY = (
    r"|api|key|apikey|sk|no|not|none|null|empty|unused|needed|required|dummy|fake|placeholder|test|local|localhost|any"
    r"|anything|n|a|na|x|xxx|ollama|lm|studio|lmstudio|llama|cpp|llamacpp|vllm|mlx|omlx|public|noop|your|here|true|false"
    r"|bearer|oauth|string|str|number|int|integer|bool|boolean|bytes|optional|undefined|nil|ask|allow|deny|always|never"
)


def is_dummy(value: str) -> bool:
    """A word that only satisfies a keyless server, such as `ollama` or `not-needed`."""
    return all(re.fullmatch(_DUMMY, word) for word in re.split(r"[-_./ ]", value.lower()))


def is_variable_name(value: str) -> bool:
    """`FOO_API_KEY`: a variable's name written where its value belongs. `BLUE_MOON` may be a key, unless it is set."""
    has_the_form = re.fullmatch(r"[A-Z][A-Z0-9]{0,15}(_[A-Z][A-Z0-9]{0,15}|_\d\d?)*", value)
    return bool(has_the_form) and (("_" in value and is_secret_name(value)) or value in os.environ)


def is_reference(value: str) -> bool:
    """Text that says where a secret is and holds none: `$VAR`, `Bearer ${VAR}` or `!command`."""
    if value.startswith("!"):
        return not re.match(r"!\s*(echo|printf)\s+(-n\s+|['\"]?%s['\"]?\s+)?+(?!['\"]?\$)", value)
    rest, found = re.subn(REFERENCE, "", value)
    return bool(found) and bool(re.fullmatch(r"(?i)((bearer|basic|token) )?[\s:/]*", rest))


def is_literal_secret(value: str) -> bool:
    """Whether a value in a key's place is the key itself."""
    return not (is_reference(value) or is_dummy(value) or is_variable_name(value))


def without_scheme(value: str) -> str:
    return re.sub(r"(?i)^(bearer|basic|token) ", "", value)


def is_real_key(name: str, value: str) -> bool:
    """Whether a key or header in a profile deserves a warning that it does not belong in git."""
    return is_literal_secret(value) and (looks_random(value) or (is_secret_name(name) and len(value) >= 16))


def is_key_at(value: str, path: Sequence[str]) -> bool:
    """Whether it looks like a key, and the names above it hint at one: `tokens.work.github`, `tokenWork`."""
    if not path or re.search(" |://", value):
        return False
    is_hinted = (path[-1] in LOGIN_FIELDS or any(map(what_it_says, path[-3:]))) and not is_description(path[-1])
    return is_hinted and looks_generated(value) and is_literal_secret(value)


def is_pin(value: object, path: Sequence[str]) -> bool:
    """A number under a secret's name, other than a count of tokens."""
    if type(value) is not int or value < 1000 or not path:
        return False
    return what_it_says(path[-1]) >= Says.MAYBE and words_of(path[-1])[-1] != "tokens"


def has_issued_token(text: str) -> bool:
    return len(text) >= 20 and any(map(has_random_body, re.findall(ISSUED_TOKEN, text, re.ASCII)))


def has_random_body(token: str) -> bool:
    """The issuers' prefixes begin ordinary names too, such as npm-publish-checklist."""
    return looks_generated(token, barely=True) or bool(re.search(r"[a-z0-9]{16}|[A-Z0-9]{16}", token))


def is_template(value: str) -> bool:
    """A gap that a shell, a template or a reader fills in: `$DIR/file`, `{{ key }}`, `%s`, `<token>`."""
    return bool(re.fullmatch(_TEMPLATE, without_scheme(value[:200])))


def is_path(value: str) -> bool:
    return bool(re.fullmatch(_PATH, value[:300]))


def is_to_fill_in(value: str) -> bool:
    """Whether it says itself that the key is yet to come: `your-api-key`, `sk-ant-...`."""
    if is_template(value) or re.search(r"\.\.\.|\u2026|\*{3}|[xX]{6}|0{12}|EXAMPLE", value[:200]):
        return True
    return not looks_generated(value) and any(re.fullmatch(_TO_FILL_IN, word) for word in words_of(value))


def is_placeholder(value: str) -> bool:
    """What a manual or a test writes in a secret's place, such as `password123`, or counts along the alphabet."""
    if is_to_fill_in(value) or len(set(value)) <= 3 or re.search(r"(?i)abc-?def.{9}|qwertyui", value[:200]):
        return True
    if looks_generated(re.sub(r"(?i)0?123(45?6?7?8?9?0?)?|abc(de?f?)?", "", value)):
        return False
    words = words_of(re.sub(r"(?i)abc(?:def)?", " abc ", value))
    if not words:
        return not re.search(r"\d{4}", value) or "1234" in value
    is_chosen_by_a_person = re.search(r"\d", value) and re.search(r"[!@#%^&*]", value)
    if any(re.fullmatch(_MADE_UP, word) for word in words) and not is_chosen_by_a_person:
        return True
    return all(re.fullmatch(f"{_DUMMY}|{_ABOUT_SECRETS}", word) for word in words)


def is_famous_password(value: str) -> bool:
    """Those that manuals use, alone or in a login."""
    return bool(re.fullmatch(r"(?i)(?:\w+:)?(?:hunter2|s[3e]cr[3e]t|p[@a]ssw[0o]rd|letmein|qwerty)\d{0,4}!?", value))


def is_mixed(value: str) -> bool:
    """One word with both letters and digits or signs in it, as few names are and most passwords."""
    has_both = re.search(r"[A-Za-z]", value) and re.search(r"[\d!@#$%^&*]", value)
    return (len(value) >= 6 and " " not in value and bool(has_both)) or looks_generated(value)


def looks_generated(text: str, *, barely: bool = False) -> bool:
    """Whether it has scraps, and letters that words seldom join, as `q7Jd0rXU` does. A short key `barely` may."""
    runs = re.findall(r"[A-Za-z0-9]{5,}", re.sub(r"[xX]{4,}", " ", text[:200])) if len(text) >= 8 else []
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", " ".join(runs))
    words = [piece.lower() for piece in pieces if len(piece) >= 3 and re.search("(?i)[aeiouy]", piece)]
    oddness = len(pieces) - len(words) + sum(len(re.findall(_UNSPEAKABLE, word)) - len(word) // 6 for word in words)
    return oddness >= (3 if barely else 5) or bool(re.search(_GROUPED, text[:200]))


@lru_cache(maxsize=256)
def is_random(word: str, *, barely: bool = False) -> bool:
    """From end to end, unlike a name, a host or a file with a random part."""
    if len(word) < 8 or re.search(r"^//|^[a-z]{3,}/|[@\s]|\d\.\d{1,3}[.-]|\.[a-z]{2,7}(\.|$)", word[:200]):
        return False
    in_words = sum(map(len, re.findall(r"(?<![^_/.-])[A-Z]?[a-z]{3,12}(?![^_/.-])", word[:200])))
    return in_words < len(word) / 4 and looks_generated(word, barely=barely)


def is_like_an_id(word: str) -> bool:
    """Checksums, commits, ids and encoded data have these forms."""
    is_checksum = re.search("[+/=]", word) and re.fullmatch(
        r"[^_-]{22}==|[^_-]{27}=|[^_-]{43}=|[^_-]{64}|[^_-]{86}==", word
    )
    return bool(is_checksum or re.fullmatch(r"(?:0x)?[0-9a-fA-F-]+U?L*|[A-Z0-9-]+", word))


def is_public(value: str) -> bool:
    """Whether its form shows that it opens nothing, whatever it is called."""
    return bool(re.fullmatch(_PUBLIC, value[:300])) or is_path(value)


def looks_random(value: str) -> bool:
    """Whether text looks like an issued key wherever it stands."""
    runs = re.findall(r"[A-Za-z0-9]{20,}", value)
    return has_issued_token(value) or any(len(re.findall(r"\d+", run)) >= 3 for run in runs)
