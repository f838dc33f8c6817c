"""Finding what may be a secret in text. The redactor hides every finding; the screen weighs each one.

Time is linear in the text: each pattern is bounded, or consumes what it has read. Patterns are compiled when they
are first needed, so a cheap test stands before each.
"""

import re
import string
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from reconciler.secrets import detect, names
from reconciler.secrets.names import Says


class Sign(Enum):
    """What gave a finding away."""

    SHAPE = auto()  # an issuer's prefix, or its place in a login or a webhook
    QUOTED = auto()  # name = "value"
    BARE = auto()  # name = value
    NEARBY = auto()  # a name stands close before it, or above it
    HINTED = auto()  # its form, and the words around it
    GUESS = auto()  # enough to hide it, and never enough to leave a file out


class Suspect(NamedTuple):
    start: int
    end: int
    sign: Sign
    name: str = ""


_NAME_LETTERS = string.ascii_letters + string.digits + "_-"
_BASE64_LETTERS = string.ascii_letters + string.digits + "+/"
_SCHEME = r"(?:(?i:bearer|basic|token|bot|key|apikey|client-id) )?"
_OPERATOR = r"[ \t]{0,40}(?:=>|[:?]?=(?!=)|:(?![:/?-])(?:\*\*)?)[ \t]{0,40}| is:? | "
_ASSIGNED = (
    rf"""(?:\\?["']\]?|\*\*)?(?P<operator>{_OPERATOR}){_SCHEME}(?:"""
    r"""(?:\(\s{0,40})?(?:br?|rb?)?"""  # Python may put a string in brackets, or mark it as bytes or raw.
    rf"""(?:\\"{_SCHEME}(?P<escaped>[^"\\\n]*+)|"{_SCHEME}(?P<double>(?:[^"\\\n]|\\.)*+)|'{_SCHEME}(?P<single>[^'\n]*+))"""
    r"""|`(?P<ticked>[a-z][a-z-]{6,}+(?=`))|(?P<bare>[^\s"'`&;,{\[|][^\s"'`&;,]*+))"""
)
_HOOKS = r"(?:/bot\d{3,12}(?::|%3A)|/webhooks/\d{1,24}/|hooks\.slack\.com/[a-z]{1,12}/)(?P<value>[\w-]++(?:/\w{9,}+)*+)"
_KEY_IN_PATH = (
    r"(?i)[^/]*(?:hook|mcp|ping|ntfy)|.*/(?:(?:web|incoming)?[_-]?hooks?(?:b2)?|mcp|sse|push|trigger|(?:key|token)(?=/))(?:/|$)"
    r"|[^/]*/v\d/[\w-]+$|.*/(?:private|secret)-"
)
_HOST = r"(?:(?P<port>[\w.-]{1,80}+(?<!sha256):\d{2,5}\b|tcp\()|[\w.-]{1,80}\.[a-z]{2,12}\b|\d+(?:\.\d+){3}|localhost)"
_NOT_A_USER = ("mailto", "sip", "xmpp", "acct", "npm", "jsr", "git", "github", "serviceAccount")
_LOGIN_OPTIONS = (
    r"""curl\b(?:[^\n]|(?<=\\)\n){0,300}?\s(?:-[a-zA-Z]{0,4}u|--user|--proxy-user)[ =]?["']?[\w.@$-]{1,80}+:""",
    r"""mysql(?:dump|admin)?(?= )[^\n|;]{0,100}? -p["']?""",
    r"""login\((?:["'][^"'\n]{0,80}+["']|\w{1,40}+), ?["']""",
    r"""auth ?= ?\(["'][^"'\n]{0,80}+["'], ?["']""",
    r"""https? (?:-a|--auth) ["']?[\w.@-]{1,80}+:""",
    r"""sshpass -p ?["']?""",
    r"""docker login[^\n|;]{0,100}? -p ["']?""",
    r"""redis-cli[^\n|;]{0,100}? -a ["']?""",
    r"""ldap[a-z]{3,8}(?= )(?:[^\n]|(?<=\\)\n){0,300}?\s-w ["']?""",
    r"""snmp[a-z]{3,8}(?= )[^\n|;]{0,100}? -[AXc] ["']?(?!public\b)""",
    r"""sqlplus(?: -\w+)* \w{1,40}+/(?=[^\s@]+@)""",
    r"""rtmps?://[\w.:-]{1,80}+/\w{1,20}+/(?=[\w-]{20})""",
    r"""PASSWORD '""",
    r"""machine \S{1,80}\s{1,9}login \S{1,80}\s{1,9}password ["']?""",
)


