"""Old spellings as pi reads them. It renames them in memory at once, and on disk only when it next saves."""

from collections.abc import Iterator

from reconciler.documents.values import Json, Members, Path, as_map
from reconciler.pi import facts

# The places that `settings` renames. `skills` is an old spelling only where it holds a map.
OLD_SETTINGS = (("queueMode",), ("websockets",), ("showCacheMissNotices",), ("retry", "maxDelayMs"), ("skills",))


def settings(keyed: dict[str, Json], version: str) -> dict[str, Json]:
    """A view of settings.json with each old key under its new name, unless that is set too."""
    new = dict(keyed)
    if "queueMode" in new:
        new.setdefault("steeringMode", new.pop("queueMode"))
    if isinstance(websockets := new.pop("websockets", None), bool):
        new.setdefault("transport", "websocket" if websockets else "sse")
    if facts.has(version, "notices-setting") and isinstance(shown := new.pop("showCacheMissNotices", None), bool):
        new["notices"] = dict.fromkeys(facts.NOTICES, shown) | as_map(new.get("notices"))
    if type(new.get("skills")) is dict:  # an array is `Members`
        old = new.pop("skills")
        if "enableSkillCommands" in old:
            new.setdefault("enableSkillCommands", old["enableSkillCommands"])
        if isinstance(folders := old.get("customDirectories"), list) and folders:
            new["skills"] = Members({folder: folder for folder in folders if isinstance(folder, str)})
    if "maxDelayMs" in as_map(new.get("retry")):
        retry = new["retry"] = dict(new["retry"])
        delay, provider = retry.pop("maxDelayMs"), as_map(retry.get("provider"))
        if type(delay) in (int, float) and provider.get("maxRetryDelayMs") is None:
            retry["provider"] = provider | {"maxRetryDelayMs": delay}
    return new


def as_read(path: Path, value: Json, version: str) -> dict[Path, Json]:
    """What pi makes of one setting, as the place and value of each leaf. A list is one leaf."""
    for key in reversed(path):
        value = {key: value}
    return dict(_leaves(settings(value, version), ()))


def _leaves(value: Json, path: Path) -> Iterator[tuple[Path, Json]]:
    if type(value) is dict:
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key))
    else:
        yield path, value


def keybindings(keyed: dict[str, Json]) -> dict[str, Json]:
    names = {key: facts.RENAMED_KEYBINDINGS.get(key, key) for key in keyed}
    return {name: keyed[key] for key, name in names.items() if name == key or name not in keyed}
