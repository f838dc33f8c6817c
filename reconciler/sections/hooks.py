"""The `hooks` section. With `runHooks`, it is a table, the scripts that it names, and the extension that runs them."""

import os
from collections.abc import Iterator

from reconciler.disk import REAL
from reconciler.documents.values import as_map
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.location import Kind, Location
from reconciler.pi import hooks
from reconciler.profile.layers import YamlValue
from reconciler.sections import descriptions
from reconciler.sections.context import Context, Copied
from reconciler.sections.evidence import CONFIRMED, UNCONFIRMED, Answer, Evidence
from reconciler.sections.json_values import JsonPlace
from reconciler.sections.resources.copying import Bounds, copy_claims, read_source, require_apart
from reconciler.sections.secret_references import check_for_token
from reconciler.sections.section import Inspecting, Section, Spelling, always
from reconciler.system import folders
from reconciler.system.errors import Address, failure

ROOT = JsonPlace(("hooks",), hooks.TABLE, ())
# Hooks share these, so they have addresses of their own. No hook's name starts with `@`.
RUNNER, _SCRIPTS = ("hooks", "@runner"), "@scripts"


def is_shared(address: Address) -> bool:
    return address[0] == "hooks" and address[1].startswith("@")


def claims(context: Context) -> Iterator[Claim]:
    scripts, first = _Scripts(context), None
    for name, written in context.profile.merged("hooks").items():
        place = ROOT.below(name).as_unit()
        if not context.wants(place.address, written) or not _can_run(context, place.address, written):
            continue
        first = first or written
        if context.subset.touches(place.address) and not _will_have_runner(context):
            context.warn("no-hooks", "it runs only once hooks/@runner is applied too", place.address, written)
        fields = {key: field for key, field in written.inner.items() if key != "type"}
        check_for_token(context, place.below("command"), fields["command"])
        yield from (place.below(key).claim(field.value, field) for key, field in fields.items())
        with context.reporting(place.address, fields["command"].origin):
            if copies := scripts.bring(fields["command"], fields.get("pluginRoot")):
                yield place.below("copies").claim(copies, fields["command"])
    yield from scripts.claims.values()
    if first:
        runner = context.live.library.keep_file(REAL.read(hooks.SOURCE) or b"")
        yield Claim(RUNNER, Location(Kind.FILE, hooks.EXTENSION), runner, first.origin, first.layer.rank, (2,))


def _can_run(context: Context, address: Address, written: YamlValue) -> bool:
    fields = {key: field.value for key, field in written.inner.items()}
    if not _is_switched_on(context, address):
        context.skip("no-hooks", "hooks run only with `runHooks: true`", address, written)
        context.named_sources.update(_named_by(context, written))  # Another machine may switch them on.
        return False
    if reason := hooks.why_not_run(fields):
        context.skip("unsupported-hook", reason, address, written)
        return False
    faults = list(hooks.faults(fields))
    if not hooks.NAME.fullmatch(address[1]):
        faults.append(("a hook's name takes letters, digits, `_`, `.`, `:` and `-`", ""))
    for message, hint in faults:
        context.error("invalid-hook", message, address, written, hint)
    return not faults


def _named_by(context: Context, hook: YamlValue) -> Iterator[str]:
    """The files and folders that would travel with it."""
    command, plugin = hook.inner.get("command"), hook.inner.get("pluginRoot")
    if plugin and isinstance(plugin.value, str) and _may_travel(plugin.resolve(plugin.value), plugin):
        yield plugin.resolve(plugin.value)
    if command and isinstance(command.value, str):
        for script in (command.resolve(path) for path, _ in hooks.local_paths(command.value)):
            if _may_travel(script, command) and context.disk.is_file(script):
                yield _with_its_folder(script, command)


def _may_travel(source: str, at: YamlValue) -> bool:
    return source != at.layer.folder and folders.is_within(source, at.layer.folder)


def _with_its_folder(script: str, command: YamlValue) -> str:
    """A script comes with the rest of its folder, unless that is the profile's own."""
    folder = os.path.dirname(script)
    return script if folders.is_within(command.layer.folder, folder) else folder


def _will_have_runner(context: Context) -> bool:
    return context.subset.touches(RUNNER) or context.live.disk.exists(context.live.path(hooks.EXTENSION))


def _is_switched_on(context: Context, address: Address) -> bool:
    """The strongest layer decides, except that it cannot switch off a hook that is final for it."""
    for switch in reversed(context.profile.mentions("runHooks")):
        if switch.value or not context.ownership.policy.final_over(address, switch.layer.rank):
            return bool(switch.value)
    return False


