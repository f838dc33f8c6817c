"""Homes with resources, ignore files, filters, packages and a project: which files does pi load?"""

import json
import os
from pathlib import Path

from reconciler.pi import discovery
from reconciler.pi.precedence import ACTIVE, DISABLED, Search
from reconciler.pi.resource_kinds import LOADED_BY_PI
from reconciler.pi.setup import Setup
from tests.conformance.outcome import Outcome
from tests.support.machine import write

SEEDS = 150

_FILES = {
    "skills": "a/SKILL.md b/SKILL.md Big/SKILL.md a/in/SKILL.md g/c/SKILL.md g/h/d/SKILL.md e.md g/f.md a/ref.md "
    ".dot/SKILL.md node_modules/n/SKILL.md g/skill.md",
    "prompts": "a.md b.md Big.md g/c.md g/h/d.md .dot.md e.txt",
    "themes": "a.json b.json Big.json g/c.json",
    "extensions": "a.ts b.js Big.ts c.mjs g/index.ts g/index.js g/other.ts h/index.js h/i/index.ts",
}
_IGNORE_RULES = [
    *(
        "a",
        "a/",
        "/a",
        "a*",
        "b*",
        "big*",
        "*",
        "*.md",
        "*/",
        "!*/",
        "!a",
        "!a/",
        "!*.md",
        "!SKILL.md",
        "SKILL.md",
        "g",
    ),
    *(
        "g/",
        "g/*",
        "g/**",
        "!g/c",
        "**/c*",
        "/c",
        "c",
        "d",
        "g/**/d*",
        "[ab]*",
        "?.*",
        "a ",
        " a",
        "# a",
        "\\!a",
        "{a,b}",
    ),
    *("index.*", "a/SKILL.md", "\ufeffa*", "**", "h/", "**/h/", "[!a]*", "[^a]*", "./a"),
]


def _fill(random, folder, kind):
    """Some resources of one kind, and now and then an ignore file or a link."""
    names = _FILES[kind].split()
    chosen = random.sample(names, random.randint(2, min(6, len(names))))
    if random.random() < 0.05:
        chosen.append({"skills": "SKILL.md", "extensions": "index.ts"}.get(kind, "z.md"))
    for name in chosen:
        label = random.choice(["twin"] + [f"n{random.getrandbits(40)}"] * 9)
        header = random.choice([f"---\nname: {label}\ndescription: d\n---\n"] * 9 + ["text", "---\na: b: c\n---\n"])
        write(folder / name, json.dumps({"name": f"n{random.getrandbits(40)}"}) if kind == "themes" else header)
    if kind == "extensions" and random.random() < 0.2:
        listed = random.choice([["other.ts"], ["./other.ts", "gone.ts"], [], ["other.ts", 1], "other.ts"])
        write(folder / "g/package.json", json.dumps({"pi": {"extensions": listed}}))
    while random.random() < 0.35:
        file = (folder / random.choice([*chosen, "x", "x"])).with_name(
            random.choice([".gitignore", ".ignore", ".fdignore"])
        )
        write(file, random.choice(["\n", "\r\n"]).join(random.sample(_IGNORE_RULES, random.randint(1, 3))))
    if random.random() < 0.2:
        name = "link" + random.choice(["", discovery.SUFFIXES[kind][0]])
        (folder / name).symlink_to(random.choice([name, "gone", "g", "a", chosen[0]]))
    return [folder / name for name in chosen]


def _filter(random, files, bases, home, signs):
    """An entry about one of the files, in one of the many ways to spell it."""
    file = random.choice(files)
    path = random.choice([file, file, file.parent])
    relative = os.path.relpath(path, random.choice(bases))
    text = random.choice([relative] * 4 + [f"./{relative}", path.name, str(path), f"~/{path.relative_to(home)}"])
    sign = random.choice(signs)
    if sign in ("!", "") and random.random() < 0.7:
        parts = text.split("/")
        index = random.randrange(max(len(parts) - 3, 0), len(parts))
        part = parts[index]
        globs = ["*", "**", f"{part[:1]}*", f"{{{part},b}}", "{a,b}*", "[a-c]*", "[!a]*", "[^a]*", f"?{part[1:]}"]
        if part != "..":
            parts[index] = random.choice(
                [*globs, f"@({part}|b)", f"+({part})", f"{part}/**", f"**/{part}", part.upper()]
            )
        text = "/".join(parts)
    return sign + text + random.choice([""] * 14 + ["/", "/**"])


