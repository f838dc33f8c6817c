"""The YAML header of a skill or a template, cut out and judged as pi does."""

import os
import re
from functools import lru_cache
from typing import NamedTuple

from reconciler.documents import yaml_text
from reconciler.documents.values import Json
from reconciler.pi import header_yaml

SKILL_FILE = "SKILL.md"
# What JavaScript's `trim` removes.
_BLANKS = " \t\n\v\f\r\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))


class Header(NamedTuple):
    fields: dict[str, Json]
    fault: yaml_text.YamlError | None = None  # why pi would drop the file
    doubt: str = ""  # why pi might


_NO_HEADER = Header({})
# The usual header, whose text YAML can read in only one way, needs no parser. With 5,000 skills the parser would
# add about a tenth to `--check`, which is all the room that its target in the benchmark leaves.
_WORDS = rb"(?![Tt][Rr][Uu][Ee]\n|[Ff][Aa][Ll][Ss][Ee]\n|[Nn][Uu][Ll][Ll]\n)([A-Za-z][-\w ,.()'/]*)(?<! )\n"
_SIMPLE = re.compile(rb"---\nname: %sdescription: %s---" % (_WORDS, _WORDS))
_LIKELY_FIELD = r"""(?m)^ *["']?(name|description)["']?[ \t]*:\s+["']?(.*?)["']?[ \t]*(?: #.*)?$"""


def read_header(data: bytes) -> Header:
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return Header({}, yaml_text.YamlError("the file is saved as UTF-16", hint="save it as UTF-8"))
    if not data.startswith((b"---", b"\xef\xbb\xbf---")):
        return _NO_HEADER
    if simple := _SIMPLE.match(data):
        return Header({"name": simple[1].decode(), "description": simple[2].decode()})
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
    end = text.find("\n---", 3)
    return _parse(text[4:end]) if text.startswith("---") and end >= 0 else _NO_HEADER


@lru_cache(maxsize=20_000)  # An installed copy has the same header as its source, so each comes here twice.
def _parse(text: str) -> Header:
    try:
        return Header(header_yaml.load(text))
    except header_yaml.Unsure as error:
        doubt = f"pi may drop it, for its frontmatter at line {error.position[0] + 1}: {error}"
        return Header(dict(re.findall(_LIKELY_FIELD, text)), doubt=doubt)
    except yaml_text.YamlError as error:
        line, column = error.position
        return Header({}, yaml_text.YamlError(f"invalid frontmatter: {error}", (line + 1, column), error.hint))


def skill_fault(header: Header) -> yaml_text.YamlError | None:
    description = header.fields.get("description")
    if header.fault or (isinstance(description, str) and description.strip(_BLANKS)):
        return header.fault
    hint = "start the file with a line `---`, then `name:` and `description:` lines, then `---`"
    return yaml_text.YamlError("its frontmatter has no `description` text", hint=hint)


def skill_name(header: Header, path: str) -> str:
    name = header.fields.get("name")
    return name if isinstance(name, str) and name else os.path.basename(os.path.dirname(path))


def is_standard_skill_name(name: str) -> bool:
    return len(name) <= 64 and bool(re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name))