class _Scripts:
    """The files that travel with the hooks. They keep their places beside one another, so one can load the next."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.claims: dict[str, Claim] = {}  # By file.
        self._homes: dict[str, str] = {}  # Where the files of each profile's folder go.
        self._brought: set[str] = set()

    def bring(self, command: YamlValue, plugin: YamlValue | None) -> list[list[str]]:
        """Each path as it is written, with that of its copy from the extension's folder."""
        disk, copies = self.context.disk, {}
        if plugin:
            if not disk.is_dir(source := plugin.resolve(plugin.value)):
                raise failure("no-match", f"{plugin.value} is not a folder")
            copies[plugin.value] = self._copy(source, plugin)
        for path, is_program in hooks.local_paths(command.value):
            source = command.resolve(path)
            if disk.is_file(source):
                self._copy(_with_its_folder(source, command), command)
                copies[path] = self._place_of(source, command)
                if is_program:  # A checkout may lack the bit.
                    self._make_runnable(f"{hooks.FOLDER}/{copies[path]}")
            elif is_program:
                hint = f'`./` is beside the profile; for where pi works, write "$CLAUDE_PROJECT_DIR"{path[1:]}'
                raise failure("no-match", f"{path} does not exist", hint=hint)
        return [list(pair) for pair in copies.items()]

    def _place_of(self, source: str, at: YamlValue) -> str:
        home = self._homes.setdefault(at.layer.folder, f"scripts-{len(self._homes) + 1}" if self._homes else "scripts")
        if not _may_travel(source, at):
            raise failure("outside-profile", f"{folders.contract_home(source)} is not inside the profile's folder")
        return f"{home}/{os.path.relpath(source, at.layer.folder)}"

    def _copy(self, source: str, at: YamlValue) -> str:
        context, place = self.context, self._place_of(source, at)
        if place in self._brought:
            return place
        self._brought.add(place)
        file, is_folder, (home, *names) = f"{hooks.FOLDER}/{place}", context.disk.is_dir(source), place.split("/")
        target, address = context.live.path(file), ("hooks", f"@{home}", *names)
        require_apart(context, source, target)
        context.named_sources.add(context.disk.real_path(source))
        context.copies[f"{hooks.FOLDER}/{home}"] = [Copied(address[:2], at, at.layer.folder)]
        template = Claim(address, Location(Kind.FILE, file), None, at.origin, at.layer.rank, (2,))
        bounds = Bounds(source, at.layer.base.folder if at.layer.base else None)
        for claim in copy_claims(context, template, read_source(context, source, is_folder, bounds), target):
            self.claims.setdefault(claim.location.file, claim)
        return place

    def _make_runnable(self, file: str) -> None:
        claim = self.claims.get(file)
        if claim and contents.is_regular(claim.value):
            self.claims[file] = claim._replace(value=contents.file_value(claim.value.detail, folders.RUNNABLE))


def _describe(thing: descriptions.Thing) -> str | None:
    if thing.address == RUNNER:
        return "the extension that runs hooks"
    if thing.address[1].startswith(_SCRIPTS):
        return descriptions.file_entry(thing)
    hook = as_map(thing.value)
    on = f" on {hook['matcher']}" if hook.get("matcher") else ""
    return f"{hook.get('event')}{on}, runs `{hook['command']}`" if "command" in hook else None


def _confirm(evidence: Evidence, address: Address, _claims: list[Claim]) -> Answer:
    """The extension names the hooks that it has loaded in the description of its command."""
    extension = f"{evidence.agent_dir}/{hooks.EXTENSION}"
    if not evidence.answers.is_up:
        return evidence.blame([extension])
    for command in evidence.answers.commands:
        if REAL.real_path(as_map(command.get("sourceInfo")).get("path", "")) == REAL.real_path(extension):
            if is_shared(address) or address[1] in command["description"].partition(": ")[2].split(", "):
                return CONFIRMED, ""
            return UNCONFIRMED, "its matcher is no regular expression"
    return UNCONFIRMED, "pi does not load the extension that runs hooks"


SECTION = Section(
    "hooks",
    claims,
    Spelling(capture=None, offers=lambda _context: ()),
    Inspecting(describe=_describe, bookkeeping={"copies": "its scripts"}, confirm=_confirm),
    live_items=lambda _context: [ROOT.live_item()],
    can_stop_pi=always,
)
