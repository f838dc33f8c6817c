"""The recipes of docs/fleets.md, on loopback."""

import shutil
import ssl
import subprocess
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from tests.support.machine import commit_all, git, write

PUBLIC_URL = "https://git.example.invalid/config.git"


@pytest.fixture
def mirror(machine):
    """The address of a git server whose certificate only `ca.pem` vouches for."""
    machine.declare(settings={"theme": "dark"})
    commit_all(machine.folder)
    git(machine.home, "clone", "-q", "--bare", str(machine.folder), "served/config.git")
    git(machine.home / "served/config.git", "update-server-info")
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout ca.key -out ca.pem"
    names = "-subj /CN=mirror -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{request} {names}".split(), cwd=machine.home, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(machine.home / "ca.pem", machine.home / "ca.key")

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), partial(Quiet, directory=machine.home / "served")) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_mirror_with_a_private_ca(machine, mirror):
    git(machine.home, "config", "--global", f"url.{mirror}.insteadOf", "https://git.example.invalid/")
    refused = machine.run("--repo", PUBLIC_URL)
    assert refused.code == 2 and "certificate" in refused.text
    git(machine.home, "config", "--global", "http.sslCAInfo", str(machine.home / "ca.pem"))
    machine.apply("--repo", PUBLIC_URL)
    assert machine.read() == {"theme": "dark"} and machine.run("report").json["repo"] == PUBLIC_URL


def test_a_bundle_carries_each_commit_to_a_machine_with_no_network(machine):
    bundle = machine.home / "usb" / "pi-config.bundle"
    for theme in ("dark", "dusk"):
        machine.declare(settings={"theme": theme})
        commit_all(machine.folder)
        bundle.parent.mkdir()
        git(machine.folder, "bundle", "create", "-q", str(bundle), "main")
        machine.apply("--repo", bundle, "--ref", "main")
        shutil.rmtree(bundle.parent)
        machine.edit(theme="light")
        machine.apply("--repo", bundle, "--offline")
        assert machine.read() == {"theme": theme}


def test_a_percent_overlay_moves_pi_on_its_share_of_the_hosts_only(machine):
    machine.declare(pi={"version": "1.5.0"})
    commit_all(machine.folder)
    machine.declare(pi={"version": "1.5.0"}, overlays=[{"when": {"percent": 10}, "pi": {"version": "1.10.0"}}])
    plans = [machine.plan("--against", "HEAD", "--host", host) for host in ("laptop-6", "build-1")]
    assert ["1.10.0" in str(plan.json["changes"]) for plan in plans] == [True, False]


def test_replacing_a_central_key_file_changes_the_key_that_pi_sends(machine, old_pi, llm):
    key_file = write(machine.home / "central/key", "first-key\n")
    gateway = {"api": "openai-chat", "baseUrl": llm.base_url, "apiKey": {"fromFile": str(key_file)}, "models": ["big"]}
    machine.apply("--no-health-check", providers={"gateway": gateway}, models={"default": "gateway/big"})
    write(key_file, "second-key\n")
    assert machine.run("status").code == 0
    assert machine.spawn("chat", input="Hello.").code == 0
    assert llm.authorizations == ["Bearer second-key"]
