"""The user's allow patterns, such as `git push --force-with-lease *`. Each covers one simple command."""

import os
import re
import shlex
from fnmatch import fnmatchcase

from reconciler.delegate.guard.words import DOWNLOADED, UNKNOWN
from reconciler.system import folders

Redirect = tuple[str, str]  # the path, and `read` or `write`

_OPERATORS = {"<": "read", ">": "write", ">>": "write", "&>": "write"}
_TOKEN = r"""(?s)\d*(>>|&>|[<>])|((?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\<>;&|()`])+)|[^ \t]"""
_VARIABLE = r"\$\w+|\$\{\w+\}"
_LONGEST_SUGGESTED_WORD = 200


class AllowPattern:
    """Words are compared one by one, as globs. A `*` that stands alone matches any number of words."""

    def __init__(self, text: str) -> None:
        """Raise a `ValueError` unless the text is one simple command."""
        self.words: list[str] = []
        self.redirects: list[Redirect] = []
        use = None
        for token in re.finditer(_TOKEN, text.strip()):
            operator, quoted = token.groups()
            if operator and not use:
                use = _OPERATORS[operator]
            elif not quoted:
                raise ValueError(f"it must be one simple command, and cannot hold an unquoted {token[0]!r}")
            elif use:
                self.redirects.append((shlex.split(quoted)[0], use))
                use = None
            elif self.words or not re.match(r"\w+=", quoted):  # variables set before a command are not compared
                self.words += shlex.split(quoted)
        if use or not (self.words or self.redirects):
            raise ValueError("it must be one whole command")

    def covers(self, words: list[str], redirects: list[Redirect], refused_redirect: Redirect | None) -> bool:
        """A refused redirection must be spelt out, so that `echo *` does not allow `echo x > .env`."""
        if refused_redirect and not any(_redirect_matches(own, refused_redirect) for own in self.redirects):
            return False
        has_redirects = all(any(_redirect_matches(own, given) for given in redirects) for own in self.redirects)
        return has_redirects and _words_match(self.words, words)


def are_same(first: str, second: str) -> bool:
    """Whether two texts are the same pattern, however each is quoted or spaced."""
    try:
        one, other = AllowPattern(first), AllowPattern(second)
    except ValueError:
        return first == second
    return (one.words, one.redirects) == (other.words, other.redirects)


def suggest(words: list[str], refused_redirect: Redirect | None) -> str:
    """The text of a narrow pattern that covers this command."""
    if refused_redirect is None:
        return " ".join(map(_as_pattern_word, words))
    path, use = refused_redirect
    # What is written to a credentials file is likely a secret, so only the program is named.
    command = [_as_pattern_word(words[0]), "*"] if words else []
    return " ".join([*command, "<" if use == "read" else ">", _as_pattern_word(path)])


def _words_match(patterns: list[str], words: list[str]) -> bool:
    matched = {0}  # how many words the patterns so far can have used up
    for pattern in patterns:
        if pattern == "*" and matched:
            matched = set(range(min(matched), len(words) + 1))
        else:
            matched = {count + 1 for count in matched if count < len(words) and _word_matches(pattern, words[count])}
    return len(words) in matched


def _redirect_matches(pattern: Redirect, given: Redirect) -> bool:
    return pattern[1] == given[1] and _word_matches(pattern[0], given[0])


def _word_matches(pattern: str, word: str) -> bool:
    word = folders.expand_home(word.replace(DOWNLOADED, UNKNOWN))
    pattern = folders.expand_home(re.sub(r"^\$(HOME\b|\{HOME\})", "~", pattern))
    if word.split("/").count("..") > pattern.split("/").count(".."):
        return False  # `build/*` must not reach out of `build`
    # A variable in a pattern stands for a value that is known only when the command runs.
    word = re.sub(_VARIABLE, UNKNOWN, word)
    pattern = re.sub(_VARIABLE, UNKNOWN, pattern)
    return word == pattern or fnmatchcase(word, pattern)


def _as_pattern_word(word: str) -> str:
    if len(word) > _LONGEST_SUGGESTED_WORD or "\n" in word:
        return "*"
    if os.path.isabs(word):
        word = folders.contract_home(word)
    word = re.sub(r"[*?[]", r"[\g<0>]", word)
    word = re.sub(f"[{UNKNOWN}{DOWNLOADED}]", "${VAR}", word)
    if re.fullmatch(r"[\w@%+=:,./~*?$\[\]{}^-]+", word):
        return word
    # The whole pattern is shown in single quotes, so double quotes keep it readable.
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'
