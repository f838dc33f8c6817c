import pytest

from tests.packages.support import Forge


@pytest.fixture
def forge(home):
    return Forge(home / "forge")
