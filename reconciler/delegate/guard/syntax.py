"""Parsing bash with tree-sitter, after rewriting what its grammar reads differently from bash."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.machinery import ExtensionFileLoader, PathFinder

from tree_sitter import Language, Node, Parser

from reconciler.delegate.guard import cannot_judge

LONGEST_SCRIPT = 500_000
_MOST_PARSED_BYTES = 8 * LONGEST_SCRIPT
# Here-documents and here-strings become this redirection, because the grammar rejects `<<<` after another one.
TEXT_INPUT = "999<"
_TIMED_GROUP = re.compile(rb"time\s+(?=[({]|(for|while|if)\s)")  # the grammar takes `time` for a program
_ONE_LINE = ("command", "file_redirect", "redirected_statement", "declaration_command", "unset_command")


def parse(script: str) -> Node:
    """Parse the script, rewriting it until the grammar reads it as bash would."""
    if len(script) > LONGEST_SCRIPT:
        raise cannot_judge(f"it is longer than {LONGEST_SCRIPT:,} characters")
    source = script.encode(errors="replace")
    for _ in range(min(500, _MOST_PARSED_BYTES // (len(source) + 1))):
        root = _parser().parse(source).root_node
        rewritten = _rewrite_first_fault(root, source)
        if rewritten is None:
            return root
        source = rewritten
    raise cannot_judge("it has too many parts")


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def descendants(root: Node) -> Iterator[Node]:
    return (node for _, _, node in _with_neighbours(root))


@cache
def _parser() -> Parser:
    # The package's own module imports importlib.resources, which alone takes longer than Python's start.
    package = PathFinder.find_spec("tree_sitter_bash")
    binding = package and PathFinder.find_spec("_binding", package.submodule_search_locations)
    if binding and isinstance(binding.loader, ExtensionFileLoader):
        return Parser(Language(binding.loader.create_module(binding).language()))
    import tree_sitter_bash

    return Parser(Language(tree_sitter_bash.language()))


def _rewrite_first_fault(root: Node, source: bytes) -> bytes | None:
    for parent, previous, node in _with_neighbours(root):
        start, end = node.start_byte, previous.end_byte
        if node.type in ("<<", "<<<") and source.startswith(b"<<<", start):
            return source[:start] + f" {TEXT_INPUT}".encode() + source[start + 3 :]
        if node.type == "command_name" and (timed := _TIMED_GROUP.match(source, start)):
            return source[:start] + source[timed.end() :]
        if node.type == "heredoc_start":
            return _inline_here_document(source, previous.start_byte)
        if node.type == "word" and source.startswith(b"\n", start) and node.text and b"\n\\" in node.text:
            slash = source.index(b"\\", start)  # the grammar joins a line such as `\rm x` to the one before
            return source[:slash] + b" " + source[slash:]
        if parent.type in _ONE_LINE and node.type != "ERROR" and previous.type != "ERROR":
            gap = source[end:start]
            if gap == b"\\\n":  # a word that continues on the next line
                return source[:end] + source[start:]
            if b"\n" in gap.replace(b"\\\n", b"") and not source.endswith(b";", 0, end):
                # After a pipeline of three commands, the grammar can take the next lines for arguments.
                return source[:end] + b";" + source[end:]
    return None


def _with_neighbours(parent: Node) -> Iterator[tuple[Node, Node, Node]]:
    """(parent, previous sibling, node) for each node, in the order of the text. A first child is its own previous."""
    previous = None
    for node in parent.children:
        if node.type != "comment":
            yield parent, previous or node, node
            yield from _with_neighbours(node)
            previous = node


def _inline_here_document(source: bytes, start: int) -> bytes | None:
    """The grammar misses substitutions in a here-document, and rejects much that may follow its opening."""
    opening = re.compile(rb"""(?s)<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()])+)((?:\\.|[^\n\\])*)\n""")
    found = opening.match(source, start)
    if not found:
        return None
    strips_tabs, word, rest_of_line = found.groups()
    delimiter = word.translate(None, b"'\"\\")
    indent = rb"\t*" if strips_tabs else b""
    closing = re.compile(rb"(?m)^" + indent + re.escape(delimiter) + rb"(?:\n|\Z|(?=\)))|\Z").search(
        source, found.end()
    )
    assert closing
    body = source[found.end() : closing.start()]
    if delimiter != word:
        quoted = b"'" + body.replace(b"'", b"'\\''") + b"'"
    else:
        tokens = rb'(?s)\\.|\$\([^()]*\)|`[^`]*`|"'
        quoted = b'"' + re.sub(tokens, lambda token: b'\\"' if token[0] == b'"' else token[0], body) + b'"'
    return source[:start] + f" {TEXT_INPUT}".encode() + quoted + rest_of_line + b"\n" + source[closing.end() :]
