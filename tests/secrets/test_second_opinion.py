"""Secrets that our own rules do not see: by another scanner's rules, or inside another format."""

import io
import plistlib
import subprocess
import sys
import tarfile

import pytest

from reconciler.secrets.redactor import mask_value
from reconciler.secrets.screen import Screen

KEY = "Jc5" + "Xw9Qt3Bz7Nv2Rk8Md4Hy6Lp1F"


def tarball(name, text):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        entry = tarfile.TarInfo(name)
        entry.size = len(text)
        archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "is_secret"),
    [
        ("search.js", f'const BRAVE = "BSA{KEY}";'.encode(), True),
        ("job.plist", plistlib.dumps({"EnvironmentVariables": {"SYNC_TOKEN": KEY}}), True),
        ("job.plist", plistlib.dumps({"Password": "Gooseberry77"}, fmt=plistlib.FMT_BINARY), True),
        ("job.plist", plistlib.dumps({"Label": "org.example.sync", "KeepAlive": True}), False),
        ("job.plist", b"<key>MAIL_PASSWORD</key>\n<string>Gooseberry77</string>", True),
        ("job.plist", plistlib.dumps({"ProgramArguments": ["sync", "--api-key", KEY]}), True),
        ("job.plist", plistlib.dumps({"Run": "curl -u ann:Gooseberry77 host"}, fmt=plistlib.FMT_BINARY), True),
        ("job.plist", b"bplist00 damaged", False),
        ("hosts.toml", f'[secretsByHost.wiki]\n\nwork = "{KEY}"'.encode(), True),
        ("hosts.yaml", f"a: !odd b\n---\nsecretsByHost:\n  wiki: {KEY}".encode(), True),
        ("loop.yaml", b"key: &again [*again, *again]", False),
        ("logins.csv", b"\xef\xbb\xbfpassword;site\r\ngoose77berry;wiki\r\n", True),
        ("sizes.csv", b"token,size\ngap-2,8px\n", False),
        ("go.sum", f"corp.test/client v1.0.0 h1:{(KEY * 2)[:43]}=".encode(), False),
        ("SKILL.md", b"Log in to Office365 as the user.", False),
        ("kit.tgz", tarball("kit/run.py", f'API_KEY = "{KEY}"'), True),
        ("kit.tgz", tarball("kit/.env", "LOGIN=bluebird"), True),
        ("kit.tgz", tarball("kit/run.py", "print('hello')"), False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files(name, data, is_secret):
    assert Screen().in_file(f"skills/kit/{name}", data) is is_secret


def test_a_map_of_secrets_by_something_holds_secrets():
    value = {"passwordsByUrl": {"wiki": "Gooseberry77"}}
    assert Screen().in_value(value, ())
    assert "Gooseberry" not in str(mask_value(value))


@pytest.mark.parametrize(("name", "is_secret"), [("TEAM_ID", False), ("APP_ID", True), ("API_HASH", True)])
def test_a_random_variable_is_a_secret_unless_it_names_an_id(name, is_secret):
    assert Screen().in_value({"env": {name: KEY}}, ()) is is_secret


def test_plain_text_does_not_load_the_scanner():
    code = "from reconciler.secrets.screen import Screen; import sys; Screen().in_file('a.md', b'Run the linter.')"
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)"], text=True).split()
    assert ("reconciler.secrets.second_opinion" in loaded, "kingfisher_sdk" in loaded) == (True, False)
