import json
import os
import subprocess
import threading

from reconciler.engine.model.location import Target
from reconciler.pi import lock
from reconciler.pi.locate import require_pi
from reconciler.planning.planned import Request
from reconciler.workflows.apply import converge
from tests.support.machine import snapshot


def apply_with_meanwhile(machine, act):
    """Let `act` happen between the first plan and its write. Return every plan that was made."""
    plans = []

    def show(view):
        plans.append(view)
        if len(plans) == 1:
            act()

    assert converge(Request(Target.agent(str(machine.agent))), show).status == "applied"
    return plans


def test_a_save_between_plan_and_write_survives_beside_our_change(machine):
    machine.edit(theme="light")
    machine.declare(settings={"theme": "dark"})
    assert len(apply_with_meanwhile(machine, lambda: machine.edit(steeringMode="all"))) == 1
    assert machine.read() == {"theme": "dark", "steeringMode": "all"}


def test_a_value_that_moved_is_planned_again_and_remembered(machine):
    machine.edit(theme="light")
    machine.declare(settings={"theme": "dark"}, providers={"openai": {"baseUrl": "http://p.test"}})
    plans = apply_with_meanwhile(machine, lambda: machine.edit(theme="just chosen"))
    assert [plan.changes[-1]["before"] for plan in plans] == ["light", "just chosen"]
    machine.drop_all()
    assert machine.read() == {"theme": "just chosen"}


def test_a_file_that_appears_between_plan_and_write_is_not_overwritten(machine):
    machine.declare(templates=[{"name": "t", "content": "ours"}], settings={"theme": "dark"})
    view = converge(Request(Target.agent(str(machine.agent))), lambda _view: machine.put("prompts/t.md", "mine"))
    assert [conflict.code for conflict in view.conflicts] == ["foreign-file"]
    assert {name: content for name, (_, content) in snapshot(machine.agent).items()} == {
        "prompts": None,
        "prompts/t.md": b"mine",
    }


def test_a_half_written_file_is_waited_for(machine):
    machine.declare(settings={"theme": "dark"})
    for half in ("", '{"theme": "da'):
        machine.put("settings.json", half)
        (machine.agent / "settings.json.lock").mkdir()
        saving = threading.Timer(
            0.2,
            lambda: (machine.put("settings.json", {"theme": "dark"}), os.rmdir(machine.agent / "settings.json.lock")),
        )
        saving.start()
        assert machine.run("--check").code == 0
        saving.join()


def test_pis_lock_is_waited_for_a_bounded_time_and_cleared_when_stale(machine, monkeypatch):
    monkeypatch.setattr(lock, "PATIENCE", 0.2)
    machine.edit(theme="light")
    machine.declare(settings={"theme": "dark"}, providers={"openai": {"baseUrl": "http://p.test"}})
    held = machine.agent / "settings.json.lock"
    held.mkdir()
    before = snapshot(machine.agent)
    assert machine.run("--json").codes("errors") == ["pi-lock"]
    assert snapshot(machine.agent) == before
    os.utime(held, (0, 0))
    machine.apply()
    assert not held.exists()
    held.touch()
    machine.edit(theme="light")
    assert "is a file" in machine.run().text


def test_200_saves_by_a_real_pi_race_our_applies_and_no_update_is_lost(machine, new_pi):
    machine.edit(ours=0)
    pi = subprocess.Popen(
        [*require_pi(str(machine.agent)).command, "--mode", "rpc", "--no-session"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PI_CODING_AGENT_DIR": str(machine.agent)},
    )
    lost, done = [], threading.Event()

    def ask(**command):
        pi.stdin.write(json.dumps(command).encode() + b"\n")
        pi.stdin.flush()
        while json.loads(pi.stdout.readline())["type"] != "response":
            pass

    def saved():
        with lock.locked(str(machine.agent / "settings.json")):
            return machine.read()

    def keep_saving():
        for number in range(200):
            mode = ("all", "one-at-a-time")[number % 2]
            ask(type="set_steering_mode", mode=mode)
            ask(type="get_state")  # pi saves just after it answers
            done.wait(0.01)
            if saved().get("steeringMode") != mode:
                lost.append(f"pi's save {number}")
        done.set()

    with pi:
        ask(type="get_state")
        saver = threading.Thread(target=keep_saving)
        saver.start()
        applies = 0
        while saver.is_alive():
            applies += 1
            machine.declare(settings={"ours": applies})
            assert machine.run().code == 0
            if saved()["ours"] != applies:
                lost.append(f"our apply {applies}")
    assert (lost, done.is_set(), applies > 5) == ([], True, True)
