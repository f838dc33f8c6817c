"""The planner's table for what a profile declares."""

from itertools import product

import pytest

from reconciler.documents.values import MISSING
from reconciler.engine.model import contents
from reconciler.engine.model.claim_values import PackageState, Patch, PatchSeries
from reconciler.engine.model.ledger import LastApply
from reconciler.engine.plan import declared
from reconciler.system.errors import Notice
from tests.engine.plan.rows import MINE, NEWER, OURS, at, claim, entry, outcome, plan, recorded

# Declared, live, the ledger's entry; then the plan, and what the ledger records.
VALUES = [
    ("new", MISSING, None, ["create a"], "created"),
    ("new", "new", None, [], "adopted"),
    ("new", "mine", None, ["update a displaces"], ("replaced", "mine")),
    ("new", None, None, ["update a displaces"], ("replaced", None)),
    (1, 1.0, None, [], "adopted"),
    (1, True, None, ["update a displaces"], ("replaced", True)),
    (1, 1, (True, "created"), [], "created"),
    ("old", "old", ("old", "created"), [], "unchanged"),
    ("new", "new", ("old", "replaced", "mine"), [], ("replaced", "mine")),
    ("new", "old", ("old", "created"), ["update a"], "created"),
    ("new", "old", ("old", "replaced", "mine"), ["update a"], ("replaced", "mine")),
    ("old", "edit", ("old", "created"), ["update a drift displaces"], "unchanged"),
    ("old", MISSING, ("old", "created"), ["create a drift"], "unchanged"),
    ("old", "edit", ("old", "adopted"), ["update a drift displaces"], "unchanged"),
    ("new", "old", ("old", "adopted"), ["update a displaces"], ("replaced", "old")),
    ("new", "edit", ("old", "adopted"), ["update a drift displaces"], ("replaced", "old")),
    ("new", "mine", ("old", "yielded"), ["update a displaces"], ("replaced", "mine")),
    (MISSING, MISSING, None, [], "unchanged"),
    (MISSING, "mine", None, ["delete a displaces"], ("replaced", "mine")),
]
DEFAULTS = [
    ("new", MISSING, None, ["create a"], "created"),
    ("new", "mine", None, [], "yielded"),
    ("new", "old", ("old", "created"), ["update a"], "created"),
    ("new", "mine", ("old", "created"), [], "yielded"),
    ("old", MISSING, ("old", "created"), [], "yielded"),
    ("new", "old", ("old", "yielded"), [], "yielded"),
]
PROGRAM = contents.file_value("ours", 0o755)
FILES = [
    (OURS, MISSING, None, ["create files/f"], "created"),
    (OURS, OURS, None, [], "adopted"),
    (OURS, MINE, None, ["foreign-file files/f"], "unchanged"),
    (PROGRAM, OURS, None, ["update files/f displaces"], ("replaced", OURS)),
    (OURS, MINE, (OURS, "created"), ["update files/f drift displaces"], "unchanged"),
    (NEWER, MINE, (OURS, "adopted"), ["update files/f drift displaces"], ("replaced", MINE)),
]


@pytest.mark.parametrize(
    ("address", "mode", "row"),
    [("a", "enforce", row) for row in VALUES]
    + [("a", "default", row) for row in DEFAULTS]
    + [("files/f", "enforce", row) for row in FILES],
)
def test_one_claim(address, mode, row):
    declared, live, applied, expected, record = row
    ledger = [entry(address, *applied)] if applied else []
    result = plan([claim(address, declared, mode)], {} if live is MISSING else {address: live}, ledger)
    assert (outcome(result), recorded(result, address)) == (expected, record)


HIDES = Notice("would-hide", "", ("files", "f"))


@pytest.mark.parametrize(
    ("wanted", "live", "conflict", "forced"),
    [
        (claim("files/f", OURS), {"files/f": MINE}, "foreign-file files/f", "update files/f displaces"),
        (claim("files/f", OURS, hides=HIDES), {}, "would-hide files/f", "create files/f"),
        (claim("url", "team", guarded=True), {"url": "mine"}, "foreign-entry url", "update url displaces"),
    ],
)
def test_force_takes_over_each_kind_of_conflict(wanted, live, conflict, forced):
    assert outcome(plan([wanted], live)) == [conflict]
    assert outcome(plan([wanted], live, force=True)) == [forced]


def test_a_file_that_may_take_over_is_no_conflict():
    assert outcome(plan([claim("files/f", OURS, takes_over=True)], {"files/f": MINE})) == ["update files/f displaces"]


def test_the_profiles_own_source_is_never_written():
    result = plan([claim("files/f", OURS)], {"files/f": MINE}, force=True, sources={at("files/f")})
    assert outcome(result) == ["own-source files/f"]


