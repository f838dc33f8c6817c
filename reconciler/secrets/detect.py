"""What a value says about itself: whether it is a secret, a reference, a placeholder or ordinary text."""

import os
import re
from collections.abc import Sequence

from reconciler.secrets.names import SECRET_WORD, Says, is_description, is_secret_name, what_it_says, words_of

# The prefixes are those that issuers document, and that gitleaks lists.
ISSUED_TOKEN = (
    r"(?<![\w-])(?:(?:sk|rk|pk(?!_(?:live|test))|gh[pousr]|github_pat|gl(?:pat|dt|rt|ptt|cbt|oas|sa|c)|xox[abeoprs]|xapp"
    r"|ctx7sk|xai|gsk|csk|hf|r8|fw|pplx|nvapi|tvly|jina|fc|npm|pypi|rubygems|lin_api|ntn|do[opr]_v1|shp(?:at|ca|pa|ss)"
    r"|sbp|sb_secret|whsec|sntry[su]|pscale|pul|PMAK|HRKU|GOCSPX|xkeysib|dckr_pat|tskey|lsv2|ops|figd"
    r"|AGE-SECRET-KEY)"
    r"[-_][\w-]{16,}+"
    r"|(?:SG|hv[sb]|ya29|dp\.(?:pt|st))\.[\w.-]{30,}+|(?:AIza|ATATT|AKCp|ABSK|dapi)[\w+=-]{30,}+|A[KS]IA[A-Z0-9]{16}\b"
    r"|\d{8,10}:AA[\w-]{33}|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+)"
)
LOGIN_FIELDS = ("key", "access", "refresh")  # What pi's auth.json calls the secrets of a login.
CHECKSUM_PADDING = {22: "==", 27: "=", 43: "=", 64: "", 86: "=="}  # by length in base64, from MD5 to SHA-512
REFERENCE = r"\$\{\w+\}|\$env:\w+|\$[A-Za-z_]\w*|\{env:\w+\}"

_TEMPLATE = (
    r"\$[({].*|\$\d|\$\w+/.*|[^:]*:\$[A-Z_]+|.*\$\{\w[^}]{0,80}\}.*|#?\{\{.*|#?\{[\w.\[\]'()]*\}?|<[^<>]*>|<[A-Za-z_-]+|%\w+%"
    r"|%[-+#\d.]*[a-z](?:\\n)?|%\(\w+\)s|op://.*|\(hidden\).*"
)
_PATH = r"(~|\.{1,2}|\$HOME|\$\{HOME\})/\S*|/[\w@. /-]+\.\w+|/(home|Users|usr|opt|etc|var|tmp|nix|run)/[\w@. /-]*"
_UUID = r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_MADE_UP = (
    r"your|my|example|sample|placeholder|change|changeme|changeit|replace|insert|paste|enter|redacted|hidden|here|todo"
    r"|fake|dummy|mock|test|testing|demo|dev|local|invalid|wrong|bad|foo|bar|baz"
    r"|x{3,}|[a-z]{0,9}(?:password|token|secret)"
)
_ABOUT_SECRETS = (
    rf"(?:my|your|test|api|super)?{SECRET_WORD}s?|access|client|refresh|session|user|username|admin|root|new|old|some"
    r"|the|valid|expired|secure|strong|current|value|abc|xyz|def|id|sk|ant|proj|ghp|xoxb|env|basic|text|masked"
)
_DUMMY_WORDS = frozenset(
    {
        *("", "api", "key", "apikey", "sk", "no", "not", "none", "null", "empty", "unused", "needed", "required"),
        *("dummy", "fake", "placeholder", "test", "local", "localhost", "any", "anything", "n", "a", "na", "x", "xxx"),
        *("ollama", "lm", "studio", "lmstudio", "llama", "cpp", "llamacpp", "vllm", "mlx", "omlx", "public", "noop"),
        *("your", "here", "true", "false", "bearer", "oauth"),
        *("string", "str", "number", "int", "integer", "bool", "boolean", "bytes", "optional", "undefined", "nil"),
    }
)


def is_dummy(value: str) -> bool:
    """A word that only satisfies a keyless server, such as `ollama` or `not-needed`."""
    return all(word in _DUMMY_WORDS for word in re.split(r"[-_./ ]", value.lower()))


def is_variable_name(value: str) -> bool:
    """`FOO_API_KEY`: a variable's name written where its value belongs. `BLUE_MOON` may be a key, unless it is set."""
    has_the_form = re.fullmatch(r"[A-Z][A-Z0-9]{0,15}(_[A-Z][A-Z0-9]{0,15})+", value)
    return bool(has_the_form) and (is_secret_name(value) or value in os.environ)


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
    return (
        is_hinted
        and (looks_generated(value) or is_briefly_named_password(path[-1], value))
        and is_literal_secret(value)
    )


def is_briefly_named_password(name: str, value: str) -> bool:
    """`pass` and `pwd` name other things too, but those seldom have both letters and digits in one word."""
    return name in ("pass", "pwd") and is_mixed(value) and not is_path(value)


