"""The sorting of tests into those that `make quick` runs and the rest."""

import pytest

from tests.support import tools


@pytest.mark.parametrize("fetch", [tools.real_pi, tools.npm_tool, tools.conda_tool])
def test_an_unmarked_test_gets_no_real_tool(fetch):
    with pytest.raises(AssertionError, match="make quick"):
        fetch(tools.NEW_PI)


def test_a_fixture_that_uses_a_real_tool_marks_its_test(request, registry):
    assert request.node.get_closest_marker("real_tools")
