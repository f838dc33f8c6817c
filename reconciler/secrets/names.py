"""What the name of a value, or of a file, says about its being a secret."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

SECRET_WORD = (
    r"(?:key|token|secret|pass(?:w(?:or)?d|phrase)?|pwd?|cred(?:ential)?|authorization|auth|cookie|bearer|pat|dsn)"
)
# Every name that says anything holds one of these.
NAME_PART = r"(?:key|token|secret|pass|pw|psk|cred|auth|cookie|sess|bearer|pat|dsn|mnemonic)"

_WHOLE_WORD = (
    rf"(?:api|access|auth|client|private|secret|bot)?{SECRET_WORD}s?|\w+(?:password|apikey)|requirepass|psk|session"
    r"|mnemonic|j?sessionid|phpsessid"
)
_PASSWORD = r"\w*pass(?:w(?:or)?d|phrase)s?|pwd?|pass|requirepass|psk|mnemonic"
_HAS_A_LOGIN = r"(?:db|database|sql|pg|postgres|redis|mongo|smtp|imap|mail|ftp|ldap|proxy|admin|root|user|login|auth)"
# Before `key` or `token`, these words say that it opens something, or that it does not.
_OPENS = r"api|access|auth|secret|private|master|license|service|account|app|encryption|bot|refresh|bearer|gh|github"
_OPENS_NOTHING = (
    r"(?:public|pub|publishable|site|host|cache|idempotency|sort|primary|foreign|partition|storage|hot|recv|page|next"
    r"|continuation|cancellation|design|max|gpg|bos|eos|pad|by|hash) ?(?:key|token)\w*"
    r"|(?:file|project|item|object|row|record|issue|citation|translation|message|map|lookup|dedupe?|unique|team) keys?"
    r"|(?:no|existing|forgot|hashed|encrypted|checksum) \w+"
)
# After a secret word, these make it the name of something about the secret: `tokenUrl`, `KEY_FILE`.
_ABOUT = (
    r"(?:file|path|dir|url|uri|endpoint|host|domain|name|id|arn|ref|type|mode|method|scheme|provider|source|env|var"
    r"|command|cmd|helper|length|count|limit|budget|ttl|expiry|version|format|pattern|regex|prefix|label|prompt|hint"
    r"|description|message|error|field|binding|fingerprint|checksum|digest|sha|address|scope|algorithm|region"
    r"|commit|integrity|example|tenant|alphabet|selector|icon|vault|store|alias|program|contract|role|suffix|date)s?"
)
_CHECKSUM = r"sha|md|[a-z]*hash|checksum|(?:hex)?digest|integrity|commit|rev|revision|fingerprint|thumbprint|public"
_IDENTIFIER = (
    r"u?u?ids?|[gk]u?id|ulid|ref|etag|nonce|salt|tenant|org|organization|project|subscription|address|contract|cursor"
    r"|database|base|page|board|sheet|spreadsheet|doc|document|folder|workspace|zone|channel|trace|cert|certificate"
    r"|account|issuer|audience|voice|profile|verification|item|thread|bucket|repo|branch|role|boundary|kid"
)


class Says(IntEnum):
    """The more a name says, the less its value has to look like a secret."""

    NOTHING = 0
    LITTLE = 1  # tokenWork, reserveTokens
    MAYBE = 2  # key, STATUS_KEY, auth, apiKeyProd
    KEY = 3  # apiKey, GH_TOKEN, clientSecret
    PASSWORD = 4


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _main_words(name: str) -> list[str]:
    """`secretsByHost` names secrets, and not a host."""
    words = words_of(name)
    return words[: words.index("by", 1)] if "by" in words[1:] else words


@lru_cache(maxsize=4096)
def what_it_says(name: str) -> Says:
    if not re.search(NAME_PART, name.lower()):
        return Says.NOTHING
    words = _main_words(name)
    places = [place for place, word in enumerate(words) if re.fullmatch(_WHOLE_WORD, word)]
    if not places or ("public" in words and "key" in words[words.index("public") :]):
        return Says.NOTHING
    last = places[-1]
    before, word, after = words[last - 1] if last else "", words[last], words[last + 1 :]
    is_vault_login = [word, *after] == ["secret", "id"]
    if any(is_description(each) or each == "hash" for each in after) and not is_vault_login:
        return Says.NOTHING
    says = _what_a_word_says(name, before, word)
    if after:
        return Says.MAYBE if says >= Says.KEY else min(says, Says.LITTLE)
    return says


def _what_a_word_says(name: str, before: str, word: str) -> Says:
    if re.fullmatch(_OPENS_NOTHING, f"{before} {word}"):
        return Says.NOTHING
    if word == "session":
        return Says.LITTLE if name.isupper() else Says.NOTHING  # in pi, a session is a conversation
    if word == "pass" and name != "--pass" and not re.search(f"{_HAS_A_LOGIN}$", before):
        return Says.LITTLE  # it may be a round, or a test's result
    if name in ("PWD", "pwd"):
        return Says.LITTLE  # it may be the working directory
    if re.fullmatch(_PASSWORD, word):
        return Says.PASSWORD
    if word in ("key", "keys", "token", "tokens"):
        if re.fullmatch(_OPENS, before) or (word == "token" and name.isupper()):
            return Says.KEY
        return Says.LITTLE if word == "tokens" and before else Says.MAYBE
    return Says.KEY if re.search("key|token|secret$|authorization", word) else Says.MAYBE


def is_description(name: str) -> bool:
    """`type`, `clientId` and `tokenUrl` describe a login, and are no secret part of it."""
    return any(re.fullmatch(_ABOUT, word) for word in _main_words(name)[-1:])


def is_public(name: str) -> bool:
    """Whether it names something that looks random and opens nothing: `sha256`, `clientId`, `nextPageToken`."""
    words = " ".join(words_of(name))
    if is_secret_name(name) or words.endswith(("app id", "api hash")):  # what some services call a key
        return False
    return bool(re.search(rf"\b(?:{_OPENS_NOTHING}|{_IDENTIFIER})$|\b(?:{_CHECKSUM})\b", words))


def is_public_at(path: Sequence[str]) -> bool:
    return is_no_name(path) or any(map(is_public, path[-1:]))


def is_no_name(path: Sequence[str]) -> bool:
    """Whether the value is an open part of a JSON Web Key, or stands under a file's name, as its checksum does."""
    return (path[-2:-1] == ("keys",) and path[-1] in ("n", "x", "y", "kid")) or any(map(is_a_file, path[-1:]))