def is_pin(value: object, path: Sequence[str]) -> bool:
    """A number under a secret's name, other than a count of tokens."""
    if type(value) is not int or value < 1000 or not path:
        return False
    return what_it_says(path[-1]) >= Says.MAYBE and words_of(path[-1])[-1] != "tokens"


def has_issued_token(text: str) -> bool:
    return len(text) >= 20 and any(map(has_random_body, re.findall(ISSUED_TOKEN, text, re.ASCII)))


def has_random_body(token: str) -> bool:
    """The issuers' prefixes begin ordinary names too, such as npm-publish-checklist."""
    if looks_generated(token) or len(re.findall(r"[a-z][A-Z]", token)) >= 3:
        return True
    return any(len(word) >= 16 for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z0-9]+", token))


def is_template(value: str) -> bool:
    """A gap that a shell, a template or a reader fills in: `$DIR/file`, `{{ key }}`, `%s`, `<token>`."""
    return bool(re.fullmatch(_TEMPLATE, value[:200]))


def is_path(value: str) -> bool:
    return bool(re.fullmatch(_PATH, value[:300]))


def is_placeholder(value: str) -> bool:
    """What a manual or a test writes in a secret's place: `your-api-key`, `sk-ant-...`, `password123`."""
    if is_template(value) or re.search(r"\.\.\.|\u2026|\*{3}|[xX]{6}|0{12}|EXAMPLE", value[:200]):
        return True
    if len(set(value)) <= 3:
        return True
    if looks_generated(re.sub(r"(?i)0?123(45?6?7?8?9?0?)?|abc(de?f?)?", "", value)):
        return False
    words = words_of(re.sub(r"(?i)abcdef[g-z]*", "", value))
    if not words:
        return not re.search(r"\d{4}", value) or "1234" in value
    is_chosen_by_a_person = re.search(r"\d", value) and re.search(r"[!@#%^&*]", value)
    if any(re.fullmatch(_MADE_UP, word) for word in words) and not is_chosen_by_a_person:
        return True
    return all(word in _DUMMY_WORDS or re.fullmatch(_ABOUT_SECRETS, word) for word in words)


def is_made_up(value: str) -> bool:
    """Whether someone typed it, in words or by counting along the alphabet, and no issuer generated it."""
    counting = r"(?i)abcdef(?:ghi(?:j(?:k(?:l[m-z]*)?)?)?|gh?)?|abc|0?123(?:456?7?8?9?0?)?"
    return not looks_generated(re.sub(counting, " ", value))


def is_famous_password(value: str) -> bool:
    """Those that manuals use, alone or in a login."""
    return bool(re.fullmatch(r"(?i)(?:\w+:)?(?:hunter2|s[3e]cr[3e]t|p[@a]ssw[0o]rd|letmein|qwerty)\d{0,4}!?", value))


def is_mixed(value: str) -> bool:
    """One word with both letters and digits or signs in it, as few names are and most passwords."""
    has_both = re.search(r"[A-Za-z]", value) and re.search(r"[\d!@#$%^&*]", value)
    return (len(value) >= 6 and " " not in value and bool(has_both)) or looks_generated(value)


def looks_generated(text: str) -> bool:
    """Whether the text splits into short random pieces, as `q7Jd0rXU` does, and not into words."""
    text = text[:200]
    if len(text) < 8:
        return False
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", " ".join(re.findall(r"[A-Za-z0-9]{5,}", text)))
    words = sum(map(_could_be_a_word, pieces))
    scraps = len(pieces) - words
    has_long_scrap = any(len(piece) >= 16 and piece.isalpha() and not _could_be_a_word(piece) for piece in pieces)
    has_random_case = any(map(_has_random_case, re.findall(r"[\w+/-]{16,}", text)))
    return scraps >= max(5, words + 2) or has_long_scrap or has_random_case or bool(re.search(_UUID, text))


def _has_random_case(run: str) -> bool:
    """A name has a capital for each word. Random letters have them anywhere, so few of its words are long."""
    humps = re.findall(r"[a-z]+(?=[A-Z])", run)
    return len(humps) >= 3 and 0.25 < len(re.findall("[A-Z]", run)) / len(run) < 0.75 and not re.search("[a-z]{9}", run)


def _could_be_a_word(piece: str) -> bool:
    return 3 <= len(piece) < 24 and not re.search(r"(?i)[^aeiouy]{5}|^[^aeiouy]+$", piece)


def looks_random(value: str) -> bool:
    """Whether text looks like an issued key wherever it stands."""
    runs = re.findall(r"[A-Za-z0-9]{20,}", value)
    return has_issued_token(value) or any(len(re.findall(r"\d+", run)) >= 3 for run in runs)


def is_opaque(text: str) -> bool:
    """Whether some of it reads as neither words nor numbers. That is enough where a key may well stand."""
    runs = re.findall(r"[A-Za-z0-9]{10,}", text)
    has_odd_run = any(len(re.findall(r"\d+|\D+", run)) > 2 or len(run) >= 24 for run in runs)
    return has_odd_run or looks_random(text) or looks_generated(text) or bool(re.search(_UUID, text))
