"""npm packages, installed by real npm from a loopback registry."""

import json
import os
import shutil
import ssl
import subprocess

from tests.packages.support import QUICK, commands, diff, extension, npm_folder, package, version_of
from tests.support import tools
from tests.support.machine import snapshot, write
from tests.support.registry import Registry

LAYOUT = """{
\t"packages": [
\t\t{"source": "npm:@team/alpha@1.0.0", "skills": []},
\t\t"./mine"
\t],
\t"theme":   "dark"
}"""


def test_the_disk_decides_and_the_users_entry_keeps_its_place_filters_and_layout(machine, registry, either_pi):
    registry.publish("@team/alpha", "1.0.0", package("alpha-one"))
    registry.publish("@team/alpha", "2.0.0", package("alpha-two"))
    settings = machine.put("settings.json", LAYOUT)
    machine.declare(packages=["npm:@team/alpha@1.0.0"])
    before = snapshot(machine.agent)
    listed_but_missing = machine.run("--check", "--json")
    assert (listed_but_missing.code, listed_but_missing.actions) == (1, {"packages/npm:@team/alpha": "create"})
    assert (snapshot(machine.agent), registry.requests) == (before, [])

    machine.apply(QUICK)
    assert (version_of(machine, "@team/alpha"), settings.read_text()) == ("1.0.0", LAYOUT)

    machine.apply(QUICK, packages=["npm:@team/alpha@2.0.0"])
    assert settings.read_text() == LAYOUT.replace("1.0.0", "2.0.0")
    assert "alpha-two" in commands(machine)
    assert set(machine.read("npm/package-lock.json")["packages"]) == {"", "node_modules/@team/alpha"}

    assert machine.run("rollback").code == 0
    assert (version_of(machine, "@team/alpha"), settings.read_text()) == ("1.0.0", LAYOUT)


def test_the_users_npm_command_is_used(machine, registry, old_pi):
    registry.publish("alpha", "1.0.0", package("alpha"))
    wrapper = write(machine.home / "wrapper", '#!/bin/sh\ntouch "$HOME/wrapped"; shift; exec "$@"\n')
    wrapper.chmod(0o755)
    machine.apply(QUICK, packages=["npm:alpha@1.0.0"], settings={"npmCommand": [str(wrapper), "--", "npm"]})
    assert (machine.home / "wrapped").exists()
    assert set(machine.read("npm/package-lock.json")["packages"]) == {"", "node_modules/alpha"}


def test_a_failed_install_is_told_and_tried_again(machine, registry, new_pi):
    registry.publish("alpha", "1.0.0", package("alpha"))
    machine.declare(packages=["npm:late@1.0.0", {"source": "npm:alpha@^1", "themes": []}], settings={"theme": "dark"})
    result = machine.run(QUICK)
    assert result.code == 2
    assert "404" in result.text
    assert "Not done: packages/npm:late\n" in result.out
    assert machine.read() == {"theme": "dark", "packages": [{"source": "npm:alpha@^1", "themes": []}]}

    registry.publish("late", "1.0.0", package("late"))
    assert set(machine.apply(QUICK).actions) == {"packages/npm:late", "packages/npm:late/source"}

    manifest = npm_folder(machine, "alpha") / "package.json"
    write(manifest, json.loads(manifest.read_text()) | {"version": "1.4.0"})
    assert machine.run("--check").code == 0
    write(manifest, json.loads(manifest.read_text()) | {"version": "2.0.0"})
    shutil.rmtree(npm_folder(machine, "late"))
    drift = machine.run("--check", "--json")
    assert drift.actions == {"packages/npm:alpha": "update", "packages/npm:late": "create"}
    assert {change["cause"] for change in drift.json["changes"]} == {"drift"}
    machine.apply(QUICK)
    assert (version_of(machine, "alpha"), version_of(machine, "late")) == ("1.0.0", "1.0.0")


def test_offline_removes_but_never_installs_or_asks_the_registry(machine, registry, old_pi):
    for name in ("alpha", "beta", "gamma"):
        registry.publish(name, "1.0.0", package(name))
    machine.apply(QUICK, packages=["npm:alpha@1.0.0", "npm:beta@1.0.0"])
    registry.requests.clear()

    machine.declare(packages=["npm:beta@1.0.0", "npm:gamma@1.0.0"])
    result = machine.run("--offline", "--json", QUICK)
    assert (result.code, result.json["status"], result.codes("errors")) == (2, "partial", ["offline"])
    assert (machine.read()["packages"], version_of(machine, "alpha")) == (["npm:beta@1.0.0"], None)
    assert registry.requests == []


