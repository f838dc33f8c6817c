"""The planner's table for what the ledger holds and the profile no longer declares."""

import pytest

from reconciler.documents.values import MISSING
from reconciler.engine.model.claim_values import PackageState
from reconciler.engine.model.claims import Blocker
from reconciler.system.errors import Notice
from tests.engine.plan.rows import MINE, OURS, at, claim, entry, outcome, plan, recorded


@pytest.mark.parametrize(
    ("applied", "live", "expected"),
    [
        (entry("a", "ours"), {"a": "ours"}, ["delete a"]),
        (entry("a", "ours", "replaced", "mine"), {"a": "ours"}, ["restore a"]),
        (entry("a", "ours", "replaced", None), {"a": "ours"}, ["restore a"]),
        (entry("a", MISSING, "replaced", "mine"), {}, ["restore a"]),
        (entry("a", "ours", "adopted"), {"a": "ours"}, ["release a"]),
        (entry("a", "ours", "yielded", permanent=True), {"a": "mine"}, ["release a"]),
        (entry("a", "ours", permanent=True), {"a": "ours"}, ["release a"]),
        (entry("a", "ours"), {"a": "edit"}, ["release a", "edited-since a"]),
        (entry("a", "ours", "replaced", "mine"), {}, ["release a"]),
        (entry("a", {}, container=True), {"a": "text"}, ["release a", "edited-since a"]),
    ],
)
def test_one_dropped_value(applied, live, expected):
    result = plan([], live, [applied])
    assert (outcome(result), recorded(result, "a")) == (expected, "forgotten")


@pytest.mark.parametrize(("live", "expected"), [({}, "delete a"), ({"mine": 1}, "release a")])
def test_a_map_of_ours_goes_only_if_it_is_empty(live, expected):
    assert outcome(plan([], {"a": live}, [entry("a", {}, container=True)], made=["a"])) == [expected]


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ({}, ["restore files/f"]),
        ({"lost": {at("files/f")}}, ["release files/f", "content-lost files/f"]),
        ({"linked_to": {at("files/f"): "/dotfiles/f"}}, ["release files/f", "edited-since files/f"]),
        ({"sources": {at("files/f")}}, ["release files/f", "edited-since files/f"]),
    ],
)
def test_a_file_stays_if_removing_it_could_lose_something(seen, expected):
    assert outcome(plan([], {"files/f": OURS}, [entry("files/f", OURS, "replaced", MINE)], **seen)) == expected


SKILL = [entry("files/s/one", OURS), entry("files/s/two", OURS)]
EDITED = {"files/s/one": OURS, "files/s/two": MINE}


def test_an_edit_to_one_part_keeps_the_whole_unit():
    assert outcome(plan([], EDITED, SKILL)) == ["release files/s/one", "release files/s/two", "edited-since files/s"]


def test_an_edit_keeps_the_unit_though_that_part_is_filtered_out():
    result = plan([], EDITED, SKILL, skip=["files/s/two"])
    assert outcome(result) == ["release files/s/one", "edited-since files/s"]
    assert recorded(result, "files/s/two") == "unchanged"


def test_a_part_of_a_unit_that_is_still_declared_goes_by_itself():
    result = plan([claim("files/s/two", MINE)], EDITED, SKILL)
    assert outcome(result) == ["delete files/s/one"]


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ({}, ["delete providers/p/baseUrl"]),
        ({"models": ["mine"]}, ["release providers/p/baseUrl", "still-needed providers/p"]),
    ],
)
def test_a_provider_stays_for_a_model_that_the_user_added(added, expected):
    live = {"providers": {"p": {"baseUrl": "team"} | added}}
    assert outcome(plan([], live, [entry("providers/p/baseUrl", "team")], made=["providers/p"])) == expected


def test_a_package_that_pi_has_moved_still_goes_unless_it_holds_work():
    row = [], {"packages/p": PackageState("npm:p@2.0.0")}, [entry("packages/p", PackageState("npm:p@1.0.0"))]
    assert outcome(plan(*row)) == ["delete packages/p"]
    assert outcome(plan(*row, local_work={at("packages/p"): ["notes"]}))[0] == "release packages/p"


def test_what_is_ignored_is_forgotten_and_what_is_skipped_is_remembered():
    row = [], {"a": "ours"}, [entry("a", "ours")]
    ignored, skipped = plan(*row, rules={"a": "ignore"}), plan(*row, skipped=[("a",)])
    assert (outcome(ignored), recorded(ignored, "a")) == ([], "forgotten")
    assert (outcome(skipped), recorded(skipped, "a")) == ([], "unchanged")


def test_absent_deletes_and_restores_nothing():
    result = plan([claim("a", MISSING, "absent")], {"a": {"b": "ours"}}, [entry("a/b", "ours", "replaced", "mine")])
    assert outcome(result) == ["delete a displaces"]


def test_an_old_key_stays_while_the_new_one_is_blocked():
    new = claim("files/new", OURS, secret=True, blocker=Blocker(Notice("missing-secret", "")))
    location, old = entry("files/old", OURS, secret=True)
    result = plan([new], {"files/old": OURS}, [(location, old._replace(address=new.address))])
    assert outcome(result) == ["create files/new"]


def test_a_file_that_is_claimed_by_another_path_keeps_its_entry():
    ledger, live = [entry("files/old/f", OURS, "replaced", MINE)], {"files/old/f": OURS, "files/new/f": OURS}
    result = plan([claim("files/new/f", OURS)], live, ledger, successors={at("files/old/f"): at("files/new/f")})
    assert outcome(result) == []
    assert (recorded(result, "files/old/f"), recorded(result, "files/new/f")) == ("forgotten", ("replaced", MINE))


def test_a_link_of_another_name_to_our_file_does_not_take_its_entry():
    ledger, live = [entry("files/old", OURS)], {"files/old": OURS, "files/link": OURS}
    result = plan([claim("files/link", OURS)], live, ledger, successors={at("files/old"): at("files/link")})
    assert (outcome(result), recorded(result, "files/link")) == ([], "adopted")


def test_an_unchanged_file_is_renamed_when_only_its_letter_case_changes():
    old, new = at("files/notes"), at("files/Notes")
    ledger, live = [entry("files/notes", OURS)], {"files/notes": OURS, "files/Notes": OURS}
    # The address stays, as it does for a file of a skill, so the moved entry is just what the claim asks for.
    renamed = claim("files/Notes", OURS)._replace(address=("files", "notes"))
    (change,) = plan([renamed], live, ledger, successors={old: new}, respelt={old}).changes
    assert (change.location, change.renames) == (new, old)
