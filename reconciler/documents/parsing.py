"""Reading JSON in the dialect of its file, with errors that name the place and the cause."""

import json
import re
from enum import Enum
from typing import NamedTuple, NoReturn

from reconciler.documents.values import Json

SIZE_LIMIT = 8 << 20
DEPTH_LIMIT = 100

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_SPACE = re.compile(r"\s*")
_decode_at = json.JSONDecoder().raw_decode
_NOT_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]{}")


class Dialect(Enum):
    """Which comments a file may hold. Those that allow any also allow trailing commas."""

    STRICT = ""
    LINE_COMMENTS = r"//[^\n]*"
    ALL_COMMENTS = r"//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)"


class DocumentError(ValueError):
    def __init__(self, message: str, text: str = "", offset: int = 0) -> None:
        super().__init__(message)
        self.line = text.count("\n", 0, offset) + 1
        self.column = offset - text.rfind("\n", 0, offset)
        if self.line == 1 and text.startswith("\ufeff"):  # An editor gives the byte order mark no column.
            self.column -= 1


class LimitError(DocumentError):
    """The file is past a limit of ours, though the program that owns it may read it well."""


class Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int
    comma: int | None


class Parsed(NamedTuple):
    """A document's text, and two copies of equal length that make positions easy to find."""

    value: Json
    text: str
    uncommented: str  # Here the byte order mark and the comments are replaced by spaces.
    plain: str  # Here trailing commas are replaced too.

    def skip_space(self, position: int) -> int:
        found = _SPACE.match(self.uncommented, position)
        return found.end() if found else position

    def members(self, opening: int, limit: int = -1) -> tuple[list[Member], int]:
        """The members of the container that opens here, and the position of its closing bracket."""
        found: list[Member] = []
        position = self.skip_space(opening + 1)
        while self.plain[position] not in "}]" and len(found) != limit:
            if self.plain[position] == ",":  # models.json may say `{,}`
                position = self.skip_space(position + 1)
                continue
            start = position
            key: str | int = len(found)
            if self.plain[opening] == "{":
                key, position = _decode_at(self.plain, position)
                position = self.skip_space(self.skip_space(position) + 1)
            end = _decode_at(self.plain, position)[1]
            after = self.skip_space(end)
            comma = after if self.uncommented[after] == "," else None
            found.append(Member(key, start, position, end, comma))
            position = after if comma is None else self.skip_space(after + 1)
        return found, position


def decode(data: bytes) -> str:
    """Bytes that are not UTF-8 survive the way back through `encode`."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def parse(data: bytes, dialect: Dialect) -> Parsed:
    text = decode(data)
    plain = uncommented = " " + text[1:] if text.startswith("\ufeff") else text
    if dialect is not Dialect.STRICT:
        uncommented = _blank(uncommented, dialect.value)
        plain = _blank(uncommented, r",(?=\s*[}\]])")

    def refuse_constant(name: str) -> NoReturn:
        raise json.JSONDecodeError(f"JSON has no {name}", plain, _blank_strings(plain).find(name))

    if _is_too_deep(plain):
        raise LimitError(f"nested deeper than the limit of {DEPTH_LIMIT} levels")
    try:
        value = json.loads(plain, parse_constant=refuse_constant)
    except json.JSONDecodeError as error:
        raise DocumentError(_cause(error, plain), text, error.pos) from None
    except ValueError:
        raise LimitError("a number has too many digits") from None
    return Parsed(value, text, uncommented, plain)


def comments_in(data: bytes) -> set[str]:
    found = re.findall(f"{_STRING}|({Dialect.ALL_COMMENTS.value})", decode(data))
    return {comment.strip() for comment in found if comment}


def unseen_in(data: bytes) -> set[str]:
    """What a sound document holds besides its value: comments, and each entry that a later one of its key hides."""
    unseen = comments_in(data)

    def note_hidden(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
        value = dict(pairs)
        unseen.update(json.dumps(pair) for pair in pairs if value[pair[0]] is not pair[1])
        return value

    json.loads(parse(data or b"{}", Dialect.ALL_COMMENTS).plain, object_pairs_hook=note_hidden)
    return unseen


def _blank(text: str, pattern: str) -> str:
    if not re.search(pattern, text):
        return text
    return re.sub(f"{_STRING}|({pattern})", lambda found: " " * len(found[0]) if found[1] else found[0], text)


def _blank_strings(text: str) -> str:
    return re.sub(_STRING, lambda found: " " * len(found[0]), text)


def _is_too_deep(plain: str) -> bool:
    """Told from the brackets alone, before any memory is spent on values. Each round peels off the innermost."""
    if plain.count("[") + plain.count("{") <= DEPTH_LIMIT:
        return False
    brackets = encode(re.sub(_STRING, "", plain)).translate(bytes.maketrans(b"{}", b"[]"), _NOT_BRACKETS)
    for _ in range(DEPTH_LIMIT):
        brackets = brackets.replace(b"[]", b"")
    return b"[]" in brackets or b"[" * DEPTH_LIMIT in brackets


def _cause(error: json.JSONDecodeError, text: str) -> str:
    rest = text[error.pos : error.pos + 40]
    if "\0" in text[:8]:
        return "the file is saved as UTF-16, and must be UTF-8"
    if not text.strip():
        return "the file is empty"
    if rest.startswith("//"):
        return "this file cannot have comments"
    if rest.startswith("/*"):
        return "this file cannot have /* */ comments"
    if re.match(r",\s*[}\]]", rest) or (rest[:1] in ("}", "]") and text[: error.pos].rstrip().endswith(",")):
        return "this file cannot have a trailing comma"
    if rest[:1] in ("'", "\u201c", "\u201d", "\u2018", "\u2019"):
        return 'JSON needs straight double quotes (")'
    if rest[:1].isspace() and not rest[:1].isascii():
        return f"a special space (U+{ord(rest[0]):04X}) stands where JSON needs a plain one"
    if rest.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return "a merge conflict marker is left here"
    if not rest.strip():
        return "the file ends too soon"
    message = error.msg.removesuffix(" at").removesuffix(" starting")
    return message if message.startswith("JSON") else message[0].lower() + message[1:]
