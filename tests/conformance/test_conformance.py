import pytest

from tests.conformance.comparing import SUBJECTS, differences, judge_of
from tests.conformance.outcome import UNSURE
from tests.support import tools


@pytest.fixture(scope="module", params=[tools.OLD_PI, tools.NEW_PI])
def judge(real_tools, request, tmp_path_factory):
    with judge_of(request.param, tmp_path_factory.mktemp("judge")) as judge:
        yield judge


@pytest.mark.parametrize("name", SUBJECTS)
def test_our_verdict_is_pis(judge, name, tmp_path):
    outcomes = judge.outcomes(name, range(SUBJECTS[name].SEEDS), tmp_path)
    assert not differences(outcomes), "\n".join(differences(outcomes))
    sorts = [outcome.sort for outcome in outcomes.values()]
    assert sorts.count(UNSURE) < len(sorts) / 10
    if name != "mcp" or judge.pi.version != tools.OLD_PI:
        assert len(set(sorts) - {UNSURE}) > 1, "pi treats all these cases alike, so they prove little"
