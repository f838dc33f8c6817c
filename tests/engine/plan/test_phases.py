from reconciler.engine.model.claim_values import PackageState, Patch, PatchSeries
from reconciler.engine.model.claims import Blocker
from reconciler.engine.plan.phases import phases_of
from reconciler.system.errors import Notice
from tests.engine.plan.rows import OURS, at, claim, entry, plan

PACKAGE, SERIES = PackageState("npm:p@1.0.0"), PatchSeries("1.0.0", (Patch("fix.patch", "digest"),))


def addresses(changes):
    return ["/".join(change.address) for change in changes]


def test_files_come_first_then_installs_in_order_and_then_the_entries_that_await_them():
    claims = [
        claim("patches/p", SERIES, awaits=at("packages/p")),
        claim("list/local", "./local"),
        claim("list/p", "npm:p", awaits=at("packages/p")),
        claim("packages/p", PACKAGE),
        claim("files/f", OURS),
        claim("key", "k", blocker=Blocker(Notice("missing-secret", ""))),
    ]
    phases = phases_of(plan(claims, {"patches/old": SERIES}, [entry("patches/old", SERIES)]))
    assert addresses(phases.files.changes) == ["files/f"]
    assert addresses(phases.installs) == ["patches/old", "packages/p", "patches/p"]
    assert addresses(phases.entries) == ["list/local", "list/p"]
    assert addresses(phases.blocked) == ["key"]
    assert at("key") not in phases.files.records
