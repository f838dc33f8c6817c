"""What is installed of an npm or git package, and whether that meets its source."""

from reconciler.disk import REAL
from reconciler.pi.install import clones, node_modules, npm_store, receipts
from reconciler.pi.sources import Source


def installed(source: Source, agent_dir: str) -> str | None:
    """The exact version or commit on disk."""
    if source.kind != "npm":
        return clones.head_of(source.folder(agent_dir))
    version = REAL.package_json(source.folder(agent_dir)).get("version")
    return version if isinstance(version, str) else None


def exact_source(source: Source, agent_dir: str) -> str | None:
    """The source that would install again what is on disk."""
    if source.kind == "npm":
        return npm_store.exact_source(source, agent_dir)
    commit = clones.head_of(source.folder(agent_dir))
    return source.at(commit) if commit else None


def is_damaged(source: Source, agent_dir: str) -> bool:
    """Whether it has lost a package that it needs, or a file. A file deleted in a clone is the user's work instead."""
    folder = source.folder(agent_dir)
    if source.kind == "npm":
        return receipts.lacks_files(folder) or bool(node_modules.not_found(REAL.real_path(folder)))
    return source.kind == "git" and (clones.mark_of(folder).is_set() or bool(node_modules.not_found(folder)))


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
    if version is None:
        return False
    if source.alias_of and REAL.package_json(folder).get("name") != source.alias_of:
        return False
    if wanted is None or wanted == version or takes_any_version(source):
        return True
    if source.kind == "npm":
        import nodesemver

        return bool(nodesemver.satisfies(version, wanted))
    return version == clones.commit_meant_by(folder, wanted)
