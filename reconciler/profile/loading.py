"""Reading the files of a profile into layers, with all that they extend and the overlays that match this machine."""

import getpass
import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from reconciler.disk import REAL, Disk
from reconciler.documents import yaml_text
from reconciler.documents.values import KeyPath
from reconciler.profile.layers import Base, Layer, Profile, YamlValue, read_file, repository_url
from reconciler.profile.schema import Schema, validate, without_faulty_entries
from reconciler.system import folders, native, setups
from reconciler.system.errors import Address, Notice, Origin, ReconcileError, failure

DEFAULT_FILE = "pi.yaml"
PERSONAL_FILE = "pi.local.yaml"
PROJECT_SCOPE = "project"
EVERY_SETUP = "*"
_FILE_LIMIT = 100
# A setup's name is a folder and a command on every system, so it is none of Windows' devices either.
_SETUP_NAME = re.compile(r"(?ai)(?!(con|prn|aux|nul|com\d|lpt\d)(\.|$))[a-z0-9]([\w.-]{0,62}[a-z0-9])?")
# For a `git` item of `extends`: the folder of its commit, or None to go on without it.
FindBase = Callable[[YamlValue], str | None]
_Conditions = tuple[YamlValue, ...]


class PartlySoundError(ReconcileError):
    """Errors of form in single entries. The profile without those entries can still be checked further."""

    def __init__(self, notices: list[Notice], sound: Profile, left_out: set[Address]) -> None:
        super().__init__(*notices)
        self.sound, self.left_out = sound, left_out


def display_name(path: str) -> str:
    """Relative to the working directory where it lies inside; that is what editors and CI annotations want."""
    return folders.shown_from(os.getcwd(), path)


def is_project_file(path: str) -> bool:
    """Whether a profile says `scope: project`. Any fault in it is left for `load_profile` to report."""
    try:
        data = REAL.read(path, yaml_text.SIZE_LIMIT) or b""
        if b"scope" not in data.replace(b"\0", b""):  # This spares most profiles a second parse, in UTF-16 too.
            return False
        value = yaml_text.load(data).value
    except (OSError, yaml_text.YamlError):
        return False
    return isinstance(value, dict) and value.get("scope") == PROJECT_SCOPE


def load_profile(
    disk: Disk,
    files: Sequence[str],
    applies: Callable[[YamlValue], bool],
    name_of: Callable[[str], str] = display_name,
    find_base: FindBase = lambda _item: None,
    setup: str = "",
    *,
    schema: Schema,
) -> Profile:
    """`applies` is asked about each overlay's `when`. All errors of all files are raised together.

    The layers of `setup` are stronger than all that the setups share, and weaker than a last pi.local.yaml.
    """
    loader = _Loader(disk, applies, name_of, find_base, schema)
    shared = files[:-1] if files[1:] and os.path.basename(files[-1]) == PERSONAL_FILE else files
    loader.load_files(shared)
    loader.add_setups(setup)
    loader.load_files(files[len(shared) :])
    loader.check_setups()
    if loader.errors and loader.errors_left_out == len(loader.errors):
        raise PartlySoundError(loader.errors, Profile(loader.layers), loader.left_out)
    if loader.errors:
        raise ReconcileError(*loader.errors)
    return Profile(loader.layers)


def _parse(data: bytes, name: str) -> tuple[yaml_text.Node, list[Notice]]:
    """A number that JSON lacks spoils only its own entry, so the rest is still read and checked."""
    try:
        return yaml_text.load(data), []
    except yaml_text.NumberError:
        root = yaml_text.load(data, any_number=True)
    return root, [
        Notice("invalid-yaml", str(error), tuple(map(str, keys)), Origin(name, *error.position), error.hint)
        for keys, error in yaml_text.odd_numbers(root)
    ]


