"""What lies at a path, as a short value that can be compared and stored."""

from hashlib import sha256
from typing import TypeGuard

from reconciler.documents.values import Missing


class Content(str):
    """`file:DIGEST`, `program:DIGEST` (a file with its run bit), `link:TARGET`, or `tree:DIGEST` for a whole folder.

    A tree's digest is that of its manifest, which maps each path below it to a content and a mode.
    """

    __slots__ = ()

    @property
    def form(self) -> str:
        return self.partition(":")[0]

    @property
    def detail(self) -> str:
        """The digest, or a link's target."""
        return self.partition(":")[2]


FOLDER = Content("folder:")  # The folder itself, without what is in it, as manifests and steps name it.
Node = Content | Missing
Manifest = dict[str, tuple[Content, int]]


def digest_of(data: bytes) -> str:
    return sha256(data).hexdigest()


def with_lf(data: bytes) -> bytes:
    """git may check a text file out with either line end."""
    return data if b"\0" in data else data.replace(b"\r\n", b"\n")


def with_crlf(data: bytes) -> bytes:
    return data if b"\0" in data else with_lf(data).replace(b"\n", b"\r\n")


def file_value(digest: str, mode: int = 0) -> Content:
    return Content(("program:" if mode & 0o100 else "file:") + digest)


def link_value(target: str) -> Content:
    return Content("link:" + target)


def is_regular(value: object) -> TypeGuard[Content]:
    return isinstance(value, Content) and value.startswith(("file:", "program:"))


def is_program(value: object) -> TypeGuard[Content]:
    return isinstance(value, Content) and value.startswith("program:")


def is_link(value: object) -> TypeGuard[Content]:
    return isinstance(value, Content) and value.startswith("link:")


def is_tree(value: object) -> TypeGuard[Content]:
    return isinstance(value, Content) and value.startswith("tree:")


def without_run_bit(value: Node) -> Node:
    return file_value(value.detail) if is_program(value) else value


def runnable(mode: int) -> int:
    """Whoever may read the file may run it."""
    return mode | 0o100 | (mode & 0o044) >> 2
