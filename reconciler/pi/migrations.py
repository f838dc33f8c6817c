"""Old spellings as pi reads them. It renames them in memory at once, and on disk only when it next saves."""

from collections.abc import Iterator

from reconciler.documents.values import Json, Members, Path, as_map
from reconciler.pi.release import Release
from reconciler.pi.schemas import inner


def settings(keyed: dict[str, Json], release: Release) -> dict[str, Json]:
    """A view of settings.json with each old key under its new name, unless that is set too."""
    new = dict(keyed)
    for (old, *_), name in release.old_settings.items() if new else ():
        if not (name and old in new):
            continue
        value, known = new.pop(old), inner(release.schema("settings"))
        if known[old].get("type") == "boolean" and not isinstance(value, bool):
            continue
        if old == "websockets":
            new.setdefault(name, "websocket" if value else "sse")
        elif isinstance(value, bool) and (switches := inner(known.get(name, {}))):  # One switch became several.
            new[name] = dict.fromkeys(switches, value) | as_map(new.get(name))
        else:
            new.setdefault(name, value)
    if type(new.get("skills")) is dict:  # an array is `Members`
        skills = new.pop("skills")
        if "enableSkillCommands" in skills:
            new.setdefault("enableSkillCommands", skills["enableSkillCommands"])
        if isinstance(folders := skills.get("customDirectories"), list) and folders:
            new["skills"] = Members({folder: folder for folder in folders if isinstance(folder, str)})
    if "maxDelayMs" in as_map(new.get("retry")):
        retry = new["retry"] = dict(new["retry"])
        delay, provider = retry.pop("maxDelayMs"), as_map(retry.get("provider"))
        if type(delay) in (int, float) and provider.get("maxRetryDelayMs") is None:
            retry["provider"] = provider | {"maxRetryDelayMs": delay}
    return new


def as_read(path: Path, value: Json, release: Release) -> dict[Path, Json]:
    """What pi makes of one setting, as the place and value of each leaf. A list is one leaf."""
    for key in reversed(path):
        value = {key: value}
    return dict(_leaves(settings(value, release), ()))


def _leaves(value: Json, path: Path) -> Iterator[tuple[Path, Json]]:
    if type(value) is dict:
        for key, each in value.items():
            yield from _leaves(each, (*path, key))
    else:
        yield path, value


def keybindings(keyed: dict[str, Json], release: Release) -> dict[str, Json]:
    names = {key: release.renamed_keybindings.get(key, key) for key in keyed}
    return {name: keyed[key] for key, name in names.items() if name == key or name not in keyed}
