"""The `reconcile` command in a process of its own, without the quarter of a second that its imports take.

Each process is forked from a server that has imported the product and has never run it. It gets the test's environment
and working directory. A test of imports, inherited signals or standard streams must start the real command instead.
"""

import multiprocessing
import os
import signal
import sys

_CONTEXT = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
# Each fork runs the imports of the main script again, and that script is pytest's.
_PRODUCT = ["cli.main", "cli.plans", "cli.watch", "profile.validation", "workflows.apply"]
_CONTEXT.set_forkserver_preload(["pytest", *(f"reconciler.{name}" for name in _PRODUCT)])


class Fork:
    """Has those methods of `subprocess.Popen` that the tests need. Its output goes to the files `out` and `err`.

    With `kill_at`, a pair of names in `os` and a number, it gets SIGKILL when it has made that many such calls and is
    about to make another. With `terminal`, the path of one, that is all three of its streams.
    """

    def __init__(self, arguments, out=os.devnull, err=os.devnull, kill_at=None, terminal=None):
        orders = ([str(argument) for argument in arguments], dict(os.environ), out, err, kill_at, terminal)
        self._process = _CONTEXT.Process(target=_run, args=orders, daemon=True)
        self._process.start()

    def terminate(self):
        self._process.terminate()

    def has_ended(self):
        return not self._process.is_alive()

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self._process.exitcode is not None, f"reconcile did not end within {timeout} seconds"
        return self._process.exitcode


def _run(arguments, environment, out, err, kill_at, terminal):
    from reconciler.__main__ import main

    os.environ.clear()
    os.environ.update(environment)
    for path, stream in ((out, sys.stdout), (err, sys.stderr)):
        with open(path, "w") as file:
            os.dup2(file.fileno(), stream.fileno())
    if terminal:
        os.login_tty(os.open(terminal, os.O_RDWR))
        sys.stdin = os.fdopen(0)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    if kill_at:
        _count_down(*kill_at)
    sys.argv = ["reconcile", *arguments]
    main()


def _count_down(names, left):
    def counted(real):
        def call(*arguments, **options):
            nonlocal left
            left -= 1
            if left < 0:
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*arguments, **options)

        return call

    for name in names:
        setattr(os, name, counted(getattr(os, name)))