def test_a_value_value_in_the_way_of_a_map_is_what_the_change_displaces():
    (change,) = plan([claim("a/b", 1)], {"a": "text"}).changes
    assert (change.action, change.before, change.displaces) == ("update", "text", True)


def test_a_secret_that_others_can_read_is_written_again():
    row = [claim("key", "k", secret=True)], {"key": "k"}, [entry("key", "k", secret=True)]
    assert outcome(plan(*row)) == []
    assert outcome(plan(*row, document_mode=0o644)) == ["update key"]


def test_a_change_over_a_secret_of_ours_is_secret_too():
    (change,) = plan([claim("key", "plain")], {"key": "k"}, [entry("key", "k", secret=True)]).changes
    assert change.traits.secret


TEAM_PROVIDER = [claim("providers/p/baseUrl", "team", "default"), claim("providers/p/apiKey", "team key", "default")]


def test_a_default_provider_adds_nothing_to_the_users_own_provider_of_that_name():
    result = plan(TEAM_PROVIDER, {"providers": {"p": {"baseUrl": "mine"}}})
    assert (outcome(result), recorded(result, "providers/p/apiKey")) == ([], "yielded")


def test_a_default_provider_that_the_user_deleted_does_not_come_back_in_part():
    assert outcome(plan(TEAM_PROVIDER, {}, [entry("providers/p/baseUrl", "team", permanent=True)])) == []


def test_a_default_provider_that_is_still_ours_gets_new_fields():
    ledger = [entry("providers/p/baseUrl", "team", permanent=True)]
    assert outcome(plan(TEAM_PROVIDER, {"providers": {"p": {"baseUrl": "team"}}}, ledger)) == [
        "create providers/p/apiKey"
    ]


def test_a_default_provider_that_lost_only_one_field_still_gets_a_new_model():
    model = claim("providers/p/models/new/name", "New", "default")._replace(units=(2, 4))
    ledger = [entry("providers/p/baseUrl", "team"), entry("providers/p/apiKey", "team key")]
    result = plan([*TEAM_PROVIDER, model], {"providers": {"p": {"baseUrl": "team"}}}, ledger)
    assert outcome(result) == ["create providers/p/models/new/name"]


@pytest.mark.parametrize(("in_force", "expected"), [((), "displaces"), (("absent a",), "drift displaces")])
def test_a_stray_is_drift_only_once_its_rule_was_applied(in_force, expected):
    last = LastApply((), None, None, "", None, in_force, {})
    result = plan([claim("a", MISSING, "absent")], {"a": 1}, rules={"a": "absent"}, last_apply=last)
    assert (outcome(result), recorded(result, "a")) == ([f"delete a {expected}"], "unchanged")


ONE, TWO = PackageState("npm:p@1.0.0"), PackageState("npm:p@2.0.0")
SERIES = PatchSeries("2.0.0", (Patch("fix.patch", "digest"),))


def test_work_in_a_clone_is_a_conflict_even_where_the_package_is_ours():
    row = [claim("packages/p", TWO)], {"packages/p": ONE}, [entry("packages/p", ONE)]
    assert outcome(plan(*row)) == ["update packages/p"]
    assert outcome(plan(*row, local_work={at("packages/p"): ["notes"]})) == ["local-changes packages/p"]


def test_patches_go_on_again_when_their_package_is_reinstalled():
    claims = [claim("packages/p", TWO), claim("patches/p", SERIES)]
    ledger = [entry("packages/p", ONE), entry("patches/p", SERIES)]
    result = plan(claims, {"packages/p": ONE, "patches/p": SERIES}, ledger)
    assert outcome(result) == ["update packages/p", "update patches/p"]


def test_a_default_provider_that_the_user_deleted_gets_no_new_model():
    model = claim("providers/p/models/new/name", "New", "default")._replace(units=(2, 4))
    assert outcome(plan([TEAM_PROVIDER[0], model], {}, [entry("providers/p/baseUrl", "team", permanent=True)])) == []


def test_the_shortcut_for_settled_files_changes_no_plan(monkeypatch):
    marks = [{}, {"pruned": True}, {"permanent": True}]
    histories = [("created", MISSING), ("adopted", MISSING), ("yielded", MISSING), ("replaced", MINE)]
    rows = list(product([OURS, NEWER], [OURS, MINE, MISSING], ["enforce", "default"], marks, marks, histories, [0, 1]))

    def plans():
        return [
            plan(
                [claim("files/f", wanted, mode, **marked)],
                {"files/f": live},
                [entry("files/f", OURS, *history, **stored)],
                sources={at("files/f")} if is_source else set(),
            )
            for wanted, live, mode, marked, stored, history, is_source in rows
        ]

    with_shortcut = plans()
    monkeypatch.setattr(declared._ClaimPlanner, "is_settled_file", lambda *_: False)
    assert plans() == with_shortcut
