"""What real pi installs and saves is kept by one command."""

from tests.keeping.support import keep, profile
from tests.keeping.terminal import at_terminal
from tests.sections.test_real_pi import run_pi, save_by_pi


def test_a_real_install_and_a_real_save_are_kept_by_one_command(machine, new_pi, registry):
    for name, version in (("pi-old", "1.0.0"), ("pi-old", "2.0.0"), ("pi-new", "1.0.0"), ("pi-more", "1.0.0")):
        registry.publish(name, version, {"prompts/hello.md": "Hello."})
    machine.declare("""
        settings:
          steeringMode: one-at-a-time  # for now
        packages:
          - npm:pi-old@1.0.0
    """)
    machine.apply("--no-health-check")
    run_pi(machine, "install", "npm:pi-old@2.0.0")
    run_pi(machine, "install", "npm:pi-new")
    save_by_pi(machine)
    saved = (machine.agent / "settings.json").read_bytes()

    result = keep(machine, "--new")
    assert result.json["changes"] == []
    assert profile(machine) == (
        "apiVersion: 1\nsettings:\n  steeringMode: all  # for now\npackages:\n  - npm:pi-old@2.0.0\n  - npm:pi-new\n"
    )
    assert (machine.agent / "settings.json").read_bytes() == saved

    assert machine.run("lock").code == machine.run("--no-health-check").code == 0
    run_pi(machine, "install", "npm:pi-more")
    registry.publish("pi-more", "2.0.0")
    keep(machine, "packages/npm:pi-more", "--no-health-check")
    assert machine.read()["packages"][-1] == "npm:pi-more@1.0.0"
    assert machine.run("--check", "--locked").code == 0

    run_pi(machine, "remove", "npm:pi-more")
    assert at_terminal("sync", "--no-health-check", types=["r"]).code == 0
    assert "pi-more" not in profile(machine) + (machine.folder / "pi.lock").read_text() + str(machine.read())
    assert machine.run("--check", "--locked").code == 0
