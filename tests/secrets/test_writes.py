"""No secret is written where git would take it."""

import pytest

from tests.support.machine import commit_all, git, write

KEY = "Hn4" + "Rw8Tq2Zx6Vb9Lc3Mk7Pd5"
MERGED = {"files": {"search.json": {"merge": {"login": {"fromEnv": "SEARCH_LOGIN"}}}}}


@pytest.fixture
def dotfiles(machine, monkeypatch):
    """A repository into which the agent directory's parent links."""
    monkeypatch.setenv("SEARCH_LOGIN", "bluebird")
    folder = write(machine.home / "dotfiles/pi/agent/notes.txt", "").parents[2]
    (machine.home / ".pi").symlink_to(folder / "pi")
    commit_all(folder)
    return folder


def is_refused(machine):
    return [machine.run(*flags, "--json").codes("errors") for flags in (["--dry-run"], [])] == [["tracked-secret"]] * 2


def test_a_key_is_merged_only_into_a_file_that_git_ignores(machine, dotfiles):
    machine.declare(**MERGED)
    assert is_refused(machine)
    assert not (machine.agent / "search.json").exists()
    write(dotfiles / ".gitignore", "search.json\n")
    machine.apply()
    assert "bluebird" in (machine.agent / "search.json").read_text()


@pytest.mark.parametrize(
    "lines", [f"providers: {{openai: {{apiKey: {KEY}}}}}", "files: {extensions/mail/.env: {source: ~/private/mail}}"]
)
def test_a_secret_from_the_personal_layer_is_refused_too(machine, dotfiles, lines):
    write(dotfiles / ".gitignore", "pi.local.yaml\n")
    write(machine.home / "private/mail", "LOGIN=bluebird\n")
    machine.declare(settings={"theme": "dark"})
    machine.put("pi.local.yaml", f"apiVersion: 1\n{lines}\n")
    assert is_refused(machine)


def test_a_key_that_is_there_already_stops_no_other_change(machine, dotfiles):
    machine.put("settings.json", {"search": {"apiKey": KEY}})
    assert machine.apply(settings={"theme": "dark"}).actions == {"settings/theme": "create"}


def test_a_bare_repository_of_dotfiles_counts(machine, monkeypatch):
    monkeypatch.setenv("SEARCH_LOGIN", "bluebird")
    machine.put("settings.json", {})
    bare = ("--git-dir=.cfg", "--work-tree=.")
    git(machine.home, "init", "-q", "--bare", ".cfg")
    git(machine.home, *bare, "config", "status.showUntrackedFiles", "no")
    git(machine.home, *bare, "add", ".pi")
    machine.declare(**MERGED)
    assert is_refused(machine)
    machine.apply(files={"~/.config/elsewhere.json": MERGED["files"]["search.json"]})


def test_key_files_and_history_stay_out_of_a_home_folder_that_is_a_repository(machine, monkeypatch):
    monkeypatch.setenv("SEARCH_LOGIN", "bluebird")
    git(machine.home, "init", "-q")
    machine.apply(providers={"openai": {"apiKey": {"fromEnv": "SEARCH_LOGIN"}}})
    git(machine.home, "add", "-A")
    staged = git(machine.home, "diff", "--cached")
    assert ("models.json" in staged, "bluebird" in staged) == (True, False)
