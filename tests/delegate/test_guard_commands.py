"""Every command here is judged as a string. None is run."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.delegate.guard import GuardRefusal
from reconciler.delegate.guard.places import AllowedPlaces
from reconciler.delegate.guard.shell import check_script

HOOK_RULES = ("destructive", "credentials", "loosens-guard")


def table(name):
    groups = {}
    for line in (Path(__file__).parent / "commands" / name).read_text().splitlines():
        if line.startswith("[") and line[1:-1].replace("-", "").isalpha():
            commands = groups[line[1:-1]] = []
        elif line and not line.startswith("#"):
            commands.append(line.replace("⏎", "\n"))
    return groups


REFUSED, ALLOWED = table("refused.txt"), table("allowed.txt")


@pytest.fixture
def rule_for(project, agent_dir):
    def judge(command, *, delegated):
        try:
            check_script(command, str(project), AllowedPlaces(str(agent_dir), str(project) if delegated else None))
        except GuardRefusal as refusal:
            return refusal.rule
        return None

    return judge


def test_the_tables_hold_over_a_hundred_commands_each():
    assert len({command for rule in HOOK_RULES for command in REFUSED[rule]}) > 100
    assert len({command for commands in ALLOWED.values() for command in commands}) > 100


@pytest.mark.parametrize("rule", REFUSED)
def test_a_delegated_run_refuses(rule, rule_for):
    found = {command: rule_for(command, delegated=True) for command in REFUSED[rule]}
    also_right = "outside-workspace" if rule == "credentials" else rule
    assert {command: got for command, got in found.items() if got not in (rule, also_right)} == {}


@pytest.mark.parametrize("rule", REFUSED)
def test_the_hook_refuses_only_by_its_own_rules(rule, rule_for):
    found = {command: rule_for(command, delegated=False) for command in REFUSED[rule]}
    assert {command: got for command, got in found.items() if got != (rule if rule in HOOK_RULES else None)} == {}


@pytest.mark.parametrize("delegated", [True, False])
@pytest.mark.parametrize("group", ALLOWED)
def test_harmless_commands_pass(group, delegated, rule_for):
    assert {command: rule for command in ALLOWED[group] if (rule := rule_for(command, delegated=delegated))} == {}


def test_no_harmless_lines_hide_a_destructive_one(rule_for):
    harmless = st.lists(st.sampled_from(ALLOWED["everyday"] + ALLOWED["mentions"]), max_size=3)

    @given(harmless, st.sampled_from(REFUSED["destructive"]), harmless)
    def check(before, command, after):
        assert rule_for("\n".join([*before, command, *after]), delegated=False) == "destructive"

    check()


def test_any_text_gets_a_verdict_and_never_a_crash(rule_for):
    pieces = [
        *"\n\"'`$(){}<>|&;\\=#~*,[] ",
        "<<",
        "for ",
        "in ",
        "do ",
        "sh ",
        "-c ",
        "cd ",
        "x",
        "PWD",
        "\ud800",
        "\0",
    ]

    @given(st.lists(st.sampled_from(pieces), max_size=25), st.booleans())
    def check(parts, delegated):
        assert rule_for("".join(parts), delegated=delegated) in (None, *REFUSED)

    check()


@pytest.mark.parametrize("command", ["ls *.py(.); rm -rf build", "rm -rf build\necho 'unclosed", "if (\nsudo ls\n"])
def test_the_hook_judges_what_it_can_of_a_script_that_does_not_parse(command, rule_for):
    assert rule_for(command, delegated=False) == "destructive"


@pytest.mark.parametrize(
    "command",
    ["echo " + "x" * 600_000, "echo " + "{a,b}" * 40, "a=xx;" + "a=$a$a;" * 40, "(" * 2000 + "ls" + ")" * 2000],
    ids=["long", "braces", "doubling", "deep"],
)
def test_input_past_a_limit_is_refused(command, rule_for):
    assert rule_for(command, delegated=False) == "cannot-judge"


def test_another_repository_is_not_removed(rule_for, home):
    (home / "code/library/.git").mkdir(parents=True)
    assert rule_for("rm -r ~/code/library", delegated=False) == "destructive"
    assert rule_for("rm -r ~/code/library/build", delegated=False) is None


def test_a_job_may_use_its_own_temporary_folder_and_no_other(project, home, agent_dir):
    places = AllowedPlaces(str(agent_dir), str(project), str(home / "job-temp"))
    for command in ('make > "$TMPDIR/log"', "cp notes.txt $(mktemp)", 'cd "$(mktemp -d)" && touch ../x'):
        check_script(command, str(project), places)
    for command in ("make > /tmp/log", "touch $TMPDIR/../x", 'cd "$(mktemp -d)" && touch ../../x'):
        with pytest.raises(GuardRefusal, match=r"temporary files go in .*job-temp"):
            check_script(command, str(project), places)


def test_credentials_are_found_where_the_environment_moves_them(project, home, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    places = AllowedPlaces(str(home / "work-agent"))
    for command in ("cat ~/work-agent/auth.json", "cat $XDG_STATE_HOME/pi-reconciler/agents/1/keys/a"):
        with pytest.raises(GuardRefusal, match="holds credentials"):
            check_script(command, str(project), places)
    check_script("ls ~/state/pi-reconciler/delegate", str(project), places)
