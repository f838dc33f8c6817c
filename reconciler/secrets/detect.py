"""Telling secrets from references, dummy keys and ordinary values."""

import re
from collections.abc import Sequence

SECRET_WORD = (
    r"(?:key|token|secret|pass(?:w(?:or)?d|phrase)?|pwd|credentials?|authorization|auth|cookie|bearer|pat|dsn)"
)
ISSUED_TOKEN = (
    r"(?<![\w-])(?:(?:sk|glpat|ctx7sk|gh[pousr]|github_pat|xox[abeprs])[-_][\w-]{16,}"
    # These prefixes begin ordinary names too, such as npm-publish-checklist.
    r"|(?:pk|rk|xai|gsk|hf|pplx|nvapi|tvly|npm)(?!(?:[-_](?:[a-z]{1,15}\d{0,2}|\d{1,4}))++(?![\w-]))[-_][\w-]{16,}"
    r"|AIza[\w-]{30,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)
REFERENCE = r"\$\{\w+\}|\$env:\w+|\$[A-Za-z_]\w*|\{env:\w+\}"

_HAS_A_LOGIN = r"(?:db|database|sql|pg|postgres|redis|mongo|smtp|imap|mail|ftp|ldap|proxy|admin|root|user|login|auth)"
_DUMMY_WORDS = frozenset(
    {
        *("", "api", "key", "apikey", "sk", "no", "not", "none", "null", "empty", "unused", "needed", "required"),
        *("dummy", "fake", "placeholder", "test", "local", "localhost", "any", "anything", "n", "a", "na", "x", "xxx"),
        *("ollama", "lm", "studio", "lmstudio", "llama", "cpp", "llamacpp", "vllm", "mlx", "omlx", "public", "noop"),
        *("your", "here", "true", "false", "bearer", "oauth"),
    }
)


def is_secret_name(name: str) -> bool:
    """`apiKey`, `GITHUB_TOKEN` and `--client-secret` are; `maxTokens` and `keybindings` are not."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    last = words[-1].lower() if words else ""
    if last == "pass":  # also a round, or a test's result
        return name == "--pass" or bool(re.search(rf"(?i){_HAS_A_LOGIN}[-_]?pass$", name))
    joined_up = r"(?:api|access|auth|client|private|secret)"
    ends_so = re.fullmatch(rf"{joined_up}?{SECRET_WORD}|keys|secrets|\w+password", last)
    return bool(ends_so) or "secret" in map(str.lower, words)


def holds_secret(path: Sequence[str]) -> bool:
    """Whether a string at this place in a JSON document must be treated as a secret."""
    return any(part in ("headers", "env") or is_secret_name(part) for part in path[-2:])


def is_dummy(value: str) -> bool:
    """A word that only satisfies a keyless server, such as `ollama` or `not-needed`."""
    return all(word in _DUMMY_WORDS for word in re.split(r"[-_./ ]", value.lower()))


def is_variable_name(value: str) -> bool:
    """`FOO_API_KEY`: a variable's name written where its value belongs."""
    return bool(re.fullmatch(r"[A-Z][A-Z0-9]{0,15}(_[A-Z][A-Z0-9]{0,15})+", value)) and is_secret_name(value)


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


def has_issued_token(text: str) -> bool:
    return any(map(is_opaque, re.findall(ISSUED_TOKEN, text)))


def looks_random(value: str) -> bool:
    """Whether text looks like an issued key wherever it stands."""
    if re.search(ISSUED_TOKEN, value):
        return True
    runs = re.findall(r"[A-Za-z0-9]{20,}", value)
    return any(len(re.findall(r"\d+", run)) >= 3 and not run.isdigit() for run in runs)


def is_opaque(text: str) -> bool:
    """Whether some of it reads as neither words nor numbers. That is enough where a key may well stand."""
    runs = re.findall(r"[A-Za-z0-9]{10,}", text)
    is_mixed = any(len(re.findall(r"\d+|\D+", run)) > 2 or len(run) >= 24 for run in runs)
    return is_mixed or looks_random(text) or bool(re.search(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-", text))


def is_secret_file(path: str) -> bool:
    """Files that are secret as a whole, so that no line of them is shown or captured."""
    name = path.rsplit("/", 1)[-1].lower()
    stem = name.removesuffix(".txt").removesuffix(".json")
    logins = r"\.(envrc|netrc|npmrc|pypirc|pgpass|git-credentials)|cookies\.txt"
    whole = rf"\.env(\..*)?|.*\.(env|pem|key|p12)|id_[a-z0-9]+|{logins}"
    return bool(re.fullmatch(whole, name)) or ("." not in stem.lstrip(".") and is_secret_name(stem))
