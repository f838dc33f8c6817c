"""The sandbox on macOS."""

from reconciler.delegate.sandbox.limits import Limits

NAME = "Seatbelt"
PROGRAM = "/usr/bin/sandbox-exec"
HINT = "macOS does not let one sandbox start inside another"

# No rule allows the network, socket files or the keychain's service, so all of them are denied.
_BASE_PROFILE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read ipc-posix-sem ipc-posix-shm user-preference-read)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper"))
(allow file-read*)
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))"""


def arguments(limits: Limits, empty_file: str) -> list[str]:
    """The last rule that matches decides. Paths are passed as parameters, so none needs quoting in the profile."""
    rules = [("allow file-write*", path) for path in limits.writable]
    rules += [("deny file-write*", path) for path in limits.read_only]
    rules += [("deny file-read-data file-write*", path) for path in limits.hidden]
    lines = [f'({rule} (subpath (param "PATH{number}")))' for number, (rule, _) in enumerate(rules)]
    parameters = [f"-DPATH{number}={path}" for number, (_, path) in enumerate(rules)]
    return ["-p", "\n".join([_BASE_PROFILE, *lines]), *parameters, "--"]
