"""Following a script as the shell would, without running it, and judging each command on the way."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from tree_sitter import Node

from reconciler.delegate.guard import LOOSENS_GUARD, GuardRefusal, cannot_judge, operands, programs, rules, syntax
from reconciler.delegate.guard.operands import Arguments
from reconciler.delegate.guard.places import AllowedPlaces, resolve
from reconciler.delegate.guard.programs import SOME_FILE, printed_by
from reconciler.delegate.guard.syntax import text_of
from reconciler.delegate.guard.words import BREAK, DOWNLOADED, PIPE, SUBSTITUTIONS, UNKNOWN, Expander, is_known
from reconciler.system import folders

_MOST_COMMANDS = 5000
_MOST_REFUSALS = 20  # judging stops here, so that a long script is still refused quickly
# Only these are read from the environment, so that no secret can reach a reason.
_LOCATIONS = ("HOME", "USER", "SHELL", "TMPDIR", "PI_CODING_AGENT_DIR", "XDG_STATE_HOME", "XDG_CONFIG_HOME")


def check_script(
    script: str, cwd: str, places: AllowedPlaces, *, allowed: Sequence[str] = (), only_loosening: bool = False
) -> None:
    """Raise a `GuardRefusal` unless the script may run in `cwd`. `allowed` holds the user's allow patterns."""
    shell = _Shell(places, cwd, allowed, only_loosening)
    try:
        shell.run(script, UNKNOWN)
    except RecursionError:
        shell.refusals.append(cannot_judge("it is nested too deeply"))
    except GuardRefusal as refusal:
        shell.refusals.append(refusal)
    if shell.refusals:
        first, *others = shell.refusals
        first.others = others
        raise first
    if shell.loosening:
        raise shell.loosening


