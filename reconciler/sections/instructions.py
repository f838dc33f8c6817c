"""The `instructions` section: AGENTS.md, SYSTEM.md and APPEND_SYSTEM.md, whole or as a marked block."""

import os
import re
from collections.abc import Iterator

from reconciler import git
from reconciler.capture.tree import Copy, HowToRead
from reconciler.documents import block
from reconciler.documents.parsing import decode, encode
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claims import Claim, Conditions, LiveItem
from reconciler.engine.model.location import Kind, Location
from reconciler.pi.discovery import INSTRUCTION_FILES
from reconciler.profile.layers import YamlValue
from reconciler.sections.context import Context, Copied
from reconciler.sections.resources import sources
from reconciler.sections.section import Inspecting, MachineReader, Section, Spelling
from reconciler.system.errors import Address, Notice, failure

FILES = {"agents": "AGENTS.md", "system": "SYSTEM.md", "appendSystem": "APPEND_SYSTEM.md"}


def files_for(live: Live) -> dict[str, str]:
    """A project's AGENTS.md lies beside its `.pi`."""
    return FILES | {"agents": f"{live.target.project}/{FILES['agents']}"} if live.target.project else FILES


def claims(context: Context) -> Iterator[Claim]:
    as_block = context.profile.value("instructions", "block")
    for key, file in files_for(context.live).items():
        address = ("instructions", key)
        lists = filter(None, (section.get(key) for section in context.profile.mentions("instructions")))
        items = [item for written in lists for item in written.each() if context.wants(address, item)]
        fragments = []
        with context.reporting(address, items[-1].origin if items else None):
            fragments = _read(context, address, items)
        if not fragments:
            continue
        texts = list(map(fragment_text, fragments))
        text, last = "\n\n".join(texts), items[-1]
        if as_block and block.has_marker(text):
            context.error("invalid-resource", "a fragment holds the markers of the managed block", address, last)
            continue
        data = fragments[0] if len(fragments) == 1 else encode(text + "\n")
        location = _block_in(file) if as_block else Location(Kind.FILE, file)
        value = text if as_block else context.live.library.keep_file(data)
        hides = _check_rival_names(context, address, last, text) if key == "agents" else None
        when = Conditions(hides=hides, takes_over=len(texts) > 1 and _is_a_fragment(context, location, texts))
        yield Claim(address, location, value, last.origin, last.layer.rank, conditions=when)


def _is_a_fragment(context: Context, location: Location, texts: list[str]) -> bool:
    """Whether the user's own file was captured, and has been joined by others before its first apply."""
    path = context.live.path(location.file)
    is_source = context.live.disk.real_path(path) in context.named_sources
    if location.kind is Kind.BLOCK or location in context.ledger.entries or is_source or os.path.islink(path):
        return False
    return context.live.disk.is_file(path) and fragment_text(context.live.disk.read(path) or b"") in texts


def fragment_text(data: bytes) -> str:
    """A fragment as it is joined with others."""
    return re.sub(r"\r\n?", "\n", decode(data).removeprefix("\ufeff")).strip("\n")


def live_items(context: Context) -> list[LiveItem]:
    """Where the profile asks for a block, the address names that block, and the rest of the file is the user's."""
    blocks = context.profile.merged("instructions") if context.profile.value("instructions", "block") else {}
    return [
        LiveItem(("instructions", key), _block_in(file) if key in blocks else Location(Kind.NODE, file))
        for key, file in files_for(context.live).items()
    ]


def _block_in(file: str) -> Location:
    return Location(Kind.BLOCK, file, (block.KEY,))


def _read(context: Context, address: Address, items: list[YamlValue]) -> list[bytes]:
    fragments: dict[str, bytes] = {}  # a file that two layers name counts once
    copies: dict[str, Copied] = {}
    for item in items:
        if isinstance(item.value, dict):
            fragments[str(item.origin)] = item.value["content"].encode()
            copies[str(item.origin)] = Copied(address, item, "")
            continue
        found = sources.expand(context.disk, item.layer.folder, item.value)
        context.searched[sources.start_of(context.disk, item.layer.folder, item.value)] = address[0]
        paths = [path for path in found if context.disk.is_file(path)]
        if not paths:
            hint = "text in the profile itself is written {content: ...}"
            context.error("no-match", f"{item.value[:60]} matches no file", address, item, hint)
        for path in map(context.disk.real_path, paths):
            context.named_sources.add(path)
            copies[path] = Copied(address, item, path, is_fragment=True)
            fragments[path] = context.disk.read(path) or b""
            with context.reporting(address, item.origin):
                git.require_content(path, fragments[path])
            if b"\0" in fragments[path][:8]:
                context.error("invalid-resource", f"{item.value} is saved as UTF-16", address, item, "save it as UTF-8")
    if copies:
        context.copies[files_for(context.live)[address[1]]] = list(copies.values())
    return list(fragments.values())


def _check_rival_names(context: Context, address: Address, at: YamlValue, text: str) -> Notice | None:
    """pi reads only the first of AGENTS.md and its other names. Returns a conflict if ours would hide other text."""
    folder = context.project or context.root
    present = [name for name in INSTRUCTION_FILES if context.live.disk.is_file(f"{folder}/{name}")]
    if INSTRUCTION_FILES[0] in present:
        context.warn("outranked", f"pi will not use it: {present[0]} comes first", address, at)
    elif present and FILES["agents"] not in present:
        if fragment_text(context.live.disk.read(f"{folder}/{present[0]}") or b"") in text:
            return None
        message = f"creating AGENTS.md would hide your {present[0]} from pi"
        return Notice("would-hide", message, address, at.origin, f"rename {present[0]} to AGENTS.md, or use --force")
    return None


def captured_files(reader: MachineReader) -> dict[str, str]:
    """A project's AGENTS.md is not in its `.pi`, and other tools read it too, so it stays the team's to edit."""
    return {key: file for key, file in FILES.items() if key != "agents" or not reader.capture.is_project}


def capture(reader: MachineReader) -> None:
    for key, file in captured_files(reader).items():
        if os.path.lexists(path := reader.live.path(file)):
            reader.files.add_copy(("instructions", key), path, f"instructions/{file}", how=HowToRead([path]))
            if reader.live.target.setup:
                reader.capture.omitted.append(("instructions", key))


def _offers(context: Context) -> list[LiveItem]:
    """Where the profile owns only a block, those files are the user's own."""
    if context.profile.value("instructions", "block"):
        return []
    return [item for item in live_items(context) if item.address[1] != "agents" or not context.project]


def _declaration(context: Context, address: Address, _copy: Copy, path: str) -> tuple[Address, str]:
    if context.profile.value("instructions", "block"):
        raise failure("not-kept", "the profile owns only a block of each such file, and the rest is yours")
    return address, path


SECTION = Section(
    "instructions",
    claims,
    Spelling(capture, copies_files=True, offers=_offers, declaration=_declaration),
    Inspecting(confirm=lambda evidence, _address, claims: evidence.loads("instructions", evidence.paths_of(claims))),
    live_items=live_items,
    names_source=lambda keys: "content" not in keys,
)
