import pytest

from tests.support.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def remote(server, monkeypatch):
    """The baseUrl of a server that is not on loopback. It is reached through `server` as the proxy."""
    monkeypatch.setenv("http_proxy", server.url)
    return "http://llm.example.invalid/v1"


@pytest.fixture
def rows(machine):
    """The models of a provider in models.json, by id."""

    def read(provider="local"):
        listed = machine.read("models.json")["providers"][provider].get("models", [])
        return {row.pop("id"): row for row in listed}

    return read