class _Shell:
    """Most methods are given the standard input of a part of the script, and return what that part would print."""

    def __init__(self, places: AllowedPlaces, cwd: str, allowed: Sequence[str], only_loosening: bool) -> None:
        self.places = places
        self.allowed = allowed
        self.only_loosening = only_loosening
        self.refusals: list[GuardRefusal] = []
        # This is raised only if nothing else is refused, because the user's yes to it lets the whole script run.
        self.loosening: GuardRefusal | None = None
        # The words of the simple command that is being judged, then those of each command that it wraps.
        self.current_commands: list[list[str]] = []
        self.current_redirects: list[operands.Use] = []
        self.variables = {name: os.environ[name] for name in _LOCATIONS if name in os.environ} | {"PWD": cwd}
        if places.temp_folder:
            self.variables["TMPDIR"] = places.temp_folder
        self.expander = Expander(self.variables, self.substitute)
        self.functions: dict[str, Node] = {}
        self.written: list[str] = []
        self.commands_seen = 0

    @property
    def cwd(self) -> str:
        return self.variables["PWD"]

    def refuse_if_delegated(self, why: str) -> None:
        """A delegated run refuses what cannot be judged. In Claude Code, its own permissions still decide."""
        if self.places.workspace:
            raise cannot_judge(why)

    @contextmanager
    def unless_allowed(self, redirect: operands.Use | None = None) -> Iterator[None]:
        """Note a refusal of the current simple command, or of its `redirect`, unless the user has allowed that.

        The rest of the script is still judged, so that the user learns of all that is refused at once.
        """
        try:
            yield
        except GuardRefusal as refusal:
            if refusal.rule == LOOSENS_GUARD:
                self.loosening = refusal
                return
            if self.only_loosening:
                return
            from reconciler.delegate.guard import patterns  # most commands never get here

            for pattern in map(patterns.AllowPattern, self.allowed):
                if any(pattern.covers(words, self.current_redirects, redirect) for words in self.current_commands):
                    return
            refusal.pattern = patterns.suggest(self.current_commands[0], redirect)
            if len(self.refusals) + 1 == _MOST_REFUSALS:
                raise
            self.refusals.append(refusal)

    @contextmanager
    def simple_command(self, words: list[str], redirects: list[operands.Use]) -> Iterator[None]:
        """Make this the current simple command, and judge its redirections."""
        outer = self.current_commands, self.current_redirects
        # A downloaded script has no words that a pattern could name, so it counts as the shell that runs it.
        if not (self.current_commands and words and DOWNLOADED in words[0]):
            self.current_commands, self.current_redirects = [words], redirects
        for redirect in redirects:
            with self.unless_allowed(redirect):
                self.check_path(*redirect)
        yield
        self.current_commands, self.current_redirects = outer

    def run(self, script: str, stdin: str) -> str:
        if "\0" in script:
            raise cannot_judge("it holds a NUL character")
        root = syntax.parse(script)
        printed = self.visit(root, stdin)
        if root.has_error:
            self.refuse_if_delegated("it is not bash that the guard can parse; write it more simply")
            for line in text_of(root).split("\n"):  # an error can swallow the sound lines around it
                self.visit(syntax.parse(line), UNKNOWN)
        return printed

    def in_subshell(self, action: Callable[[], str], arguments: list[str] | None = None) -> str:
        """Any `cd` or assignment during `action` is undone afterwards."""
        saved = dict(self.variables)
        if arguments is not None:
            self.variables |= {str(number): word for number, word in enumerate(arguments)}
            self.variables["@"] = self.variables["*"] = BREAK.join(arguments[1:])
        printed = action()
        self.variables.clear()
        self.variables |= saved
        return printed

    def substitute(self, node: Node) -> str:
        text = text_of(node).lstrip()
        if text.startswith("`"):  # the grammar joins neighbouring pairs, and does not see nested ones
            scripts = [part.replace("\\`", "`") for part in re.split(r"(?<!\\)`", text)[1::2]]
            return self.in_subshell(lambda: "".join(self.run(script, UNKNOWN) for script in scripts))
        return self.in_subshell(lambda: self.visit_each(node.named_children, UNKNOWN))

    def visit_each(self, nodes: Iterable[Node], stdin: str) -> str:
        return "".join([self.visit(node, stdin) for node in nodes])

    def visit(self, node: Node, stdin: str, redirects: tuple[Node, ...] = ()) -> str:
        kind = node.type
        parts = [child for child in node.named_children if child.type not in ("comment", "file_redirect")]
        redirects = (*(child for child in node.named_children if child.type == "file_redirect"), *redirects)
        if kind in ("redirected_statement", "list", "pipeline", "negated_command") and parts:
            # The grammar hangs a redirection on the whole list or pipeline; it belongs to the last command.
            if kind != "pipeline":
                return self.visit_each(parts[:-1], stdin) + self.visit(parts[-1], stdin, redirects)
            for part in parts[:-1]:
                stdin = self.visit(part, stdin)
            return self.visit(parts[-1], stdin, redirects)
        if kind == "file_redirect":  # `$(<file)`
            redirects = (node,)
        stdin, stray_words, redirected = self.read_redirects(redirects, stdin)
        if kind == "command":
            assignments = [part for part in parts if part.type == "variable_assignment"]
            words = self.expander.words(parts[len(assignments) :]) + stray_words
            with self.simple_command(words, redirected):
                return self.command_with(assignments, words, stdin)
        if redirected:
            with self.simple_command([], redirected):
                pass  # a loop or a group has no words of its own, so only its redirections are judged here
        if kind == "file_redirect":
            return UNKNOWN
        if kind in SUBSTITUTIONS:
            self.substitute(node)
        elif kind == "subshell":
            return self.in_subshell(lambda: self.visit_each(parts, stdin))
        elif kind == "variable_assignment":
            name = text_of(parts[0])
            before = self.variables.get(name, UNKNOWN)
            if parts[-1].type == "array":
                before += BREAK
            value = "".join(map(self.expander.value, parts[1:]))
            self.variables[name] = before + value if node.children[1].type == "+=" else value
        elif kind == "for_statement":
            return self.loop(parts, stdin)
        elif kind == "function_definition":
            self.define(text_of(parts[0]), parts[-1])
        else:
            if kind == "ERROR":
                words = self.expander.words([part for part in parts if part.type in ("word", "command_name")])
                with self.simple_command(words, []):
                    self.command(words, stdin)
            return self.visit_each(parts, stdin)
        return ""

    def read_redirects(self, redirects: Iterable[Node], stdin: str) -> tuple[str, list[str], list[operands.Use]]:
        """The command's input, those of its words that stand after a redirection, and the files that are opened."""
        stray_words, files = [], []
        for node in redirects:
            operator = "".join(text_of(child) for child in node.children if not child.is_named)
            targets = [child for child in node.named_children if child.type != "file_descriptor"]
            stray_words += self.expander.words(targets[1:])
            if not targets:
                continue
            if operator == "<" and targets[0].type == "process_substitution":
                stdin = self.substitute(targets[0])
                continue
            target = self.expander.value(targets[0])
            if text_of(node).lstrip().startswith(syntax.TEXT_INPUT):
                stdin = target
            elif operator == "<":
                files.append((target, "read"))
                stdin = UNKNOWN
            elif not (operator.endswith("&") and (target.isdigit() or target == "-")):
                files.append((target, "write"))
        return stdin, stray_words, files

    def loop(self, parts: list[Node], stdin: str) -> str:
        variable, *values, body = parts
        printed = ""
        for value in dict.fromkeys(self.expander.words(values) or [UNKNOWN]):
            self.variables[text_of(variable)] = value
            printed += self.visit(body, stdin)
        return printed

    def define(self, name: str, body: Node) -> None:
        calls = [n.parent for n in syntax.descendants(body) if n.type == "command_name" and text_of(n) == name]
        for call in filter(None, calls):
            beside = [neighbour.type for neighbour in (call.prev_sibling, call.next_sibling) if neighbour]
            forks = "&" in beside[-1:] or ("|" in beside and len(calls) > 1)
            if forks and not self.only_loosening:
                raise GuardRefusal("destructive", "a function that forks itself is a fork bomb")
        self.in_subshell(lambda: self.visit(body, UNKNOWN), [name, *[SOME_FILE] * 9])
        if not calls:
            self.functions[name] = body

    def check_paths(self, uses: Iterable[operands.Use]) -> None:
        for word, use in uses:
            with self.unless_allowed():
                self.check_path(word, use)

    def check_path(self, word: str, use: str) -> None:
        if use == "write":
            self.written.append(resolve(word, self.cwd))
            rules.check_write(word, self.cwd)
        self.places.check_word(word, self.cwd, use)

    def check_program(self, name: str, words: list[str]) -> None:
        if reason := rules.how_it_loosens(name, words):
            self.loosening = GuardRefusal(LOOSENS_GUARD, reason)
        with self.unless_allowed():
            rules.check_destructive(name, words, self.cwd)
        if self.places.workspace:
            rules.check_publishing(name, words)

    def command_with(self, assignments: list[Node], words: list[str], stdin: str) -> str:
        """Judge `A=1 command`. The variable gets its old value back afterwards."""
        names = [text_of(assignment.children[0]) for assignment in assignments]
        before = {name: self.variables.get(name, UNKNOWN) for name in names}
        printed = self.visit_each(assignments, stdin) + self.command(words, stdin)
        self.variables |= before
        return printed

    def wrapped_command(self, words: list[str], stdin: str) -> str:
        """Judge a command that the current one runs, as `timeout` or `xargs` do. A pattern may name either."""
        self.current_commands.append(words)
        printed = self.command(words, stdin)
        self.current_commands.pop()
        return printed

    def command(self, words: list[str], stdin: str) -> str:
        self.commands_seen += 1
        if self.commands_seen > _MOST_COMMANDS:
            raise cannot_judge(f"it runs more than {_MOST_COMMANDS:,} commands")
        if not words:
            return ""
        name, rest = os.path.basename(words[0]), words[1:]
        if DOWNLOADED in name:
            with self.unless_allowed():
                raise GuardRefusal("destructive", "it runs a download as a program, unread")
        if not is_known(name):
            self.refuse_if_delegated("what it runs is known only when it runs")
        if body := self.functions.pop(words[0], None):  # removed during the call, so that recursion ends
            printed = self.in_subshell(lambda: self.visit(body, stdin), words)
            self.functions[words[0]] = body
            return printed
        name = name.lower()
        if prefixed := programs.behind_prefix(name, rest):
            if name == "env":
                return self.in_subshell(lambda: self.prefixed_command(*prefixed, stdin))
            return self.prefixed_command(*prefixed, stdin)
        if name == "eval":
            return self.run(" ".join(rest), stdin)
        if name in (*programs.SHELLS, "source", ".") or name.rstrip("0123456789.") in programs.INTERPRETERS:
            return self.interpret(name.rstrip("0123456789.") or name, rest, stdin)
        self.check_program(name, rest)
        if name in ("cd", "pushd", "popd"):
            self.change_folder("-" if name == "popd" else next(iter(Arguments(rest).operands), "~"))
        elif name == "read":
            for variable in Arguments(rest, "-d -n -N -p -t -u").operands:
                self.variables[variable] = stdin.strip().partition("\n")[0]
        else:
            self.check_paths(operands.paths_in(name, rest, self.cwd))
        for inner in programs.commands_run(name, rest, stdin):
            self.wrapped_command(inner, UNKNOWN)
        printed = printed_by(name, rest, stdin, self.cwd, self.places.temp_folder)
        if name == "mktemp":
            self.written.append(printed)
        return printed

    def prefixed_command(self, own: Arguments, command: list[str], stdin: str) -> str:
        self.check_paths((path, "read") for path in own.values("--env-file"))
        for folder in own.values("-C --chdir"):
            self.change_folder(folder)
        return self.wrapped_command(command, stdin)

    def change_folder(self, word: str) -> None:
        target = self.variables.get("OLDPWD", UNKNOWN) if word == "-" else word
        if not is_known(target[:1]):
            self.refuse_if_delegated("the folder that it enters is known only when it runs")
        self.check_paths([(target, "read")])
        folder = resolve(target, self.cwd)
        # After a `cd` that fails, the script goes on where it was.
        if os.path.isdir(folder) or any(folders.is_within(path, folder) for path in self.written):
            self.variables |= {"OLDPWD": self.cwd, "PWD": folder}

    def interpret(self, name: str, words: list[str], stdin: str) -> str:
        """Judge a shell or another interpreter. Its program is in an argument, in a file, or on standard input."""
        inline = programs.INTERPRETERS.get(name)
        if not inline:
            words = [re.sub(r"^\+(?=[a-zA-Z]+$)", "-", word) for word in words]  # `+e` is an option too
        arguments = Arguments(words, f"{inline} -m -W -X --env-file" if inline else "-o -O --rcfile", in_order=True)
        given = arguments.operands
        if inline and "-m" in words[:-1]:  # `python -m twine upload` is judged as `twine upload`
            module, *module_words = words[words.index("-m") + 1 :]
            self.check_program(module, module_words)
        elif inline:
            self.check_program(name, words)
        if inline and arguments.has(inline):
            program = "\n".join(arguments.values(inline))
        elif not inline and arguments.has("-c"):
            return self.in_subshell(lambda: self.run("".join(given[:1]), stdin), given[1:])
        elif given[:1] in ([DOWNLOADED], [PIPE]):
            program = given[0].replace(PIPE, UNKNOWN)
        elif arguments.has("-m --version --help"):
            program = ""
        elif given[:1] in ([], ["-"], ["/dev/stdin"]) or (not inline and arguments.has("-s")):
            program = stdin
        else:
            program = ""
        self.check_paths(operands.paths_in(name, given + arguments.values("--env-file"), self.cwd))
        if name in ("perl", "ruby") and arguments.has("-i"):
            self.check_paths((path, "write") for path in given)
        if not inline or program.startswith(DOWNLOADED):
            return self.in_subshell(lambda: self.run(program, UNKNOWN)) or UNKNOWN
        self.check_paths(operands.paths_in_code(program, self.cwd))
        return DOWNLOADED if DOWNLOADED in stdin else UNKNOWN
