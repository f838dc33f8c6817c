import pytest

from tests.drift.support import Watch


@pytest.fixture
def watch(machine, tmp_path_factory):
    started = []

    def start(*arguments, forked=True):
        started.append(Watch(tmp_path_factory.mktemp("watch"), arguments, forked=forked))
        return started[-1]

    yield start
    for each in started:
        assert each.stop() == 0, each.said()
        assert "this is a bug" not in each.said() and "Traceback" not in each.said()