def _filters(random, files, bases, home, signs="!!!+-"):
    return [_filter(random, files, bases, home, signs) for _ in range(random.randint(0, 3))]


def _package(random, root, home, kinds):
    """Returns a function that makes an entry for the settings."""
    files = {kind: _fill(random, root / random.choice([kind, kind, "lib"]), kind) for kind in kinds[:1]}
    files |= {kind: _fill(random, root / kind, kind) for kind in kinds[1:]}
    manifest = random.choice([{}, {"image": "x.png"}])
    for kind in kinds:
        if random.random() < 0.5:
            places = [kind, f"./{kind}/", "lib", f"{kind}/*", f"{kind}/**/*.*", "*/{a,b}*", f"{kind}/{{a,b}}", "*/g"]
            manifest[kind] = random.sample(places, random.randint(0, 2)) + _filters(random, files[kind], [root], home)
    if random.random() < 0.8:
        write(root / "package.json", json.dumps({"pi": manifest}))

    def entry():
        source = random.choice([str(root), f"~/{root.name}"])
        filters = {kind: _filters(random, files[kind], [root], home, ["", "", *"!!+-"]) for kind in kinds}
        filters = {kind: entries for kind, entries in filters.items() if random.random() < 0.7}
        return random.choice([source, {"source": source, **filters}, {"source": source, "autoload": False, **filters}])

    return entry


def generate(random, home, _shipped):
    kinds = list(dict.fromkeys(random.sample(["skills", *_FILES], 2)))
    trusted = random.random() < 0.7
    package_entry = _package(random, home / "package", home, kinds) if random.random() < 0.6 else None
    (home / "project/.git").mkdir(parents=True)
    for config in (home / ".pi/agent", home / "project/.pi")[: random.randint(1, 2)]:
        settings = {"defaultProjectTrust": "always" if trusted else "never"}
        shared = (home if config.name == "agent" else config.parent) / ".agents"
        for kind in kinds:
            files, paths = _fill(random, config / kind, kind), []
            if kind == "skills":
                files += _fill(random, shared / kind, kind)
            if random.random() < 0.4:
                extra = home / f"more-{kind}{config.name}"
                files += _fill(random, extra, kind)
                places = [str(extra), f"~/{extra.name}", f" {os.path.relpath(extra, config)}/", extra.as_uri(), kind]
                places += [str(random.choice(files)), str(random.choice(files).parent), str(shared / kind)]
                paths = random.sample(places, random.randint(1, 2))
            settings[kind] = paths + _filters(random, files, [config, config, shared], home, ["", *"!!!!+--"])
        if package_entry:
            settings["packages"] = [package_entry() for _ in range(random.choice([0, 1, 1, 1, 2]))]
        write(config / "settings.json", json.dumps(settings))
    return {"home": str(home), "trusted": trusted}


def compare(case, verdict, pi):
    home = case["home"]
    setup, lines, sort = Setup(f"{home}/.pi/agent", f"{home}/project", pi), [], "all on"
    for kind in LOADED_BY_PI:
        items = setup.resources(kind)
        ours = {each.path for each in items if each.state == ACTIVE}
        # pi resolves some paths that it cannot load: a bare package's folder, or a file of another kind.
        pis = {path for path in verdict[kind.folder] if _is_loadable(kind.folder, path)}
        ours = {path for path in ours if _is_loadable(kind.folder, path)}
        lines += [f"only {'we load' if path in ours else 'pi loads'} {path}" for path in sorted(ours ^ pis)]
        # A plan asks about one file, with no search.
        search = Search(kind, setup.user)
        for each in items:
            is_judged = each.origin in ("user", "shared", "settings") and each.state in (ACTIVE, DISABLED)
            if is_judged and search.looks_at(each.path) and bool(search.why_off(each.path)) != (each.state == DISABLED):
                lines.append(f"a plan and the inventory disagree on {each.path}")
        if any(each.state == DISABLED for each in items):
            sort = "some off"
    return Outcome(sort, "; ".join(lines).replace(home, "~"))


def _is_loadable(kind, path):
    if kind == "themes":
        return bool(path.endswith(".json") and discovery.theme_name(Path(path).read_bytes()))
    return os.path.isfile(path)
