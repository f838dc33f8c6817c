"""Whether git would take a file: because it tracks it, or because `git add -A` would add it."""

import glob
import os
from functools import cached_property
from typing import NamedTuple

from reconciler.git.command import ask
from reconciler.system import folders

# Where people, yadm and vcsh keep a repository whose work tree is the home folder.
_BARE_DOTFILES = ("*", ".config/*", ".local/share/*", ".local/share/yadm/repo.git", ".config/vcsh/repo.d/*")


class WorkTree(NamedTuple):
    top: str
    git_dir: str = ""  # Set for a bare repository, which no `.git` in its work tree gives away.

    def takes(self, path: str) -> bool:
        if self.git("--literal-pathspecs", "ls-files", "--", path):
            return True
        if self.git("check-ignore", "--quiet", "--", path) is not None:
            return False
        if self.git_dir and self.git("config", "status.showUntrackedFiles") in ("no", "false"):
            # Its owner adds files and folders by name, so only one beside a tracked file is likely to follow.
            return bool(self.git("--literal-pathspecs", "ls-files", "--", os.path.dirname(path)))
        return True

    def has_text(self, text: str) -> bool:
        """Whether a file that git takes holds this text already. It is not passed as an argument, which `ps` shows."""
        untracked = [] if self.git_dir or self.top == os.path.realpath(folders.home()) else ["--untracked"]
        longest_line = max(text.splitlines(), key=len)
        return self.git("grep", "--quiet", "--fixed-strings", *untracked, "-f", "-", stdin=longest_line) is not None

    @property
    def options(self) -> list[str]:
        return [f"--git-dir={self.git_dir}", f"--work-tree={self.top}"] if self.git_dir else []

    def git(self, *arguments: str, stdin: str = "") -> str | None:
        return ask(self.top, *self.options, *arguments, stdin=stdin)


class WorkTrees:
    """Finds the work trees around real paths, which need not exist yet. It looks at each folder once."""

    def __init__(self) -> None:
        self._nearest: dict[str, list[WorkTree]] = {}

    def around(self, path: str) -> list[WorkTree]:
        if "/.git/" in path:
            return []
        bare = [tree for tree in self._bare if folders.is_within(path, tree.top)]
        return self._nearest_to(folders.split(path)[0]) + bare

    def taking(self, path: str) -> list[WorkTree]:
        return [tree for tree in self.around(path) if tree.takes(path)]

    def _nearest_to(self, folder: str) -> list[WorkTree]:
        if folder not in self._nearest:
            if os.path.lexists(os.path.join(folder, ".git")):
                self._nearest[folder] = [WorkTree(folder)]
            else:
                self._nearest[folder] = [] if folders.is_root(folder) else self._nearest_to(os.path.dirname(folder))
        return self._nearest[folder]

    @cached_property
    def _bare(self) -> list[WorkTree]:
        """A bare repository has an index only once it has been used with a work tree."""
        home = os.path.realpath(folders.home())
        heads = (glob.glob(f"{glob.escape(home)}/{each}/HEAD", include_hidden=True) for each in _BARE_DOTFILES)
        trees = []
        for git_dir in (os.path.dirname(head) for found in heads for head in found):
            if os.path.isfile(f"{git_dir}/index") and os.path.basename(git_dir) != ".git":
                top = ask(home, f"--git-dir={git_dir}", "config", "core.worktree") or home
                tree = WorkTree(os.path.realpath(os.path.join(git_dir, top)), git_dir)
                tracked = (tree.git("ls-files", "-z") or "").split("\0")
                if any(name and os.path.lexists(f"{tree.top}/{name}") for name in tracked):
                    trees.append(tree)
        return trees
