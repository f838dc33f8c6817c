"""Windows builds of Python, Node, bash and pi under Wine. `make test-windows` runs this module.

Wine has drive letters, case-blind names, `.cmd` files and files that cannot be replaced while they are open. It has no
links, no Task Scheduler and only a sketch of access lists. There is no Windows git here either, so `git.exe` hands each
call to this machine's git.
"""

import io
import os
import re
import select
import shutil
import socketserver
import subprocess
import sys
import tempfile
import threading
import tomllib
import zipfile
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from reconciler.pi import facts
from tests.support import tools

FOLDER = (tools.CACHE / "wine").resolve()
PYTHON = FOLDER / "env/python.exe"
_WINE = {"WINEPREFIX": f"{FOLDER}/prefix", "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe=d"}
# Wheels built with Rust want this function, which Wine 8 lacks.
_RANDOM_BYTES = b"""
__declspec(dllimport) char SystemFunction036(void *, unsigned long);
__declspec(dllexport) int ProcessPrng(void *to, unsigned long long size) { return SystemFunction036(to, size); }
"""
# Wine 8 refuses Node's keep-alive option, and the connection fails with it.
_NO_KEEP_ALIVE = 'process.binding("tcp_wrap").TCP.prototype.setKeepAlive = () => 0;'


# Under Wine, bash can start no other program.
_CAT = 'cat() { mapfile < "$1" && printf %s "${MAPFILE[@]}"; }'


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def _run(*command, env=(), **options):
    subprocess.run(command, env=os.environ | _WINE | dict(env), check=True, **options)


def _install_wine():
    if not (shutil.which("wine") and shutil.which("x86_64-w64-mingw32-gcc")):
        apt = [*(["sudo"] if os.getuid() else []), "apt-get", "-qq"]
        _run(*apt, "update")
        _run(*apt, "install", "-y", "--no-install-recommends", "wine", "wine64", "gcc-mingw-w64-x86-64-win32")


def _install_programs():
    mamba = shutil.which("micromamba") or tools.conda_tool("micromamba") / "micromamba"
    packages = ["python=3.11", "nodejs=22", "m2-bash"]  # Later Pythons crash in Wine 8's WMI.
    options = ["-yq", "--platform", "win-64", "-p", FOLDER / "env", "-c", "conda-forge"]
    _run(mamba, "create", *options, *packages, env={"CONDA_OVERRIDE_WIN": "10"})
    _run("wineboot", "-i")
    _run("wine", "winecfg", "-v", "win10")
    library = FOLDER / "prefix/drive_c/windows/system32/bcryptprimitives.dll"
    _run("x86_64-w64-mingw32-gcc", "-shared", "-xc", "-", "-ladvapi32", "-o", library, input=_RANDOM_BYTES)
    (FOLDER / "no-keep-alive.cjs").write_text(_NO_KEEP_ALIVE)
    options = ["--global", "--silent", "--ignore-scripts", "--os=win32", "--cpu=x64", "--prefix", FOLDER / "pi"]
    path = f"{tools.node_bin()}{os.pathsep}{os.environ['PATH']}"
    _run("npm", "install", *options, f"{facts.PACKAGE}@{tools.NEW_PI}", env={"PATH": path})
    (FOLDER / "pi/lib/node_modules").rename(FOLDER / "pi/node_modules")
    script = f"node_modules/{facts.PACKAGE}/dist/bundle/cli.js".replace("/", "\\")
    (FOLDER / "pi/pi.cmd").write_text(f'@node "%~dp0\\{script}" %*\r\n')


