"""What is installed of an npm or git package, and whether that meets its source."""

from reconciler.pi.install import clones, node_modules, npm_store
from reconciler.pi.locate import read_manifest
from reconciler.pi.sources import Source


def installed(source: Source, agent_dir: str) -> str | None:
    """The exact version or commit on disk."""
    if source.kind != "npm":
        return clones.head_of(source.folder(agent_dir))
    version = read_manifest(source.folder(agent_dir)).get("version")
    return version if isinstance(version, str) else None


def exact_source(source: Source, agent_dir: str) -> str | None:
    """The source that would install again what is on disk, or what was there before an unfinished install began."""
    if source.kind == "npm":
        return npm_store.unfinished(agent_dir).get(source.name, npm_store.exact_source(source, agent_dir))
    folder = source.folder(agent_dir)
    commit = clones.mark_of(folder).notes().get("before", clones.head_of(folder))
    return source.at(commit) if commit else None


def is_incomplete(source: Source, agent_dir: str) -> bool:
    """Whether an install or a removal of it has begun and not ended."""
    if source.kind == "npm":
        return source.name in npm_store.unfinished(agent_dir)
    return source.kind == "git" and clones.mark_of(source.folder(agent_dir)).is_set()


def lost_dependencies(source: Source, agent_dir: str) -> list[str]:
    """What a clone needs and no longer has, as after `git clean -x`. None are named where an install is due anyway."""
    lost = node_modules.not_found(source.folder(agent_dir)) if source.kind == "git" else []
    return lost if lost and is_satisfied(source, agent_dir) else []


def is_only_a_dependency(source: Source, agent_dir: str) -> bool:
    """Whether npm brought it for another package, and so will take it away with that one."""
    asked_for = npm_store.asked_for(agent_dir) if source.kind == "npm" else {}
    return bool(asked_for) and source.name not in asked_for


def takes_any_version(source: Source) -> bool:
    """Whether the source has no version, or a tag such as `next`. pi then accepts whatever is installed."""
    if source.kind != "npm" or source.wanted is None or source.is_exact:
        return source.wanted is None
    import nodesemver

    return nodesemver.valid_range(source.wanted, False) is None


def is_satisfied(source: Source, agent_dir: str) -> bool:
    version, wanted, folder = installed(source, agent_dir), source.wanted, source.folder(agent_dir)
    if version is None or is_incomplete(source, agent_dir):
        return False
    if source.alias_of and read_manifest(folder).get("name") != source.alias_of:
        return False
    if wanted is None or wanted == version or takes_any_version(source):
        return True
    if source.kind == "npm":
        import nodesemver

        return bool(nodesemver.satisfies(version, wanted))
    return version == clones.commit_meant_by(folder, wanted)
