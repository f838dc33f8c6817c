import subprocess
from pathlib import Path

import pytest

from reconciler.pi import release
from tests.conformance import record
from tests.conformance.comparing import SUBJECTS, differences, judge_of
from tests.conformance.outcome import UNSURE
from tests.support import tools
from tests.support.effort import cases


@pytest.fixture(scope="module", params=[tools.OLD_PI, tools.NEW_PI])
def judge(real_tools, request, tmp_path_factory):
    with judge_of(request.param, tmp_path_factory.mktemp("judge")) as judge:
        yield judge


@pytest.mark.parametrize("name", SUBJECTS)
def test_our_verdict_is_pis(judge, name, tmp_path):
    seeds = SUBJECTS[name].SEEDS
    # In these two subjects the old release has rules of its own, which only rare cases show.
    if judge.pi.version == tools.NEW_PI or name not in ("resources", "paths"):
        seeds = cases(seeds)
    outcomes = judge.outcomes(name, range(seeds), tmp_path)
    assert not differences(outcomes), "\n".join(differences(outcomes))
    sorts = [outcome.sort for outcome in outcomes.values()]
    assert sorts.count(UNSURE) < len(sorts) / 10
    if name != "mcp" or judge.pi.version != tools.OLD_PI:
        assert len(set(sorts) - {UNSURE}) > 1, "pi treats all these cases alike, so they prove little"
    if name == "models":
        assert any(label.startswith("models") for label in outcomes), "no example of the docs was found"


def test_the_record_is_what_the_newest_release_says(real_tools):
    tools.real_pi(tools.NEW_PI)
    root = next(Path(tools.DATA, "pi", tools.NEW_PI).glob("lib/node_modules/@*/pi-coding-agent"))
    assert next(release.recorded_releases()) == (tools.NEW_PI, record.parts_of(root)), "run `make record`"


def test_actionlint_accepts_the_workflows(real_tools):
    command = [tools.conda_tool("actionlint") / "actionlint", *tools.ROOT.glob(".github/workflows/*.yml")]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout
