"""The `reconcile` command. Callers that run on every prompt or tool call are answered before click loads."""

import os
import sys


def main() -> None:
    arguments = sys.argv[1:]
    if sys.platform == "win32":  # A pipe would get the old code page and CRLF. A console shows any text either way.
        for stream in filter(None, (sys.stdin, sys.stdout, sys.stderr)):
            stream.reconfigure(encoding="utf-8", errors=stream.errors, newline=None if stream is sys.stdin else "\n")
    if arguments == ["delegate", "hook", "pre-tool-use"]:
        from reconciler.delegate.pre_tool_use import answer

        sys.exit(answer())
    if "status" in arguments:
        from reconciler.drift.stamp import answer_if_fresh

        if (stamped_code := answer_if_fresh(arguments)) is not None:
            os._exit(stamped_code)  # Nothing is buffered, and a prompt need not wait for Python to tidy up.

    import gc

    gc.disable()  # Imports leave no garbage to look for. The root command turns it on again where there will be some.
    from reconciler.cli.main import run

    code = run(arguments)
    gc.freeze()  # Otherwise a last collection would walk all that is about to be thrown away.
    sys.exit(code)


if __name__ == "__main__":
    main()
