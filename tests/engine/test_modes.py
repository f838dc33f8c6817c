from tests.support.machine import skill_text, snapshot, write

DEFAULT_THEME = {"settings/theme": "default"}


def test_a_default_follows_the_profile_until_the_user_changes_it(machine):
    machine.apply(settings={"theme": "a"}, ownership=DEFAULT_THEME)
    machine.apply(settings={"theme": "b"}, ownership=DEFAULT_THEME)
    assert machine.read() == {"theme": "b"}
    machine.edit(theme="mine")
    assert machine.run("--check").code == 0
    machine.apply(settings={"theme": "c"}, ownership=DEFAULT_THEME)
    machine.edit(theme="c")
    machine.apply(settings={"theme": "d"}, ownership=DEFAULT_THEME)
    assert machine.read() == {"theme": "c"}


def test_a_default_that_the_user_deleted_or_had_set_is_theirs(machine):
    machine.edit(quietStartup=False)
    machine.apply(settings={"theme": "a", "quietStartup": True}, ownership={"settings": "default"})
    machine.put("settings.json", {"quietStartup": False})
    assert machine.apply().json["status"] == "in-sync"


def test_a_dropped_default_is_released(machine):
    machine.apply(settings={"theme": "a"}, ownership=DEFAULT_THEME)
    assert machine.drop_all().actions == {"settings/theme": "release"}
    assert machine.read() == {"theme": "a"}


def test_the_default_model_is_one_claim_over_two_keys(machine):
    machine.apply(models={"default": "openrouter/vendor/big"}, ownership={"models/default": "default"})
    assert machine.read() == {"defaultProvider": "openrouter", "defaultModel": "vendor/big"}
    machine.edit(defaultModel="vendor/small")
    machine.apply(models={"default": "openai/other"}, ownership={"models/default": "default"})
    assert machine.read() == {"defaultProvider": "openrouter", "defaultModel": "vendor/small"}


def test_exact_settings_spare_bookkeeping_other_sections_and_what_is_ignored(machine):
    spared = {"lastChangelogVersion": "1", "defaultModel": "m", "packages": [], "keep": {"a": 1}}
    machine.edit(**spared, stray=1, compaction={"enabled": True, "stray": 2})
    ownership = {"settings": "exact", "settings/keep": "ignore"}
    machine.apply(settings={"compaction": {"enabled": True}}, ownership=ownership)
    assert machine.read() == spared | {"compaction": {"enabled": True}}
    machine.edit(later=1)
    assert [change["cause"] for change in machine.plan().json["changes"]] == ["drift"]
    machine.apply()
    machine.drop_all()
    assert "stray" not in machine.read()


def test_order_counts_only_under_exact(machine):
    machine.edit(enabledModels=["c", "b", "a"])
    assert machine.apply(models={"enabled": ["a", "b"]}).json["status"] == "in-sync"
    machine.apply(models={"enabled": ["a", "new", "b"]}, ownership={"models/enabled": "exact"})
    assert machine.read() == {"enabledModels": ["a", "new", "b"]}


def test_an_exact_folder_holds_nothing_else_and_rollback_brings_it_all_back(machine):
    machine.skill("a")
    machine.put("skills/a/SKILL.md", skill_text("a"))
    machine.put("skills/a/extra.md", "extra")
    machine.put("skills/group/mine/SKILL.md", skill_text("mine"))
    machine.put("skills/group/mine/run.sh", "true").chmod(0o750)
    elsewhere = write(machine.home / "work/other/SKILL.md", skill_text("other"))
    (machine.agent / "skills/linked").symlink_to(elsewhere.parent)
    before = snapshot(machine.agent)
    applied = machine.apply(skills=["skills/*"], ownership={"skills": "exact"})
    assert applied.actions == dict.fromkeys(["skills/a/extra.md", "skills/group", "skills/other"], "delete")
    assert elsewhere.exists()
    assert machine.run("rollback").code == 0
    assert snapshot(machine.agent) == before


def test_absent_removes_whoever_put_it_there(machine):
    machine.put(
        "models.json", {"providers": {"old": {"baseUrl": "http://old.test"}, "mine": {"baseUrl": "http://x.test"}}}
    )
    machine.put("prompts/old.md", "old")
    write(machine.home / ".oldrc", "old")
    absent = dict.fromkeys(["providers/old", "templates/old", "files/~/.oldrc", "skills/never-there"], "absent")
    result = machine.apply(ownership=absent)
    assert (len(result.actions), result.json["warnings"]) == (3, [])
    machine.drop_all()
    assert list(machine.read("models.json")["providers"]) == ["mine"]
    assert not (machine.home / ".oldrc").exists()


def test_absent_cannot_take_the_home_folder_or_the_logins(machine):
    machine.put("auth.json", {})
    for address in ("files/~", "files/auth.json", "files/..", "files/."):
        machine.declare(ownership={address: "absent"})
        assert machine.run("--json").codes("errors") == ["reserved-file"]


def test_ignore_forgets_the_claim(machine):
    machine.apply(settings={"theme": "a"})
    assert machine.apply(settings={"theme": "b"}, ownership={"settings/theme": "ignore"}).actions == {}
    assert machine.drop_all().actions == {}
    assert machine.read() == {"theme": "a"}


def test_omit_covers_weaker_layers_and_no_mode_covers_a_stronger_one(machine):
    machine.declare(
        file="base.yaml", settings={"theme": "base", "quietStartup": True}, ownership={"settings/shellPath": "absent"}
    )
    machine.put("pi.local.yaml", "apiVersion: 1\nsettings: {shellPath: ~/zsh}\n")
    result = machine.apply(extends=["base.yaml"], settings={"theme": "own"}, ownership={"settings": "omit"})
    assert machine.read() == {"theme": "own", "shellPath": "~/zsh"}
    assert {change["origin"]["file"] for change in result.json["changes"]} == {"pi.yaml", "~/.pi/agent/pi.local.yaml"}


def test_the_longest_address_wins(machine):
    machine.edit(theme="mine", quietStartup=False)
    machine.apply(
        settings={"theme": "a", "quietStartup": True}, ownership={"settings": "default", "settings/theme": "enforce"}
    )
    assert machine.read() == {"theme": "a", "quietStartup": False}


def test_addresses_hold_slashes_and_ask_for_an_escape_only_when_ambiguous(machine):
    machine.declare(settings={"x": {"a/b": 1, "a": {"b": 2}, "c/d": 3}})
    assert machine.plan("--only", "settings/x/c/d").json["changes"][0]["path"] == ["settings", "x", "c/d"]
    assert "~1" in machine.plan("--only", "settings/x/a/b").json["errors"][0]["hint"]
    assert machine.plan("--only", "settings/x/a~1b").json["changes"][0]["after"] == 1
    assert machine.plan("--only", "/settings/x/a/b").json["changes"][0]["after"] == 2


def test_an_address_that_matches_nothing(machine):
    machine.declare(settings={"theme": "a"}, ownership={"settings/them": "default"})
    assert machine.plan().json["warnings"][0]["hint"] == "did you mean `settings/theme`?"
    assert machine.plan("--only", "setings").codes("errors") == ["unknown-address"]