def findings(text: str) -> Iterator[Suspect]:
    """In no order. They may overlap."""
    if re.search(r"[\w.~+/-]{20}", text):
        for found in re.finditer(detect.ISSUED_TOKEN, text, re.ASCII):
            if detect.has_random_body(found[0]):
                yield Suspect(*found.span(), Sign.SHAPE)
    if not re.search("[ :=>]", text):  # most names and paths end here
        return
    yield from _named(text)
    if "PRIVATE KEY" in text or "Private-Lines" in text:
        yield from _private_keys(text)
    if "://" in text:
        yield from _in_urls(text)
    if "hooks" in text or "/bot" in text:
        yield from (Suspect(*found.span("value"), Sign.SHAPE) for found in re.finditer(_HOOKS, text))
    if "@" in text:
        yield from _logins_without_scheme(text)
    for option in _LOGIN_OPTIONS:
        if option[:4] in text:
            for found in re.finditer(option + r"""(?P<value>(?<=["'])[^\n"']++|[^\s"'`]++)""", text):
                if _is_literal(found["value"]):
                    yield Suspect(*found.span("value"), Sign.QUOTED, "password")


def _is_literal(value: str) -> bool:
    """Whether it is the value itself. Outside pi's own files, `!word` is a password and no command."""
    if value.startswith("!") and " " not in value:
        return True
    return detect.is_literal_secret(value) and not (detect.is_template(value) or detect.is_path(value))


def _named(text: str) -> Iterator[Suspect]:
    lowered = text.encode("ascii", "replace").decode().lower()  # unlike text.lower(), this keeps each position
    name_end = re.compile(names.NAME_PART + r"[\w-]*+")
    position = 0
    while found := name_end.search(lowered, position):
        position = found.end()
        lead = text[max(found.start() - 80, 0) : found.start()]
        before = lead.rstrip(_NAME_LETTERS)
        name = lead[len(before) :] + text[found.start() : position]
        if len(name) > 80 or name.endswith("--") or names.what_it_says(name) is Says.NOTHING:
            continue
        run = (before[len(before.rstrip(_BASE64_LETTERS)) :] if before.endswith(("+", "/")) else "") + name
        if len(run) >= 16 and detect.is_random(run):  # The word is there by chance, as in a lock file's checksums.
            continue
        before = before.rpartition("\n")[2]
        if before.endswith((" ", "/")) and names.is_public(" ".join([*names.words_of(before)[-1:], name])):
            continue  # as in "its public key: …"
        finding = _assigned(text, position, name, before)
        # In `providers/a/apiKey: KEY2 is not set`, the name ends an address and our own message follows it.
        is_address = text.startswith(": ", position) and re.search(r"\w/$", before)
        if finding and (not is_address or detect.looks_generated(text[finding.start : finding.end])):
            position = finding.end
            yield finding


def _assigned(text: str, position: int, name: str, before: str) -> Suspect | None:
    """`name = value` and `--name value`. `before` is what leads up to the name on its line."""
    found = re.compile(_ASSIGNED).match(text, position)
    if not found:
        return None
    is_beside_a_user = name.lower() in ("pass", "pwd") and "user" in text[max(position - 80, 0) : position].lower()
    if is_beside_a_user or (name.endswith("PASS") and found["operator"] == "="):  # So it is no test's result.
        name = "password"
    group, says = str(found.lastgroup), names.what_it_says(name)
    value, (start, end) = found[group], found.span(group)
    # In a sentence, only a password may be made of words, and only if it is in quotes or joins several.
    is_phrase = says is Says.PASSWORD and re.fullmatch(r"[a-z]{3,}(?:-[a-z]{3,}){2,}\.?", value[:200])
    is_in_a_sentence = group == "ticked" or (found["operator"] in (" ", " is ", " is: ") and not name.startswith("--"))
    if is_in_a_sentence and not is_phrase and (group == "bare" or says < Says.PASSWORD):
        return None
    if group != "bare":
        is_between_strings = value[:1] in (" ", ",", ")", "+")  # as in print("Token: ", token, "...")
        if is_between_strings or not _is_literal(value) or (says is Says.LITTLE and not detect.is_mixed(value)):
            return None
        return Suspect(start, end, Sign.QUOTED, name)
    if len(value) > 100:  # hidden unread, or each name inside it would read it again
        return Suspect(start, end, Sign.BARE, name)
    if value[0] in "->" or value == name or not _is_literal(value) or _is_code(value, says):
        return None
    starts_line = re.fullmatch(r"""[ \t#/;+-]*+(?:export )?["']?[\w.]*""", before)
    rest = text[end : end + 400].partition("\n")[0].partition(" #")[0]
    if name.lower().endswith("cookie") and "=" in value:
        end += len(re.split("[\"'`]", rest)[0].rstrip())
    elif says is Says.PASSWORD and starts_line and not before.endswith(("'", '"')):
        # In a config file a password runs to the end of its line. In a shell, a command may follow it.
        is_shell = found["operator"] == "=" and name.isupper()
        end += len((rest.partition(" ")[0] if is_shell else rest).rstrip(" \t\r,;"))
    if is_phrase or detect.is_mixed(text[start:end]):
        return Suspect(start, end, Sign.QUOTED if is_phrase else Sign.BARE, name)
    # What is left reads as words: it may be prose, such as "known keys: agents", or a variable in code.
    is_last = re.match(r"""[ \t]*(?:$|["'\r\n#])""", text[end : end + 40])
    is_setting = (starts_line or before.endswith(("'", '"', "`"))) and is_last and says >= Says.KEY
    is_argument = found["operator"] in ("=", " ") and says >= Says.MAYBE
    return Suspect(start, end, Sign.BARE, name) if is_setting or is_argument else None


