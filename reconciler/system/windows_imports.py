"""On Windows, this package's modules get their own `os`, `shutil`, `tempfile` and `glob`, which behave as on Linux.

So all other code is written once, and no backslash gets into a path by way of Python. The real modules are not
touched: libraries, and programs that import `reconciler.bridge`, see no difference.
"""

import builtins
import ntpath
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

assert sys.platform == "win32"

from reconciler.system import windows_files as files


def install() -> None:
    sys.meta_path.insert(0, _Finder)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _target: object = None, /) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith("reconciler.") else None
        if spec and spec.origin:
            spec.loader = _ModuleLoader(name, spec.origin)
        return spec


class _ModuleLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = _BUILTINS
        super().exec_module(module)


def _import(name: str, scope: Any = None, inner: Any = None, fromlist: Sequence[str] = (), level: int = 0) -> Any:
    bound = name if fromlist else name.partition(".")[0]
    return _own(bound) if bound in _CHANGES and not level else __import__(name, scope, inner, fromlist, level)


@cache
def _own(name: str) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(vars(__import__(name, fromlist=["*"])), **_CHANGES[name]())
    return module


def _path() -> dict[str, object]:
    returning_a_path = ("join", "normpath", "abspath", "realpath", "dirname", "expanduser")
    return {name: files.with_slashes(getattr(ntpath, name)) for name in returning_a_path} | {
        "relpath": files.with_slashes(files.relpath),
        "commonpath": files.commonpath,
        "split": files.split,
        "isabs": files.isabs,
        "islink": files.islink,
    }


def _os() -> dict[str, object]:
    return {
        "path": _own("os.path"),
        "sep": "/",
        "O_NOFOLLOW": files.O_NOFOLLOW,
        "O_NONBLOCK": 0,
        # Any bytes survive these two, as they must where they carry a program's output.
        "fsdecode": lambda data: data.decode(errors="surrogateescape") if isinstance(data, bytes) else os.fspath(data),
        "fsencode": lambda text: os.fspath(text).encode(errors="surrogateescape"),
        "getcwd": files.with_slashes(os.getcwd),
        "get_exec_path": lambda: [files.slashed(each.strip('"')) for each in os.get_exec_path() if each],
        "readlink": files.with_slashes(os.readlink),
        "symlink": files.symlink,
        "scandir": files.FolderScan,
        "walk": files.walk,
        "stat": files.status,
        "fstat": files.status,
        "lstat": partial(files.status, follow_symlinks=False),
        "access": files.is_allowed,
        "open": files.open_descriptor,
        "chmod": files.chmod,
        "fchmod": lambda *_: None,  # `open` has applied the mode already.
        "fchown": lambda *_: None,
        "umask": lambda _: 0o022,
        "mkdir": files.mkdir,
        "makedirs": files.makedirs,
        "unlink": files.unlink,
        "rmdir": files.patiently(os.rmdir),
        "replace": files.patiently(os.replace),
        "rename": files.patiently(os.replace),
    }


def _shutil() -> dict[str, object]:
    return {"which": files.which, "rmtree": _remove_tree}


def _remove_tree(path: str, ignore_errors: bool = False) -> None:
    import shutil

    def insist(action: object, failed: str, error: Any) -> None:
        if action is os.unlink:
            files.unlink(failed)
        elif action is os.rmdir:
            files.patiently(os.rmdir)(failed)
        else:
            raise error[1]

    whole = ntpath.abspath(path)
    with suppress(OSError) if ignore_errors else nullcontext():
        # The prefix lifts the limit of 260 characters, which npm's folders pass.
        shutil.rmtree(whole if whole.startswith("\\\\") else "\\\\?\\" + whole, onerror=insist)


def _tempfile() -> dict[str, object]:
    import tempfile

    @contextmanager
    def folder(**options: Any) -> Iterator[str]:
        path = files.slashed(tempfile.mkdtemp(**options))
        try:
            files.chmod(path, 0o700)
            yield path
        finally:
            _remove_tree(path, ignore_errors=True)

    @contextmanager
    def file(**options: Any) -> Iterator[object]:
        """Python's own cannot be opened by another program."""
        with folder(**options) as path, open(f"{path}/file", "w+b") as opened:
            yield opened

    return {"TemporaryDirectory": folder, "NamedTemporaryFile": file}


def _glob() -> dict[str, object]:
    import glob

    return {"glob": lambda *pattern, **options: list(map(files.slashed, glob.glob(*pattern, **options)))}


_CHANGES: dict[str, Callable[[], dict[str, object]]] = {
    "os": _os,
    "os.path": _path,
    "shutil": _shutil,
    "tempfile": _tempfile,
    "glob": _glob,
}
_BUILTINS = vars(builtins) | {"__import__": _import}