def test_absent_and_exact_remove_what_the_user_installed(machine, registry, forge, new_pi):
    registry.publish("alpha", "1.0.0", package("alpha"))
    forge.push("tool", package("tool"))
    write(machine.home / "mine/extensions/main.js", extension("mine"))
    machine.source("kept/extensions/main.js", extension("kept"))
    theirs = ["npm:alpha", "git:forge.invalid/team/tool", "~/mine"]
    machine.apply(QUICK, packages=theirs)
    machine.apply(ownership={"packages": "ignore"})

    machine.apply(QUICK, ownership={"packages/npm:alpha": "absent"})
    assert (machine.read()["packages"], version_of(machine, "alpha")) == (theirs[1:], None)
    machine.apply(QUICK, packages=["./kept"], ownership={"packages": "exact"})
    assert machine.read()["packages"] == ["~/profile/kept"]
    assert not (machine.agent / "git/forge.invalid").exists()
    assert (machine.home / "mine/extensions/main.js").exists()

    assert machine.run("rollback", "2").code == 0
    assert machine.read()["packages"] == theirs
    assert {"alpha", "tool", "mine"} <= commands(machine)


def test_layers_give_each_machine_its_packages_and_ci_can_plan_them(machine):
    for name in "abc":
        machine.source(f"{name}/extensions/main.js", "")
    machine.declare(file="base.yaml", packages=["./a", "./b"])
    laptop = {"when": {"host": "mbp-*"}, "packages": ["./c"], "ownership": {"packages/~/profile/b": "omit"}}
    machine.declare(extends=["base.yaml"], overlays=[laptop])
    machine.put("pi.local.yaml", "apiVersion: 1\nsettings: {shellPath: /bin/zsh}\n")

    elsewhere = machine.plan("--host", "mbp-7", "--agent-dir", machine.home / "runner")
    assert list(elsewhere.actions) == ["packages/~/profile/a/source", "packages/~/profile/c/source"]
    machine.apply("--host", "mbp-7")
    assert machine.read() == {"shellPath": "/bin/zsh", "packages": ["~/profile/a", "~/profile/c"]}


def test_a_local_package_is_one_however_it_is_spelt(machine):
    write(machine.home / "code/ext/index.js", "")
    machine.put("git/example.com/me/ext/index.js", "")
    machine.put("settings.json", {"packages": ["../../code/ext", "git/example.com/me/ext"]})
    result = machine.apply(packages=["~/code/ext/", "~/.pi/agent/git/example.com/me/ext"])
    assert result.json["status"] == "in-sync"

    machine.declare(packages=["~/code/ext/", "../code/ext"])
    assert machine.plan().codes("errors") == ["duplicate"]
    machine.declare(packages=["pi-web-access"])
    forgot_prefix = machine.run()
    assert forgot_prefix.code == 2
    assert "npm:NAME" in forgot_prefix.text


def test_without_pi_a_dry_run_warns_and_an_apply_does_the_rest(machine):
    machine.declare(packages=["npm:alpha@1.0.0"], settings={"theme": "dark"})
    plan = machine.plan("--strict")
    assert (plan.code, plan.codes("warnings")) == (0, ["pi-missing"])
    result = machine.run("--json")
    assert (result.code, result.json["status"], machine.read()) == (2, "partial", {"theme": "dark"})


def test_a_local_package_that_is_gone_is_drift(machine):
    code = write(machine.home / "code/index.js", "")
    machine.apply(packages=["~/code"])
    shutil.rmtree(code.parent)
    assert machine.run("status").code == 1
    assert machine.run("--json").codes("errors") == ["package-missing"]
    write(code, "")
    assert machine.apply().actions == {}


def test_a_move_to_a_tag_or_off_the_pin_moves_the_code(machine, registry, new_pi):
    registry.publish("alpha", "1.0.0", package("alpha"))
    registry.publish("alpha", "2.0.0", package("alpha"))
    registry.publish("alpha", "3.0.0-rc.1", package("alpha"), tag="next")
    for source, version in (("@1.0.0", "1.0.0"), ("@next", "3.0.0-rc.1"), ("", "2.0.0")):
        machine.apply(QUICK, packages=[f"npm:alpha{source}"])
        assert version_of(machine, "alpha") == version
    shutil.rmtree(machine.state)
    machine.apply(QUICK, packages=["npm:alpha@next"])
    assert version_of(machine, "alpha") == "3.0.0-rc.1"
    machine.declare(packages=["npm:alpha@nexy"])
    assert machine.run("--json", QUICK).codes("errors") == ["package-install"]


def test_a_package_that_was_only_a_dependency_outlives_its_parent(machine, registry, new_pi):
    registry.publish("alpha", "1.0.0", package("alpha"))
    registry.publish("parent", "1.0.0", package("parent"), dependencies={"alpha": "^1"})
    machine.apply(QUICK, packages=["npm:parent@1.0.0"])
    machine.apply(QUICK, packages=["npm:alpha@1.0.0"])
    assert (version_of(machine, "alpha"), version_of(machine, "parent")) == ("1.0.0", None)