def _is_code(value: str, says: Says) -> bool:
    if detect.looks_generated(value):
        return False
    if re.match(r"(?:await|new|yield|lambda)$|[A-Za-z_][\w.?]*(?:[(\[]$|[(\[].*[)\]]|\([a-z_.]+$)", value):
        return True
    is_attribute = re.fullmatch(r"!{0,2}[A-Za-z_]\w*(?:\??\.[A-Za-z_]\w*)+[!)]*", value)
    return bool(is_attribute) and (says < Says.PASSWORD or bool(re.search(r"(?i)\.\w*(pass|pw|secret)", value)))


def _private_keys(text: str) -> Iterator[Suspect]:
    header = r"(?:BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}|Private-Lines: \d+)"
    for found in re.finditer(rf"{header}\s*+(?P<body>(?:[^-]|-(?!---))++)", text):
        body = found["body"].rstrip()
        # Code and manuals name the header too. A key has whole lines of base64.
        has_key = re.search(r"(?m)[A-Za-z0-9+/]{40}|(?:^|\\n)[A-Za-z0-9+/=]{12,39}\r?(?:$|\\n)", body[:600])
        yield Suspect(found.start("body"), found.start("body") + len(body), Sign.SHAPE if has_key else Sign.GUESS)


def _in_urls(text: str) -> Iterator[Suspect]:
    for found in re.finditer(r"""://((?:[^\s"'`:]|:(?!//))++)""", text):
        url, start = found[1], found.start(1)
        is_web = text.endswith(("http", "https", "ws", "wss"), 0, found.start())
        if login := _login_in(url, is_web):
            user, _, password = login.partition(":")
            if _is_literal(password) or (is_web and not password and _is_literal(user)) or detect.looks_generated(user):
                yield Suspect(start, start + len(login), _sign_of_login(user, password))
            url, start = url[len(login) + 1 :], start + len(login) + 1
        path = url.partition("?")[0]
        for part in re.finditer(r"(?:/|[?&](?i:sig|[\w-]{0,9}signature|code|appid)=)([\w%+-]{10,}+)", url):
            is_commit = re.fullmatch(r"[0-9a-f]{40}", part[1])
            if is_commit or not detect.looks_generated(part[1], barely=True):
                continue
            if part[0][0] != "/" or (is_web and re.match(_KEY_IN_PATH, path[:300])):
                yield Suspect(start + part.start(1), start + part.end(1), Sign.SHAPE)
            elif re.search(r"[A-Za-z0-9]{20}", part[1]) and detect.looks_generated(part[1]):
                # In the path of an API, an id follows a plural, and a key does not.
                is_key = "api." in url[:40] and url[part.start() - 1] != "s" and not detect.is_like_an_id(part[1])
                yield Suspect(start + part.start(1), start + part.end(1), Sign.SHAPE if is_key else Sign.GUESS)


def _login_in(url: str, is_web: bool) -> str:
    """What stands before the `@`. A password may hold a `/`, so `host:8080/@scope` must be told from it."""
    if url.startswith(("git@", "[")):
        return ""
    authority = url.partition("/")[0]
    if "@" in authority:
        return authority.rpartition("@")[0]
    has_port = re.search(r":(?:\d{1,5}|[${].*)$", authority[-80:])
    if ":" not in authority or (has_port and (is_web or re.search(r"/@|\?", url))):
        return ""
    return url.partition("@")[0] if "@" in url else ""


def _sign_of_login(user: str, password: str) -> Sign:
    is_default = password == user or detect.is_placeholder(password) or not _is_literal(password)
    return Sign.GUESS if is_default and not detect.looks_generated(user, barely=True) else Sign.SHAPE


def _logins_without_scheme(text: str) -> Iterator[Suspect]:
    """`user:password@host:8080`, but not `npm:name@1.2.3` or `author:name@example.com`."""
    login = r"""(?<![\w.:/@%+-])(?P<user>[\w.%+-]{1,64}+):(?!//)(?P<password>[^\s"'`]{1,100})@"""
    for word in re.finditer(r"(?<!\S)[^\s@]*+@\S*+", text):
        for found in re.compile(login + _HOST).finditer(text, *word.span()):
            user, password = found["user"], found["password"]
            is_likely = found["port"] or (detect.is_mixed(password) and "/" not in password)
            if is_likely and user not in _NOT_A_USER and "://" not in password and _is_literal(password):
                yield Suspect(*found.span("password"), _sign_of_login(user, password))
