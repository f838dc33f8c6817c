"""A program's arguments, as options and operands."""


class Arguments:
    """`valued` names the options that take the next word. With `in_order`, the first operand ends the options."""

    def __init__(self, words: list[str], valued: str = "", *, in_order: bool = False) -> None:
        self.options: list[tuple[str, str]] = []
        self.operands: list[str] = []
        takes_value = valued.split()
        rest = iter(words)
        for word in rest:
            if word == "--":
                self.operands += rest
            elif word == "-" or not word.startswith("-"):
                self.operands += [word, *rest] if in_order else [word]
            elif word.startswith("--"):
                name, equals, value = word.partition("=")
                self.options.append((name, next(rest, "") if name in takes_value and not equals else value))
            else:
                for index, letter in enumerate(word[1:], 2):
                    name, attached = f"-{letter}", word[index:]
                    if name in takes_value or attached[:1] in ("/", ".", "~", "=", "@"):
                        self.options.append((name, attached or next(rest, "")))
                        break
                    self.options.append((name, ""))

    def values(self, names: str) -> list[str]:
        """The values given for these options. An abbreviated long option counts too, as getopt and git allow."""
        wanted = names.split()
        return [value for option, value in self.options if any(name.startswith(option) for name in wanted)]

    def has(self, names: str) -> bool:
        return bool(self.values(names))


def git_command(words: list[str]) -> tuple[Arguments, str, list[str]]:
    """git's own options, its subcommand, and the words after that."""
    own = Arguments(words, "-C -c --git-dir --work-tree --namespace --config-env", in_order=True)
    return own, "".join(own.operands[:1]), own.operands[1:]


def find_roots(words: list[str]) -> list[str]:
    """The folders in which `find` starts."""
    roots = []
    for word in words:
        if word not in ("-H", "-L", "-P", "-E", "-x"):
            if word.startswith("-") or word in ("(", "!"):
                break
            roots.append(word)
    return roots or ["."]
