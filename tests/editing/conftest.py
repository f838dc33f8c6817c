import pytest

from tests.packages.support import Forge
from tests.support import tools


@pytest.fixture
def forge(home):
    return Forge(home / "forge")


@pytest.fixture
def downloads(real_tools, home):
    """The releases of pi are in the cache already, as after a first verify."""
    for version in (tools.OLD_PI, tools.NEW_PI):
        tools.real_pi(version)
    tools.lend_releases(home / ".cache/pi-reconciler/verify")
