"""What the words of a command become, as far as that can be told without running anything.

Private-use characters stand for what is not plain text, so that they pass through variables, pipes and `sh -c`.
"""

import re
from collections.abc import Callable, Mapping

from tree_sitter import Node

from reconciler.delegate.guard import cannot_judge
from reconciler.delegate.guard.syntax import LONGEST_SCRIPT, text_of

UNKNOWN = "\ue000"  # known only when the command runs
DOWNLOADED = "\ue001"  # the same, and it came from the network
PIPE = "/dev/fd/63"  # what `<(...)` stands for
BREAK = "\ue002"  # between two words
_OPEN, _COMMA, _CLOSE = "\ue003", "\ue004", "\ue005"  # unquoted `{`, `,` and `}`
_MARK_BRACES = str.maketrans("{,}", "\ue003\ue004\ue005")
_UNMARK_BRACES = str.maketrans("\ue003\ue004\ue005", "{,}")
_MOST_ALTERNATIVES = 1000

SUBSTITUTIONS = ("command_substitution", "process_substitution")


def is_known(text: str) -> bool:
    return UNKNOWN not in text and DOWNLOADED not in text


def alternatives(pattern: str) -> list[str]:
    """Expand braces: `*.{js,ts}` gives `*.js` and `*.ts`."""
    return _expand_braces(pattern.translate(_MARK_BRACES))


def unescape_c(text: str) -> str:
    """Backslash escapes, as `$'...'` and printf read them."""

    def character(found: re.Match[str]) -> str:
        code = found[1]
        if len(code) > 1 or code.isdigit():
            number = int(code[1:], 16) if code[0] in "xu" else int(code, 8)
            return chr(number) if 0 < number < 0xD800 else "\n"  # no path can hold NUL or a surrogate
        return {"n": "\n", "t": "\t"}.get(code, code)

    return re.sub(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|[0-7]{1,3}|[nt\\'\"])", character, text)


class Expander:
    """`substitute` judges a `$(...)` or `<(...)` and returns what it prints."""

    def __init__(self, variables: Mapping[str, str], substitute: Callable[[Node], str]) -> None:
        self._variables = variables
        self._substitute = substitute

    def words(self, nodes: list[Node]) -> list[str]:
        words: list[str] = []
        for node in nodes:
            for text in _expand_braces(self._expand(node, split=True)):
                parts = text.split(BREAK)
                words += parts if len(parts) == 1 else filter(None, parts)
        return words

    def value(self, node: Node) -> str:
        """One value, as in an assignment."""
        return self._expand(node, split=False).translate(_UNMARK_BRACES)

    def _expand(self, node: Node, *, split: bool) -> str:
        kind, text = node.type, text_of(node)
        if kind == "raw_string":
            return text[1:-1]
        if kind == "ansi_c_string":
            return unescape_c(text[2:-1])
        if kind == "array":
            return BREAK.join(self.words(node.named_children))
        if kind in ("string", "concatenation", "command_name", "translated_string"):
            parts = self._quoted(node) if kind == "string" else [self._expand(c, split=split) for c in node.children]
            if sum(map(len, parts)) > LONGEST_SCRIPT:
                raise cannot_judge("a word in it grows too long")
            return "".join(parts)
        if kind in SUBSTITUTIONS:
            result = self._substitute(node).rstrip("\n")
            if kind == "process_substitution":
                return DOWNLOADED if DOWNLOADED in result else PIPE
        elif kind in ("simple_expansion", "expansion"):
            result = self._variable(node)
        elif node.named_child_count and kind != "brace_expression":
            self.words(node.named_children)  # arithmetic and the like can hold substitutions
            return UNKNOWN
        elif "\\" in text:
            return re.sub(r"(?s)\\\n|\\(.)", r"\1", text)
        else:
            return text.translate(_MARK_BRACES)
        return re.sub(r"\s+|^$", BREAK, result) if split else result

    def _quoted(self, node: Node) -> list[str]:
        """The parts of a double-quoted string. Plain text is cut from the source, since the tree drops line ends."""
        source, parts, position = node.text or b"", [], 1
        for child in node.named_children:
            if child.type != "string_content":
                end = child.end_byte - node.start_byte
                start = end - len((child.text or b"").lstrip())
                parts += [_unescape_quoted(source[position:start]), self._expand(child, split=False)]
                position = end
        return [*parts, _unescape_quoted(source[position:-1])]

    def _variable(self, node: Node) -> str:
        if not node.named_children:
            return UNKNOWN
        name, *rest = node.named_children
        operands = [self.value(child) for child in rest]
        value = self._variables.get(text_of(name).removesuffix("[@]").removesuffix("[*]"), UNKNOWN)
        operator = "".join(map(text_of, node.children_by_field_name("operator")))
        if operator in (":-", "-", ":=", "="):
            return "".join(operands) if value in ("", UNKNOWN) else value
        return value if operator in ("", ":?", "?", "%", "%%") else UNKNOWN


def _unescape_quoted(text: bytes) -> str:
    decoded = text.decode(errors="replace")
    return re.sub(r'\\\n|\\([$`"\\])', r"\1", decoded) if "\\" in decoded else decoded


def _expand_braces(marked: str) -> list[str]:
    done: list[str] = []
    waiting = [marked]
    for _ in range(_MOST_ALTERNATIVES):
        if not waiting:
            return done
        text = waiting.pop()
        group = re.search(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}", text) if _COMMA in text else None
        if group:
            choices = group[1].split(_COMMA) if _COMMA in group[1] else ["{" + group[1] + "}"]
            waiting += [text[: group.start()] + choice + text[group.end() :] for choice in reversed(choices)]
        else:
            done.append(text.translate(_UNMARK_BRACES))
    raise cannot_judge("its braces make too many words")