def is_a_file(name: str) -> bool:
    return bool(re.search(r"\w\.(?:py|[cm]?[jt]sx?|md|sh|go|rs|rb|json|ya?ml)$", name))


def is_secret_name(name: str) -> bool:
    """`apiKey`, `GH_TOKEN_WORK` and `--client-secret` are; `maxTokens` and `keybindings` are not."""
    return what_it_says(name) >= Says.MAYBE


def holds_secret(path: Sequence[str]) -> bool:
    """Whether a string at this place in a JSON document must be treated as a secret."""
    return any(part in ("headers", "env") or is_secret_name(part) for part in path[-2:])


def is_secret_file(path: str) -> bool:
    """Files that may be secret as a whole, so that no line of them is shown."""
    name = path.rsplit("/", 1)[-1].lower()
    stem = name.removesuffix(".txt").removesuffix(".json")
    logins = r"\.(envrc|netrc|npmrc|pypirc|pgpass|git-credentials)"
    whole = rf"\.env(\..*)?|.*\.(env|pem|key|p12|pfx|ppk)|id_[a-z0-9]+|{logins}"
    return bool(re.fullmatch(whole, name)) or ("." not in stem.lstrip(".") and is_secret_name(stem))


def is_login_file(path: str) -> bool:
    """Files that exist to hold secrets, and by custom stay out of git whatever they hold."""
    name = path.rsplit("/", 1)[-1].lower()
    logins = r"\.(netrc|pgpass|git-credentials)|(mcp-|o)?auth\.json|\.?credentials(\.json)?|cookies\.txt"
    is_sample = name.endswith((".example", ".sample", ".template", ".dist"))
    return bool(re.fullmatch(rf"\.env(\..*)?|.*\.(env|p12|pfx)|{logins}", name)) and not is_sample
