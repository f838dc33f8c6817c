"""What `system/` does in place of Linux's ways."""

import json
import locale
import os
import sys
import threading

import pytest

from reconciler.system import folders, native, processes, windows_access
from reconciler.system.errors import ReconcileError

pytestmark = pytest.mark.short


def test_a_pipe_gets_utf8_though_the_code_page_is_another(pc):
    with pytest.raises(UnicodeEncodeError):
        pc.home.name.encode(locale.getencoding())
    pc.declare(files={"Łu.md": {"content": "x"}})
    assert "files/Łu.md" in pc.call("reconcile", "--dry-run")


def test_only_our_own_modules_get_forward_slashes(pc):
    assert folders.absolute("~\\a\\..\\b") == f"{pc.home.as_posix()}/b"
    assert folders.absolute("/c/Users") == folders.absolute("c:\\Users") == "C:/Users"
    assert folders.upwards("//server/share/a")[-1] == "//server/share/"
    assert os.path.join("a", "b") == "a\\b"


def test_arguments_to_a_cmd_file_stay_text(pc):
    show = pc.write("show.py", "import json, sys; print(json.dumps(sys.argv[1:]))")
    pc.write("show.cmd", f'@"{sys.executable}" "%~dp0{show.name}" %*\r\n')
    words = ["a@^1 || >=2", "!PATH!", 'say " & echo x', "end\\", 'b\\"c', "", "Łu"]
    assert json.loads(processes.run([f"{pc.folder}/show", *words]).stdout) == words
    with pytest.raises(ReconcileError, match="line break"):
        processes.run([f"{pc.folder}/show", "two\nlines"])


def test_a_program_in_the_working_directory_is_not_run(pc, monkeypatch):
    pc.write("stray.cmd", "@echo ran\r\n")
    monkeypatch.chdir(pc.folder)
    with pytest.raises(ReconcileError, match="cannot run stray"):
        processes.run(["stray"])


def test_a_file_that_is_held_for_a_moment_is_tried_again(pc):
    path = pc.write("held", "old")
    threading.Timer(0.3, path.open().close).start()
    folders.replace_file(path.as_posix(), b"new")
    assert path.read_bytes() == b"new"


def test_a_folder_goes_with_its_read_only_files_and_long_paths(pc):
    pc.write("old/object", "x").chmod(0o444)
    os.makedirs(f"\\\\?\\{pc.folder}\\old" + "\\node_modules" * 25)
    folders.remove(f"{pc.folder.as_posix()}/old")
    assert not (pc.folder / "old").exists()


def test_a_private_file_lets_in_nobody_else(pc):
    folders.replace_file(f"{pc.folder.as_posix()}/key", b"secret")
    assert windows_access.is_private(f"{pc.folder}/key")
    assert not windows_access.is_private(sys.executable)


def test_a_program_that_leaves_a_daemon_is_done_when_it_ends(pc):
    daemon = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(900)'], stdout=1, stderr=2)"
    finished = processes.run([sys.executable, "-c", f"import subprocess, sys; print({daemon}.pid)"], timeout=100)
    assert native.is_alive(int(finished.stdout))
    native.kill(int(finished.stdout))


def test_a_program_that_takes_too_long_is_ended(pc):
    with pytest.raises(ReconcileError, match="did not finish"):
        processes.run([sys.executable, "-c", "import time; time.sleep(900)"], timeout=1)


def test_what_a_killed_run_left_running_is_ended(pc):
    left = pc.start(sys.executable, "-c", "print(flush=True); input()", env=os.environ | {"LEFT_BY": str(os.getpid())})
    left.stdout.readline()
    processes.end_marked(f"LEFT_BY={os.getpid()}")
    assert left.wait(10) != 0
