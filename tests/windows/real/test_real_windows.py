"""What Wine cannot show. The Windows job of the GitHub workflow runs these."""

import errno
import json
import os
import stat
import sys

from reconciler.system import batch, processes, windows_files


def test_without_the_right_to_make_links_a_folder_gets_a_junction(pc, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EINVAL, "A required privilege is not held by the client")

    source, link = pc.skill("review"), pc.home / "link"
    monkeypatch.setattr(os, "symlink", refuse)  # The job's user is an administrator.
    windows_files.symlink(source.parent.as_posix(), link.as_posix())
    assert link.lstat().st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    assert windows_files.islink(str(link)) and (link / "SKILL.md").samefile(source)


def test_a_junction_is_a_link_and_dropping_it_spares_its_source(pc):
    source, link = pc.skill("review"), pc.agent_dir / "skills/review"
    link.parent.mkdir(parents=True)
    pc.call("cmd", "/c", "mklink", "/J", str(link), str(source.parent))
    pc.declare(skills=[{"path": "./skills/review", "link": True}])
    pc.run("--check")
    os.rmdir(link)
    pc.apply()
    assert (link / "SKILL.md").samefile(source)
    pc.declare()
    pc.apply()
    assert source.exists() and not os.path.lexists(link)


def test_a_percent_sign_in_an_argument_to_a_cmd_file_stays_text(pc):
    """Wine's cmd expands a batch file's arguments a second time."""
    pc.write("show.cmd", f'@"{sys.executable}" -c "import sys; print(*sys.argv[1:])" %*\r\n')
    assert processes.run([f"{pc.folder}/show", "%USERPROFILE%", "a%20b"]).stdout.strip() == "%USERPROFILE% a%20b"


def test_a_batch_file_reaches_a_path_that_the_code_page_lacks(pc):
    """Wine's chcp does nothing."""
    script = pc.write("../../Łódź 100%/say.py", "print('reached')")
    pc.write("say.cmd", batch.script([sys.executable, script.resolve().as_posix()]))
    assert processes.run([f"{pc.folder}/say"]).stdout.strip() == "reached"


def test_a_key_file_is_private_even_in_a_home_that_everyone_may_read(pc, with_model):
    everyone = "*S-1-1-0"
    pc.call("icacls", str(pc.home), "/grant", f"{everyone}:(OI)(CI)R")
    pc.declare(**with_model)
    pc.apply()
    (key_file,) = pc.home.rglob("TEAM_KEY-*")
    assert "pi.yaml" in pc.call("icacls", str(pc.folder / "pi.yaml"), "/findsid", everyone)
    assert key_file.name not in pc.call("icacls", str(key_file), "/findsid", everyone)


def test_the_scheduled_task_heals_until_it_is_uninstalled(pc):
    pc.skill("review")
    pc.declare(skills=["./skills/*"])
    pc.apply()
    copy = pc.agent_dir / "skills/review/SKILL.md"
    try:
        service = json.loads(pc.run("service", "install", "--heal", "--json"))
        assert service["running"]
        copy.unlink()
        pc.wait_for(copy.exists)
    finally:
        pc.run("service", "uninstall")
    pc.call("schtasks", "/Query", "/TN", service["name"], code=1)