def _write_program(name, source):
    """An .exe that runs this Python source, made as pip makes one."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        opened.writestr("__main__.py", source)
    start = (FOLDER / "env/Lib/site-packages/distlib/t64.exe").read_bytes()
    (FOLDER / f"bin/{name}.exe").write_bytes(start + f'#!"{on_windows(PYTHON)}"\n'.encode() + archive.getvalue())


def set_up():
    needs = tomllib.loads((tools.ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    needs = [need.partition(";")[0] for need in needs] + [
        "colorama",
        "distlib",
        "hypothesis",
        "pytest",
        "pytest-timeout",
    ]
    ready, installed = FOLDER / ".ready", FOLDER / ".wheels"
    with tools.fetching(), FileLock(tools.CACHE / "wine.lock"):
        _install_wine()
        if not ready.exists():
            shutil.rmtree(FOLDER, ignore_errors=True)
            _install_programs()
            ready.touch()
        if not installed.exists() or installed.read_text() != repr(needs):
            installed.unlink(missing_ok=True)
            target = ["--target", FOLDER / "env/Lib/site-packages", "--platform=win_amd64", "--python-version=3.11"]
            _run(sys.executable, "-m", "pip", "install", "-q", "--upgrade", "--only-binary=:all:", *target, *needs)
            installed.write_text(repr(needs))
        source, git = Path(__file__).with_name("wine_git.c"), FOLDER / "bin/git.exe"
        git.parent.mkdir(exist_ok=True)
        if not git.exists() or git.stat().st_mtime < source.stat().st_mtime:
            _run("x86_64-w64-mingw32-gcc", "-municode", source, "-lws2_32", "-o", git)
        git_bash = FOLDER / "prefix/drive_c/Program Files/Git/bin"  # Wine has no `where` to find it on PATH.
        if not git_bash.exists():
            git_bash.parent.mkdir()
            git_bash.symlink_to(FOLDER / "env/Library/usr/bin")
        (FOLDER / "cat.sh").write_text(_CAT)
        _write_program("reconcile", "from reconciler.__main__ import main; main()")


def _on_linux(word):
    word = re.sub(r"(?i)\bZ:([\\/].*)", lambda found: found[1].replace("\\", "/"), word)
    return re.sub(r"(^|=|^-O)nul$", r"\1/dev/null", word)


class _GitCall(socketserver.StreamRequestHandler):
    def pieces(self):
        while size := int.from_bytes(self.rfile.read(4), "little"):
            yield self.rfile.read(size)

    def words(self):
        return [piece.decode("utf-16-le").removesuffix("\0") for piece in self.pieces()]

    def handle(self):
        (cwd, *arguments), env = self.words(), dict(each.partition("=")[::2] for each in self.words())
        if env["WINE_GIT"] != self.server.password:
            return
        passed = {name: _on_linux(value) for name, value in env.items() if name.startswith("GIT_")}
        passed |= {"PATH": os.environ["PATH"], "HOME": _on_linux(env["USERPROFILE"])}
        command, stdin = ["git", *map(_on_linux, arguments)], b"".join(self.pieces())
        done = subprocess.run(command, cwd=_on_linux(cwd), env=passed, input=stdin, capture_output=True)
        out = re.sub(rb"(?m)^/", b"Z:/", done.stdout) if "rev-parse" in arguments else done.stdout
        answer = [len(data).to_bytes(4, "little") + data for data in (out, done.stderr)]
        self.wfile.write(b"".join(answer) + done.returncode.to_bytes(4, "little"))


@contextmanager
def _awake():
    """Wine's services would inherit the pipes of the program that wakes them, and keep those open.

    So an idle shell wakes them, and keeps them up. Wine ends by itself a few seconds after its last program.
    """
    quiet = {"env": os.environ | _WINE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["wine", "cmd"], stdin=subprocess.PIPE, **quiet) as shell:
        subprocess.run(["wine", "cmd", "/c", "exit"], check=True, **quiet)
        try:
            yield
        finally:
            shell.communicate(b"exit\r\n")


@contextmanager
def windows():
    """Gives a function that runs Windows's Python, with node, npm, pi, bash, git and reconcile on its PATH."""
    set_up()
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _GitCall) as server, tempfile.TemporaryDirectory() as home:
        server.password = f"{server.server_address[1]} {os.urandom(16).hex()}"  # It starts with the port.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        programs = ("bin", "env", "env/Library/bin", "env/Library/usr/bin", "pi")
        variables = {
            "WINEPATH": ";".join(on_windows(FOLDER / each) for each in programs),
            "WINE_GIT": server.password,
            "LC_ALL": "C.UTF-8",  # This is for file names. Windows programs still get the code pages 1252 and 437.
            "NODE_OPTIONS": f"--no-deprecation --require=Z:{FOLDER}/no-keep-alive.cjs",
            "BASH_ENV": f"Z:{FOLDER}/cat.sh",
            "PYTHONPATH": on_windows(tools.ROOT),
            **{name: on_windows(path) for name, path in tools.REGISTRY_ENV.items()},
        }

        def python(*arguments, home=home, cwd=tools.ROOT, **options):
            # Wine sets USERPROFILE and TEMP itself as it starts, so they are changed from within.
            places = {"USERPROFILE": on_windows(home), "TEMP": on_windows(tempfile.gettempdir())}
            start = f"import os, subprocess, sys; sys.exit(subprocess.call({[on_windows(PYTHON), *arguments]!a}, "
            start += f"env=os.environ | {places!a}))"
            # Windows's Python starts only with a pipe on all three streams.
            streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            env = os.environ | _WINE | variables | {"HOME": str(home)}
            return subprocess.Popen(["wine", PYTHON, "-c", start], cwd=cwd, env=env, **streams, **options)

        try:
            with _awake():
                yield python
        finally:
            server.shutdown()


def output_of(process):
    """What it writes until it ends. Its pipe may stay open longer, in a helper of Wine's such as the desktop."""
    while True:
        has_ended = process.poll() is not None
        if select.select([process.stdout], [], [], 0.1)[0] and (chunk := os.read(process.stdout.fileno(), 1 << 16)):
            yield chunk
        elif has_ended:
            return


def main(arguments):
    """Runs Windows's pytest, and then stops all that runs in our Wine prefix."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            options = ["-q", f"--basetemp={on_windows(Path(scratch, 't'))}"]
            with windows() as python, python("-m", "pytest", *options, *arguments) as run:
                for chunk in output_of(run):
                    os.write(1, chunk)
        finally:
            for order in ("--kill", "--wait") if shutil.which("wineserver") else ():
                subprocess.run(["wineserver", order], env=os.environ | _WINE)
    return run.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
