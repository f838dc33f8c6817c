import os

from tests.support.machine import commit_all, skill_text, snapshot, write


def test_globs_pass_over_what_is_no_resource_and_exclusions_apply(machine):
    for name in ("a", "draft-b"):
        machine.skill(name, **{"__pycache__/x.pyc": ""})
    for file in ("skills/README.md", "prompts/README.md", "prompts/p.md", "prompts/p.txt"):
        machine.source(file, "Text.")
    result = machine.apply(skills=["skills/*", "!skills/draft-*"], templates=["prompts/*"])
    assert list(result.actions) == ["skills/a/SKILL.md", "templates/p"]


def test_two_skills_of_one_name_are_an_error_unless_one_layer_is_stronger(machine):
    machine.skill("a", **{"old.md": ""})
    machine.source("other/b/SKILL.md", skill_text("a", "Stronger."))
    machine.declare(skills=["skills/*", "other/*"])
    assert machine.plan().codes("errors") == ["duplicate"]
    machine.declare(file="base.yaml", skills=["skills/*"])
    machine.apply(extends="base.yaml", skills=["other/*"])
    assert [path.read_text() for path in (machine.agent / "skills/a").iterdir()] == [skill_text("a", "Stronger.")]


def test_a_skill_is_managed_where_it_already_lies(machine):
    machine.skill("a")
    lying = machine.put("skills/group/folder/SKILL.md", skill_text("a"))
    assert machine.apply(skills=["skills/*"]).actions == {}
    lying.write_text("broken")
    machine.apply()
    assert (lying.read_text(), os.listdir(machine.agent / "skills")) == (skill_text("a"), ["group"])


def test_a_copy_becomes_a_link_and_a_copy_again(machine):
    machine.skill("a", **{"docs/x.md": "x"})
    machine.source("t.md", "T")
    copies = {"skills": ["skills/a"], "templates": ["t.md"]}
    machine.apply(**copies)
    copied, sources = snapshot(machine.agent), snapshot(machine.folder / "skills")
    machine.apply(skills=[{"path": "skills/a", "link": True}], templates=[{"path": "t.md", "link": True}])
    assert os.readlink(machine.agent / "skills/a") == str(machine.folder / "skills/a")
    linked = snapshot(machine.agent)
    machine.apply(**copies)
    assert snapshot(machine.agent) == copied
    for expected in (linked, copied):
        assert machine.run("rollback").code == 0
        assert snapshot(machine.agent) == expected
    machine.drop_all()
    assert (snapshot(machine.agent), snapshot(machine.folder / "skills")) == ({}, sources)


def test_a_folder_that_a_link_took_over_comes_back(machine):
    machine.skill("a")
    machine.put("skills/a/SKILL.md", skill_text("a", "Mine."))
    machine.put("skills/a/bin/run", "true").chmod(0o700)
    before = snapshot(machine.agent)
    machine.apply("--force", skills=[{"path": "skills/a", "link": True}])
    machine.drop_all()
    assert snapshot(machine.agent) == before


def test_into_moves_a_skill_to_another_place_that_pi_reads(machine):
    machine.skill("a")
    machine.apply(skills=["skills/a"])
    assert machine.apply(skills=[{"path": "skills/a", "into": "~/.agents/skills"}]).json["warnings"] == []
    assert (snapshot(machine.agent), (machine.home / ".agents/skills/a/SKILL.md").exists()) == ({}, True)


def test_a_file_and_a_folder_of_one_name_trade_places(machine):
    machine.skill("a", docs="file")
    machine.apply(skills=["skills/a"])
    (machine.folder / "skills/a/docs").unlink()
    inner = machine.source("skills/a/docs/x.md", "inner")
    machine.apply()
    inner.unlink(), inner.parent.rmdir()
    machine.source("skills/a/docs", "file again")
    machine.apply()
    assert (machine.agent / "skills/a/docs").read_text() == "file again"


def test_instructions_are_joined_across_layers_whole_or_as_a_block(machine):
    machine.source("team.md", "\ufeffTeam.\r\n")
    machine.declare(file="base.yaml", instructions={"agents": ["team.md"]})
    own = {"agents": [{"content": "Own."}]}
    target = machine.agent / "AGENTS.md"
    machine.apply(extends="base.yaml", instructions=own)
    assert target.read_text() == "Team.\n\nOwn.\n"
    machine.apply(extends="base.yaml", instructions=own | {"block": True})
    machine.apply(extends="base.yaml", instructions=own)
    machine.apply(extends="base.yaml", instructions=own | {"block": True})
    target.write_text("Above.\n\n" + target.read_text().replace("Own.", "Edited.") + "Below.\n")
    machine.apply()
    assert target.read_text().count("Team.\n\nOwn.\n") == 1
    machine.drop_all()
    assert target.read_text() == "Above.\nBelow.\n"


def test_files_keep_run_bits_and_merge_into_other_programs_json(machine):
    machine.source("scripts/tool", "#!/bin/sh\n").chmod(0o755)
    config = write(machine.home / ".pi/web-search.json", '{\n  /* mine */\n  "provider": "x"\n}\n')
    files = {"~/.local/bin": {"source": "scripts"}, "~/.pi/web-search.json": {"merge": {"workflow": "none"}}}
    assert list(machine.apply(files=files).actions) == [
        "files/~/.local/bin/tool",
        "files/~/.pi/web-search.json/workflow",
    ]
    tool = machine.home / ".local/bin/tool"
    tool.chmod(0o640)
    machine.apply("--only", "files/~/.local/bin")
    assert tool.stat().st_mode & 0o777 == 0o750
    machine.drop_all()
    assert (config.read_text(), tool.exists()) == ('{\n  /* mine */\n  "provider": "x"\n}\n', False)


def test_a_files_entry_wins_over_the_folder_around_it(machine):
    machine.source("ext/index.ts", "")
    machine.source("ext/config.json", '{"from": "folder"}')
    machine.apply(extensions=["ext"], files={"extensions/ext/config.json": {"merge": {"from": "entry"}}})
    assert machine.read("extensions/ext/config.json") == {"from": "entry"}


def test_themes_keybindings_and_trust(machine):
    machine.source("themes/file.json", {"name": "solar", "colors": {}})
    (machine.home / "real").mkdir()
    (machine.home / "work").symlink_to("real")
    result = machine.apply(
        themes=["themes/*.json"], keybindings={"app.model.select": ["ctrl+l"]}, trust={"~/work": True}
    )
    assert set(result.actions) == {"keybindings/app.model.select", "trust/~/work", "themes/solar"}
    assert machine.read("trust.json") == {str(machine.home.resolve() / "real"): True}


def test_a_link_in_a_repository_cannot_bring_in_this_machines_files(machine):
    write(machine.home / "repo/a/SKILL.md", skill_text("a"))
    (machine.home / "repo/a/key").symlink_to(write(machine.home / "private", "mine"))
    for name, text in {"a/nowhere": "gone", "a/around": "..", "b": "../elsewhere"}.items():
        (machine.home / "repo" / name).symlink_to(text)
    commit_all(machine.home / "repo")
    result = machine.apply(skills=[{"git": str(machine.home / "repo"), "path": "*"}])
    assert result.codes("warnings") == ["left-out"] * 4
    assert [path.name for path in (machine.agent / "skills").rglob("*")] == ["a", "SKILL.md"]
    machine.declare(skills=[{"git": str(machine.home / "repo"), "path": "a/key"}])
    assert machine.plan().codes("errors") == ["outside-repository"]