def test_one_run_of_npm_and_one_start_of_pi_serve_a_new_machine(machine, registry, new_pi):
    names = ["alpha", "beta", "gamma", "delta"]
    for name in names:
        registry.publish(name, "1.0.0", package(name))
    counter = write(machine.home / "counter", '#!/bin/sh\necho run >> "$HOME/runs"; shift; exec "$@"\n')
    counter.chmod(0o755)
    machine.put("settings.json", {"npmCommand": [str(counter), "--", "npm"]})
    result = machine.apply(packages=[f"npm:{name}@1.0.0" for name in names])
    assert ((machine.home / "runs").read_text(), result.err.count("Checking that pi starts")) == ("run\n", 1)
    assert [version_of(machine, name) for name in names] == ["1.0.0"] * 4
    assert machine.read("npm/package.json")["dependencies"].keys() == set(names)


def test_the_users_npm_layout_cannot_make_one_install_break_another(machine, registry, new_pi):
    write(machine.home / ".npmrc", "install-strategy=linked\npackage-lock=false\n")
    for name in ("alpha", "beta"):
        registry.publish(name, "1.0.0", package(name))
    machine.apply(QUICK, packages=["npm:alpha@1.0.0"])
    machine.apply(QUICK, packages=["npm:alpha@1.0.0", "npm:beta@1.0.0"])
    assert [version_of(machine, name) for name in ("alpha", "beta")] == ["1.0.0", "1.0.0"]


def test_the_users_npm_settings_cannot_empty_or_redirect_an_install(machine, registry, new_pi, monkeypatch):
    registry.publish("alpha", "1.0.0", package("alpha"))
    settings = ["global=true", "location=global", "save=false", "package-lock-only=true", "save-dev=true", "omit=dev"]
    write(machine.home / ".npmrc", "\n".join([*settings, "package-lock=false", "json=true"]))
    monkeypatch.setenv("NPM_CONFIG_DRY_RUN", "true")
    machine.declare(packages=["npm:alpha"])
    assert machine.run("lock").code == 0
    machine.apply(QUICK)
    assert (version_of(machine, "alpha"), list(machine.read("npm/package.json")["dependencies"])) == (
        "1.0.0",
        ["alpha"],
    )
    assert not (machine.home / "npm-global/lib/node_modules/alpha").exists()


def test_an_install_is_recorded_though_its_entry_was_written_meanwhile(machine, registry, new_pi):
    script = f"""echo '{{"packages": ["npm:alpha@1.0.0"]}}' > {machine.agent}/settings.json"""
    registry.publish("alpha", "1.0.0", package("alpha"), scripts={"postinstall": script})
    result = machine.apply(QUICK, packages=["npm:alpha@1.0.0"])
    assert (result.json["status"], result.json["run"]) == ("applied", 1)
    assert "nothing to change" not in result.text
    assert machine.run("rollback").code == 0
    assert version_of(machine, "alpha") is None


def test_an_untrusted_certificate_is_named_with_its_remedy(machine, real_tools, monkeypatch):
    key, certificate = machine.home / "key.pem", machine.home / "certificate.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    subprocess.run(["openssl", *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    monkeypatch.setenv("PATH", f"{tools.node_bin()}{os.pathsep}{os.environ['PATH']}")
    with Registry(tls=context) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        machine.declare(pi={"version": tools.NEW_PI, "install": "private"})
        (error,) = machine.run("--json").json["errors"]
    assert "SELF_SIGNED_CERT" in error["message"]
    assert "NODE_EXTRA_CA_CERTS" in error["hint"]


def test_a_package_is_copied_before_npm_discards_an_edit_but_not_for_its_build_or_our_patch(machine, registry, new_pi):
    for version in ("1.0.0", "2.0.0"):
        registry.publish("alpha", version, package("plain"), scripts={"postinstall": "sleep 0.1; touch built"})
    machine.source("rename.patch", diff(extension("plain"), extension("patched")))
    patch = {"package": "npm:alpha", "version": "1.0.0", "file": "rename.patch"}
    machine.apply(QUICK, packages=["npm:alpha@1.0.0"], patches=[patch])
    write(npm_folder(machine, "alpha") / "scripts/__pycache__/tool.pyc", "")
    assert machine.apply(QUICK, packages=["npm:alpha@2.0.0"]).codes("warnings") == []
    write(npm_folder(machine, "alpha") / "extensions/main.js", "// Mine.")
    assert machine.apply(QUICK, packages=[]).codes("warnings") == ["set-aside"]
    assert [path.read_text() for path in machine.state.glob("saved/*/yours/*/extensions/main.js")] == ["// Mine."]