@dataclass
class _Loader:
    disk: Disk
    applies: Callable[[YamlValue], bool]
    local_name_of: Callable[[str], str]
    find_base: FindBase
    schema: Schema
    bases: list[Base] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)
    errors: list[Notice] = field(default_factory=list)
    loaded: set[str] = field(default_factory=set)
    left_out: set[Address] = field(default_factory=set)
    errors_left_out: int = 0

    def load_files(self, files: Sequence[str]) -> None:
        for file in files:
            start = len(self.layers)
            with self.reporting(None):
                self.load(file)
            if os.path.basename(file) == PERSONAL_FILE:
                self.layers[start:] = [layer._replace(is_personal=True) for layer in self.layers[start:]]

    def add_setups(self, wanted: str) -> None:
        for section in Profile(self.layers).mentions("setups"):
            for name, written in section.fields().items():
                if wanted in (name, EVERY_SETUP):
                    start, layer = len(self.layers), section.layer
                    self.add_part(layer, (*layer.keys, "setups", name), written, (layer.file,))
                    self.layers[start:] = [each._replace(setup=name) for each in self.layers[start:]]

    def check_setups(self) -> None:
        spellings: dict[str, str] = {}
        for name, written in Profile(self.layers).setups().items():
            if written.layer.setup or written.layer.is_personal:
                problem = f"a setup cannot be declared inside another, or in {PERSONAL_FILE}"
            elif name.lower() == setups.MAIN:
                problem = f"`{setups.MAIN}` is the main one, which gets the profile alone"
            elif not _SETUP_NAME.fullmatch(name):
                problem = "is no safe file name: use up to 64 letters and digits, with `-`, `_` or `.` between them"
            elif spellings.setdefault(name.lower(), name) != name:
                problem = f"differs from `{spellings[name.lower()]}` only in case, and some disks take the two for one"
            else:
                continue
            self.errors.append(Notice("invalid-setup", problem, ("setups", name), written.origin))

    def base_of(self, path: str) -> Base | None:
        return next((base for base in self.bases if folders.is_within(path, base.folder)), None)

    def name_of(self, path: str) -> str:
        base = self.base_of(path)
        return base.name_of(path) if base else self.local_name_of(path)

    @contextmanager
    def reporting(self, named_at: Origin | None) -> Iterator[None]:
        """Record a failure in the block, at the line that names the file unless it has its own, and go on."""
        try:
            yield
        except ReconcileError as error:
            self.errors += [notice._replace(origin=notice.origin or named_at) for notice in error.notices]

    def extend(self, item: YamlValue, chain: tuple[str, ...], conditions: _Conditions) -> None:
        if isinstance(item.value, str):
            base, path = item.layer.base, item.resolve(item.value)
        elif folder := self.find_base(item):
            self.bases.append(base := Base(repository_url(item), self.disk.real_path(folder)))
            path = os.path.normpath(os.path.join(base.folder, item.value.get("path", DEFAULT_FILE)))
        else:
            return
        self.require_inside(path, base)
        self.load(path, chain, conditions)

    def require_inside(self, path: str, base: Base | None) -> None:
        if base and not folders.is_within(self.disk.real_path(path), base.folder):
            raise failure("outside-repository", f"{os.path.relpath(path, base.folder)} leads outside its repository")

    def load(self, path: str, chain: tuple[str, ...] = (), conditions: _Conditions = ()) -> None:
        real = self.disk.real_path(path)
        if real in chain:
            cycle = " -> ".join(map(self.name_of, (*chain[chain.index(real) :], real)))
            raise failure("extends-cycle", f"these files extend each other: {cycle}")
        if len(self.loaded) >= _FILE_LIMIT:
            raise failure("limit", f"past the limit of {_FILE_LIMIT} profile files")
        if real not in self.loaded:  # a base that two files extend counts once, at its weakest place
            self.loaded.add(real)
            if root := self.read(path):
                layer = Layer(0, self.name_of(path), os.path.dirname(real), root, file=real, conditions=conditions)
                self.add(YamlValue(layer._replace(base=self.base_of(real)), root), (*chain, real))

    def read(self, path: str) -> yaml_text.Node | None:
        name = self.name_of(path)
        try:
            root, errors = _parse(read_file(self.disk, path, name), name)
        except yaml_text.YamlError as error:
            raise failure("invalid-yaml", str(error), origin=Origin(name, *error.position), hint=error.hint) from None
        errors += validate(root, name, self.schema)
        self.errors += errors
        if not errors:
            return root
        sound, left_out = without_faulty_entries(root, errors)
        if sound is None or validate(sound, name, self.schema):
            return None
        self.left_out |= left_out
        self.errors_left_out += len(errors)
        return sound

    def add(self, file: YamlValue, chain: tuple[str, ...]) -> None:
        overlays = file.get("overlays")
        parts: dict[KeyPath, YamlValue] = {(): file}
        for index, overlay in enumerate(overlays.each() if overlays else ()):
            if self.applies(overlay.fields()["when"]):
                parts["overlays", index] = overlay
        layer = file.layer._replace(prunes=bool(file.value.get("prune")))
        for keys, written in parts.items():
            if when := written.get("when"):
                layer = layer._replace(conditions=(*file.layer.conditions, when))
            self.add_part(layer, keys, written, chain)

    def add_part(self, layer: Layer, keys: KeyPath, written: YamlValue, chain: tuple[str, ...]) -> None:
        """A file's own sections, an overlay or a setup, above what it extends and imports."""
        extends, imports = written.get("extends"), written.get("import")
        for item in extends.each() if extends else ():
            with self.reporting(item.origin):
                self.extend(item, chain, layer.conditions)
        for item in imports.each() if imports else ():
            with self.reporting(item.origin):
                self.add_import(layer, item.resolve(item.value))
        self.layers.append(layer._replace(rank=len(self.layers), root=written.node, keys=keys))

    def add_import(self, layer: Layer, path: str) -> None:
        from reconciler.profile.imports import read_import

        self.require_inside(path, layer.base)
        name = self.name_of(path)
        root, imported = read_import(self.disk, path, name)
        layer = layer._replace(name=name, file=self.disk.real_path(path), imported=imported)
        self.layers.append(layer._replace(rank=len(self.layers), root=root))


class Machine(NamedTuple):
    """What the `when` of an overlay is matched against."""

    host: str
    system: str
    user: str
    assumed: tuple[Origin, ...] = ()  # The conditions at these places count as met, whatever they say.

    def matches(self, when: YamlValue) -> bool:
        if when.origin in self.assumed:
            return True
        hosts, users, systems, percent = map(when.get, ("host", "user", "os", "percent"))
        if hosts and not _fits(hosts, self.host, self.host.partition(".")[0]):
            return False
        if users and not _fits(users, self.user):
            return False
        if percent and place_in_fleet(self.host) >= percent.value:
            return False
        return not systems or self.system in [each.value.replace("macos", "darwin") for each in systems.each()]


def _fits(globs: YamlValue, *names: str) -> bool:
    return any(fnmatchcase(name.lower(), glob.value.lower()) for glob in globs.each() for name in names)


def place_in_fleet(host: str) -> float:
    """A host's fixed place, from 0 to below 100, which `percent` is compared with.

    This formula must never change, or hosts would move in and out of staged rollouts. Only the short name counts, since
    a laptop's domain changes with the network that it is on.
    """
    digest = hashlib.sha256(os.fsencode(host.lower().partition(".")[0])).digest()
    return int.from_bytes(digest[:8]) % 10_000 / 100


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a user id that has no name.
        return native.user_id()
