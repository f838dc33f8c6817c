import pytest

from tests.projects.support import Project


@pytest.fixture
def project(home, tmp_path, monkeypatch):
    """A repository outside the home folder, as the working directory."""
    return Project(home, tmp_path.resolve() / "app", monkeypatch)
