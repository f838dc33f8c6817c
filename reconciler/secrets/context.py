"""Secrets that no name is assigned to: an argument of a call or a command, or a word in a sentence.

No syntax is known here. A word needs the form of a key or a password, and nothing just before it may call it public.
The more other things share that form, the more plainly its line must speak of logging in.
"""

import re
from collections.abc import Iterator

from reconciler.secrets import detect, names
from reconciler.secrets.names import Says

_REACH = 120  # How far a word's line is read, to each side.
# A whole word with a digit in it, and so no part of a URL, a path or a longer name.
_WORD = r"""(?<![^\s"'`(=:%,])(?=[^\s\d]{0,60}+\d)[A-Za-z0-9][\w+/~!@#^*-]{7,199}+={0,2}+(?=[\s"'`),;\\]|\.(?!\S)|$)"""
# People meet a rule for passwords by adding digits to a word. In names, such as Uint8Array, they stand inside.
_CHOSEN = r"[A-Za-z]{5,}[!@#*_]?\d{2,4}(?:[!@#^*_]\w?)*"
_PASSWORD = r"(?i)pass(?:w|phrase|\b)|pwd?\b|\s-[up]\s"
_LOGIN = rf"{_PASSWORD}|log ?in\b|sign ?in\b|credential|secure|connect|client|\buser"


def secrets_in(text: str) -> Iterator[str]:
    for found in re.finditer(_WORD, text):
        word = found[0]
        if not (re.fullmatch(_CHOSEN, word) or _is_random(word)):
            continue
        before = text[max(found.start() - _REACH, 0) : found.start()].rpartition("\n")[2]
        after = text[found.end() : found.end() + _REACH].partition("\n")[0]
        if _is_secret_between(word, before, after):
            yield word


def _is_secret_between(word: str, before: str, after: str) -> bool:
    is_after_an_algorithm = re.search(r"\s[a-z]+\d+:$", before)
    if is_after_an_algorithm or any(map(names.is_public, re.findall(r"[A-Za-z][\w-]*", before)[-2:])):
        return False
    around = f"{before} {after}"
    says = max(map(names.what_it_says, re.findall(r"[\w-]+", around)), default=Says.NOTHING)
    is_login = says is Says.PASSWORD or bool(re.search(_LOGIN, around))
    is_quoted = before.endswith(("'", '"')) and after.startswith(("'", '"'))
    if re.fullmatch(_CHOSEN, word):
        if word.islower() or word.isupper():
            return is_login and is_quoted
        if is_quoted:
            return is_login or not word[-1].isdigit()
        return says is Says.PASSWORD or bool(re.search(_PASSWORD, around))  # Products are named so too: Office365.
    if re.fullmatch(r"(?:0x)?[0-9a-fA-F-]+|[A-Z0-9]+", word):  # Checksums, commits and ids look the same.
        return says >= Says.KEY or (is_quoted and is_login)
    if re.search("[+/=]", word) and detect.CHECKSUM_PADDING.get(len(word.rstrip("="))) == "=" * word.count("="):
        return says >= Says.KEY
    is_assigned = re.search(r"\w(?:: | ?= ?)$", before) and not after.strip()
    is_hinted = says >= (Says.MAYBE if len(word) >= 20 else Says.KEY)  # A shorter one is as likely an id.
    return is_login or is_hinted or (len(word) >= 32 and bool(is_quoted or is_assigned))


def _is_random(word: str) -> bool:
    """From end to end, unlike a name with a random part, or an id that says its type, as `cus_…` does."""
    if len(word) < 16 or re.search(r"^(?:sha\d*-|pk_|[a-z]{2,9}_[A-Za-z0-9]{,29}$)|@|(?i:abcdefg)", word):
        return False
    in_words = sum(map(len, re.findall(r"[A-Z]?[a-z]*[aeiou][a-z]{3,}", word)))
    return in_words < len(word) / 2 and detect.looks_generated(word)
