"""Secrets that no name is assigned to: an argument of a call or a command, an item of a list, a word in a sentence.

A word needs the form of a key or a password, and the nearest word that says anything is its label. The more other
things share that form, the closer and plainer the label must be.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from reconciler.secrets import detect, names
from reconciler.secrets.names import Says
from reconciler.secrets.scan import Sign, Suspect

_Label = tuple[Says, int]  # What it says, and how many words away it stands.

_REACH = 120  # How far a word's line is read, to each side.
# A whole word, with a digit or several capitals in it. A call is none.
_WORD = (
    r"(?<![\w+/.$@~#^!*-])(?=[\w+/*-][^\s\d]{0,60}+\d|(?:[a-z_+/-]{0,9}+[A-Z]){4})"
    r"[\w+/~!@#$^*.-]{8,}+={0,2}+(?![(\[\w])"
)
# People meet a rule for passwords by adding digits or signs. In names, such as Uint8Array, the digits stand inside.
_CHOSEN = (
    r"(?:\w+/)?[A-Za-z_-]{5,}+[!@#*]?(?!(?:16|32|64|128|256|365|512)$)\d{2,4}(?:[!@#$^*_]\w?)*"
    r"|(?=.*\d)(?=.*[a-z])(?=.*[A-Z])\w++[!@#$^][\w!@#$^*]*"
)
_PASS_ABROAD = "(?i)passwort|kennwort|wachtwoord|mot de passe|contraseña|senha|hasło|пароль|密码|パスワード|비밀번호"
_KEY_ABROAD = "(?i)schlüssel|sleutel|clave|chiave|chave|clé|jeton|ключ|токен|[密秘][钥鑰]|令牌|キー|トークン|토큰"
_OPENS = (
    r"(?i)pass(?:w|phrase|code|\b)|log ?in\b|auth(?!or)|credential|crypt|hmac|fernet|otp|signer|private|access code"
    r"|app_?id|api_?hash|_pk\b|\bapi ?="
)
_SIGNS_IN = r"sign ?in\b|\bopen$|secure|connect|client|\buser|admin|root|wallet|account|zip\b|sql|smtp|ssh|\s-[uw]\s"
_OWN_NAME = r"""(?:(?<![\w-])[\w-]++ ?=|--[\w-]++ |["'][\w-]++["']:|^\s*+[\w-]++: ) ?["']?$"""
# What people are told to write down: the codes that stand in for a second factor, and the words of a wallet.
_WRITTEN_DOWN = (
    r"(?i:(?:backup|recovery) codes)[^\n]{0,60}\s++(?:[-*]|\d\.)? ?`?((?=\S*\d)[A-Za-z\d]{4,6}(?:-[A-Za-z\d]{4,6})+)\b"
    r"""|(?i:(?:seed|recovery) phrase|mnemonic)["']? ?[:=]\s*+["']?((?:[a-z]{3,10} ){11,23}[a-z]{3,10})(?![\w ,.])"""
)
_OF_CHECKSUMS = r"(?i)hash|digest|checksum|sha-?(?:1|256)|md5|\bpin(?:s|ned)|cache|fingerprint|commit|checkout"
_OF_IDS = r"(?i)(?<![a-z])(?:g?u?u?ids?|event)\b"
_FETCHES = (
    r"\b(?:bws?(?: secret)? get|op (?:read|item get)|(?:go)?pass show|lpass show|secret-tool lookup|security find-"
    r"|secrets get|vault (?:kv get|read)|gcloud secrets versions access|get-secret-value|ssm get-parameter"
    r"|keyvault secret show|(?i:(?:kept|stored|lives) in (?:the )?(?:1password|bitwarden|keepass|keychain|vault)))"
    r"[^\n|;)]*$"
)
_FILLERS = r"is|the|a|my|our|to|or|b|str|string|value|default|data|type|base|decode|buffer|bytes"


def findings(text: str) -> Iterator[Suspect]:
    """A random word that nothing speaks for or against is a guess."""
    for found in re.finditer(_WRITTEN_DOWN, text) if re.search("(?i)codes|phrase|mnemonic", text) else ():
        yield Suspect(*found.span(found.lastindex or 0), Sign.SHAPE)
    for found in re.finditer(_WORD, text, re.ASCII):
        word = re.sub(r"^\*\*(.*)\*\*$|(?<=\d)@[\w.]{3,}$", r"\1", found[0].rstrip("."))  # Less bold marks, or a host.
        is_chosen = re.fullmatch(_CHOSEN, word[:200]) and not (len(word) >= 20 and detect.is_random(word))
        start = text.index(word, found.start())
        end = start + len(word)
        if not (is_chosen or detect.is_random(word, barely=True)) or is_marked_public(text, start, end):
            continue
        above, _, before = text[max(start - 5 * _REACH, 0) : start].rpartition("\n")
        before, after = _in_english(before[-_REACH:]), text[end : end + _REACH].partition("\n")[0]
        if not (label := _label_of(above, before, after)):
            continue
        if (_is_a_password if is_chosen else _is_a_key)(word, label, before, after):
            yield Suspect(start, end, Sign.NEARBY if label[0] and label[1] <= 1 else Sign.HINTED)
        elif len(word) >= 16 and detect.is_random(word) and not detect.is_like_an_id(word):
            yield Suspect(start, end, Sign.GUESS)


def is_marked_public(text: str, start: int, end: int) -> bool:
    """Whether it is, or is part of, something that opens nothing: a URL, a checksum, a public key, a key cut short."""
    before = text[max(start - _REACH, 0) : start]
    whole = re.split(r"""[\s"'`(]""", before)[-1] + text[start:end]
    is_labelled = re.search(r"""(?i:\b(?:(?:sha|md|h)\d+|zh|did:key)[:=])$|\bssh-\w+ $|"[nxy]": ?"$""", before)
    forms = (whole, whole.partition("=")[2], text[start:end])
    # `sha256sum` writes a checksum before the name of its file.
    is_listed = before[-1:] in ("", "\n") and re.compile(r"(?:[0-9a-f]{32}){1,2} [ *]\S").match(text, start)
    return bool(is_labelled or is_listed) or text.startswith(("...", "…"), end) or any(map(detect.is_public, forms))


def names_a_secret(text: str, start: int, end: int) -> bool:
    """Whether it only says which key is meant: an item that a command fetches from a store, or the id of a PGP key."""
    word, before = text[start:end], text[max(start - _REACH, 0) : start]
    is_a_name = not detect.is_random(word) or detect.is_like_an_id(word)
    is_fetched = is_a_name and re.search(_FETCHES, before)
    return bool(is_fetched) or is_id_of_a_pgp_key(word, before + text[end : end + _REACH])


def is_a_checksum_or_id(text: str, start: int, end: int, name: str) -> bool:
    """Whether it has the form of one, the words around it speak of those, and no name calls it more than a key."""
    word, before = text[start:end], text[max(start - _REACH, 0) : start]
    around, says = before + text[end : end + _REACH // 2], names.what_it_says(name)
    if says >= Says.KEY or re.search(r"(?i)(?:hmac|secret\W|token\W).{0,15}$", before):
        return False
    if re.fullmatch(r"(?:[a-z\d]+-)*(?:[0-9a-f]{40}|[0-9a-f]{64})|[\w+/]{43}=", word):
        return bool(re.search(_OF_CHECKSUMS, around))
    is_a_uuid = re.fullmatch(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", word)
    return bool(is_a_uuid and says < Says.MAYBE and re.search(_OF_IDS, around))


def is_id_of_a_pgp_key(word: str, around: str) -> bool:
    has_the_form = re.fullmatch(r"(?i)(?:0x)?(?:[0-9a-f]{16}|[0-9a-f]{40})", word)
    return bool(has_the_form and re.search(r"(?i)gpg|pgp|gnupg|signingkey|keyserver|default-key|store_key", around))


def _is_a_password(word: str, label: _Label, before: str, after: str) -> bool:
    says, distance = label
    has_a_name = re.search(_OWN_NAME, before)
    if says is Says.PASSWORD and distance <= (2 if before.endswith(("`", '"', "'", " is ")) and not has_a_name else 0):
        return True
    is_an_argument = bool(re.search(r"""(?:\s[-/][pPw] .?|["'], ?["']| / .?)$""", before))
    if word.islower() or word.isupper() or "-" in word[1:]:  # Files, hosts and tickets are named so too.
        return is_an_argument and word.isalnum() and (says >= Says.MAYBE or _is_a_login(before))
    has_a_mark = re.search(r"^-p|/|[a-z]{4}[!@#*]?\d\d+\D", word)  # An option or a user before it, or a sign after it.
    if has_a_mark or re.search(r"(?:\s[-/][pPw] .?| / .?|\w:)$", before):
        return True
    # Products have this form too, as Office2019 does, and so has whatever an option names.
    is_a_name = re.search(r"(?:\b(?:on|in|of|for|or|and|is|the|use[sd]?)| -\w) $", before)
    is_hinted = says >= Says.MAYBE and distance <= (1 if has_a_name else 3)
    return not is_a_name and (is_hinted or _is_a_login(before, after))


def _is_a_key(word: str, label: _Label, before: str, after: str) -> bool:
    says, distance = label
    is_quoted = before.endswith(("'", '"')) and after.startswith(("'", '"'))
    is_named, is_login = says >= Says.MAYBE and distance <= 1, _is_a_login(before)
    if len(word) < 16 or not detect.is_random(word):
        is_an_argument = (is_quoted and len(word) >= 16) or before.endswith((" -p ", " -P "))
        return (says >= Says.KEY and distance == 0) or (is_login and is_an_argument)
    if is_named or re.fullmatch(r"[a-z]{2,9}_[A-Za-z0-9]{,29}", word):  # An id may say its type, as `cus_…` does.
        return is_named
    if detect.is_like_an_id(word):
        is_for_a_class = re.search(r"\b[A-Z]\w+\(b?.$", before) and len(word) < 40
        is_given = is_quoted or re.search(r"(?:-\w| is|[:=]|login) ?`?$", before)
        return bool((is_login and is_given) or (is_quoted and (is_for_a_class or (says and distance <= 3))))
    if says or is_login or before.endswith(" / ") or re.search(rf"(?i)(?:#|//).*{names.SECRET_WORD}", after):
        return len(word) >= 20 or says >= Says.KEY or is_login  # A shorter one is as likely an id.
    # Little else is this random, apart from data in base64, a line of a certificate, and the id of a Google document.
    return bool(before.strip() and re.fullmatch(r"(?!1)(?=.*[A-Z])[\w.-]{28,100}", word))


def _is_a_login(before: str, after: str = "") -> bool:
    """A value with a name answers to that alone, an argument to its call, and any other to its whole line."""
    if name := re.search(_OWN_NAME, before):
        return bool(re.search(_OPENS, name[0]))
    call = re.search(r"\b(\w++)\(([^()]*+)$", before)
    if call and call[2].count(",") == 1 and detect.is_random(call[2].strip("\"', "), barely=True):
        return True  # An account's id comes before its key.
    return bool(re.search(f"{_OPENS}|{_SIGNS_IN}", call[1] if call else f"{before} {after}"))


def _label_of(above: str, before: str, after: str) -> _Label | None:
    """From its own line; failing that, from what it is used as, or from the heading that it stands under."""
    label = _last_label(before)
    if not label or label[0]:
        is_described = re.search(r"(?: [^\W_]+){2} ?(?: [ie]st?|[:—→]| =) ?[`\"'*]*$", before)  # "key for the wiki is"
        return (label[0], 0) if label and is_described and label[1] <= 5 else label
    if use := re.match(r"""[`"'* ]*(?:(?:as|is|\||>) .*|\(\w+ ?\w*|[;,]? *(?:#|//) (?:\w+ ?){1,2}+$)""", after):
        label = _last_label(use[0])
        return label and (label[0], 1)
    indent = len(before) - len(before.lstrip(" \t-"))
    is_alone = _words(before) in ([], ["send"])
    for line in reversed(above.splitlines()):
        is_beside = len(line) - len(line.lstrip(" \t")) >= indent and not line.startswith("[")
        if _words(line) and (not is_beside or (is_alone and not (indent and re.search(r"[:=] *\w", line)))):
            label = _last_label(line)
            is_a_field = not is_alone and not _words(line)[-1].endswith("s")  # of `auth:`, and no item of `tokens:`
            return label and (label[0], label[1] + (4 if is_a_field else 0))
    return label


def _last_label(text: str) -> _Label | None:
    """None where a word calls the value public."""
    words, name = ["", "", *_words(text)], re.search(_OWN_NAME, text)
    reach = len(_words(name[0] if name else "")) or 3
    is_an_argument = re.search(r"""(?:\s[-/][ptPwa] |\([^()]*, ?)b?["']?$""", text)
    if is_an_argument or re.search(rf"(?i)\b{names.SECRET_WORD} (?:for|of|on|to) [\w ]+(?: is|:) \W?$", text):
        reach = 0  # Neither `--org` in `--org a -t …` names the value, nor the noun in "the key for the database is …".
    for distance, place in enumerate(range(len(words) - 1, 1, -1)):
        word, phrase = words[place], " ".join(words[place - (2 if words[place - 2] == "public" else 1) : place + 1])
        if names.what_it_says(word) and (says := names.what_it_says(phrase)):
            is_a_topic = distance and re.search(r"(?i)\b(?:commit|digest|checksum|hash|revision)\b", text[-60:])
            return None if is_a_topic else (Says.PASSWORD if word in ("pass", "pwd") else says, distance)
        is_about = names.is_description(word) and (distance == 0 or names.is_secret_name(words[place - 1]))
        if distance < reach and (is_about or names.is_public(phrase)):
            return None
    return Says.NOTHING, 0


@lru_cache(maxsize=64)  # Each item of a list reads the same lines above it.
def _words(text: str) -> list[str]:
    """Less other values, in which a word may turn up by chance, and the tag around each name of a property list."""
    runs = re.findall(r"[\w+/-]+", _in_english(re.sub("</?key>", " ", text[-_REACH:])))
    words = names.words_of(" ".join(run for run in runs if not detect.is_random(run)))
    return [word for word in words if not re.fullmatch(_FILLERS, word)]


def _in_english(text: str) -> str:
    return re.sub(_KEY_ABROAD, " key ", re.sub(_PASS_ABROAD, " password ", text))
