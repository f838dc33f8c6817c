"""Which skills a repository offers, among all that it holds: its fixtures, its own tools and each agent's copy."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from reconciler.disk import Disk
from reconciler.documents.values import Json, as_map
from reconciler.pi import discovery
from reconciler.pi.filters import Filters, includes_among
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.resource_kinds import SKILLS, Candidate
from reconciler.sections.resources import sources
from reconciler.system import folders

# The folders for what is not meant to be installed, and for that of one agent.
_NOT_FOR_USE = re.compile(
    r"[._]*(tests?|testdata|fixtures?|e2e|evals?|examples?|samples?|templates?|deprecated|archived?)_*", re.IGNORECASE
)
_OF_CLAUDE = re.compile(r"\.?claude(-code)?|plugins?")
_OF_ANOTHER_AGENT = re.compile(r"\..+|codex|copilot|cursor|gemini(-cli)?|kiro|openclaw|opencode|windsurf")
_CATALOGS = (".curated", ".experimental")  # Hidden, but for every agent.
_FOR_PI = 1  # The worst rank of a variant that was made for pi.


class Offer:
    """The skills at or below `start`. No link is followed out of a `repository`."""

    def __init__(self, disk: Disk, start: str, repository: str | None, version: str, name: str = "") -> None:
        self.disk, self.start, self.repository, self.version = disk, start, repository, version
        self._name = name  # The repository's, for a skill at its top that has none. The folder is named for a commit.

    @cached_property
    def held(self) -> list[Candidate]:
        """Every skill, also in hidden folders and below other skills."""
        files = [self.start] if self.disk.is_file(self.start) else self._files(self.start, is_behind_link=False)
        inside = [file for file in files if self.is_inside(file)]
        found = [each for file in inside for each in SKILLS.candidates(self.disk, file, file == self.start)]
        commit = os.path.basename(self.repository or "")
        return [each._replace(name=self._name or commit) if each.name == commit else each for each in found]

    @cached_property
    def offered(self) -> list[Candidate]:
        """What the author means people to install, each in its best variant. pi may be unable to load some."""
        public = [each for each in self.held if self._is_public(each)]
        best: dict[str, Candidate] = {}
        for each in self._listed_for_pi or self._published(public):
            # The variant for pi may have another name, in a folder of the same one.
            twins = [other for other in self._variants_for_pi if _folder_name(other) == _folder_name(each)]
            variants = [other for other in public if other.name == each.name]
            chosen = min([each, *variants, *([] if each in twins else twins)], key=self.rank)
            best.setdefault(chosen.name, chosen)
        return list(best.values())

    def called(self, name: str) -> list[Candidate]:
        """The best variant of a skill, by its name or else its folder's. There are several if nothing decides."""
        found = [each for each in self.held if each.name == name]
        found = found or [each for each in self.held if _folder_name(each) == name]
        best = min(map(self.rank, found), default=None)
        return list({self.disk.real_path(each.path): each for each in found if self.rank(each) == best}.values())

    def passed_over(self) -> list[Candidate]:
        """What is not offered, apart from the copies of what is, and its variants for other agents."""
        taken = {key: each for each in self.offered for key in (_folder_name(each), each.name)}

        def is_variant(skill: Candidate, of: Candidate) -> bool:
            return skill.as_read == of.as_read or self._agent(skill) != self._agent(of) or not self._is_public(skill)

        return [each for each in self.held if not (each.name in taken and is_variant(each, taken[each.name]))]

    def new_place_of(self, pattern: str, names: Sequence[str] = ()) -> str | None:
        """The path for an item that no longer matches: of the skill that had one of `names`, or of the same folder."""
        old = pattern.rstrip("/*").removesuffix(f"/{SKILL_FILE}")
        for name in [*names, os.path.basename(old)] if len(names) < 2 else []:
            if len(found := self.called(name)) == 1 and self._is_public(found[0]):
                return os.path.relpath(found[0].path, self.start)
        moved = [each.path for each in self.offered if not names or each.name in names]
        places = {os.path.relpath(os.path.dirname(path), self.start) for path in moved if path != self.start}
        alike = [place for place in places if names or os.path.basename(place) == os.path.basename(old)]
        return alike[0] if len(alike) == 1 else None

    def is_inside(self, path: str) -> bool:
        root = self.repository
        return root is None or folders.is_within(self.disk.real_path(path), self.disk.real_path(root))

    def rank(self, skill: Candidate) -> tuple[int, ...]:
        """Among the variants of a skill, the least is the best."""
        parts = self._parts(skill)
        place = (parts[:1] != ["skills"], len(parts), self.disk.is_link(skill.path))
        return not self._is_public(skill), bool(skill.fault), self._agent(skill), *place

    def _agent(self, skill: Candidate) -> int:
        """The pi manifest's, then pi's, the neutral ones, Claude's, and last any other agent's."""
        above = [name for name in self._parts(skill)[:-1] if name not in _CATALOGS]
        if skill.path in self._paths_for_pi:
            return 0
        if {".pi", "pi"} & set(above):
            return _FOR_PI
        if ".agents" in above:
            return 3
        if any(map(_OF_CLAUDE.fullmatch, above)):
            return 4
        return 5 if any(map(_OF_ANOTHER_AGENT.fullmatch, above)) else 2

    @cached_property
    def _variants_for_pi(self) -> list[Candidate]:
        return [each for each in self.held if self._agent(each) == _FOR_PI]

    def _published(self, public: list[Candidate]) -> list[Candidate]:
        """The skills of the first kind of place that has any."""
        paths = {each.path for each in public} - {self.start}
        outer = [each for each in public if paths.isdisjoint(folders.upwards(each.path)[1:])]
        places = set(self._places_of_plugins())
        if of_plugins := [each for each in outer if {each.path, os.path.dirname(each.path)} & places]:
            return of_plugins
        beside = [each for each in public if os.path.dirname(each.path) == self.start and each.is_folder]
        if top := [each for each in public if each.path == self.start]:
            return top + beside  # With skills right beside it, it is the index of a suite.
        visible = [each for each in outer if all(name[0] != "." or name in _CATALOGS for name in self._parts(each))]
        if usual := [each for each in visible if self._parts(each)[0] == "skills"]:
            return usual + beside
        return visible or outer

    @cached_property
    def _paths_for_pi(self) -> set[str]:
        return {each.path for each in self._listed_for_pi}

    @cached_property
    def _listed_for_pi(self) -> list[Candidate]:
        has_manifest = self.is_inside(f"{self.start}/package.json")
        listed = ((has_manifest and discovery.manifest_lists(self.disk, self.start)) or {}).get("skills", [])
        paths = [path for entry in includes_among(listed) for path in sources.expand(self.disk, self.start, entry)]
        inside = [path for path in paths if folders.is_within(path, self.start) and self.is_inside(path)]
        files = {each.path for path in inside for each in discovery.find(self.disk, "skills", path, deep=True)}
        filters = Filters(listed, self.start, self.version)
        kept = {file.removesuffix(f"/{SKILL_FILE}") for file in files if not filters.why_off(file, [])}
        return [each for each in self.held if each.path in kept]

    def _places_of_plugins(self) -> Iterator[str]:
        """The skills, and the folders of skills, that Claude Code's manifests publish."""
        market = self._manifest(self.start, "marketplace.json")
        base = os.path.join(self.start, str(as_map(market.get("metadata")).get("pluginRoot", "")))
        plugins = [(self.start, dict[str, Json]())] if self._manifest(self.start, "plugin.json") else []
        for entry in map(as_map, _as_list(market.get("plugins"))):
            if isinstance(source := entry.get("source"), str):
                plugins.append((os.path.normpath(os.path.join(base, source)), entry))
        for folder, entry in plugins:
            listed = _as_list(entry.get("skills")) + _as_list(self._manifest(folder, "plugin.json").get("skills"))
            for path in ["skills", *listed, *([] if folder == self.start else ["."])]:
                yield os.path.normpath(os.path.join(folder, str(path)))
        if plugins:
            yield f"{self.start}/skills"

    def _manifest(self, folder: str, name: str) -> dict[str, Json]:
        file = f".claude-plugin/{name}"
        return self.disk.read_object(f"{folder}/{file}") if self.is_inside(f"{folder}/{file}") else {}

    def _is_public(self, skill: Candidate) -> bool:
        parts = self._parts(skill)
        if skill.path in self._paths_for_pi or not parts:
            return True
        judged = parts[:-1] if "skills" in skill.path.split("/")[-3:-1] else parts  # A skill may be called `test`.
        return not (any(map(_NOT_FOR_USE.fullmatch, judged)) or _is_internal(skill))

    def _parts(self, skill: Candidate) -> list[str]:
        return skill.path.removeprefix(self.start).split("/")[1:]

    def _files(self, folder: str, *, is_behind_link: bool) -> Iterable[str]:
        """Any document may have a description, so a lone file counts only in a folder called `skills`."""
        takes_loose = os.path.basename(folder) == "skills"
        if self.disk.is_file(f"{folder}/{SKILL_FILE}"):
            yield f"{folder}/{SKILL_FILE}"
        for entry in self.disk.listing(folder):
            if entry.name in (".git", "node_modules", SKILL_FILE):
                continue
            if not discovery.is_folder(self.disk, entry):
                if takes_loose and entry.name.endswith(".md") and not entry.name[:-3].isupper():
                    yield entry.path
            elif not entry.is_symlink():
                yield from self._files(entry.path, is_behind_link=is_behind_link)
            elif not is_behind_link and self._leads_on(entry.path):
                yield from self._files(entry.path, is_behind_link=True)

    def _leads_on(self, link: str) -> bool:
        around = self.disk.real_path(os.path.dirname(link))
        return self.is_inside(link) and not folders.is_within(around, self.disk.real_path(link))


def _folder_name(skill: Candidate) -> str:
    return os.path.basename(skill.path)


def _is_internal(skill: Candidate) -> bool:
    """Whether its frontmatter asks installers to hide it."""
    header = skill.as_read[0].partition(b"\n---")[0] if skill.as_read else b""
    return bool(re.search(rb"(?ms)^metadata:.*[\s{,]internal: *true\b", header))


def _as_list(value: Json) -> list[Json]:
    if isinstance(value, list):
        return value
    return [value] if value else []
