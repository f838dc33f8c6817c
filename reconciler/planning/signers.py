"""`--signers`: taking only a commit, or a tag, that one of the listed SSH keys signed. git does the checking."""

import os
import re
import shutil

from reconciler import git
from reconciler.disk import REAL
from reconciler.planning.selection import Selection
from reconciler.sections.context import Network
from reconciler.system import folders
from reconciler.system.errors import failure

# A principal, perhaps some options, and a public key, as ssh-keygen(1) describes under ALLOWED SIGNERS.
_ENTRY = re.compile(rb"^[ \t]*[^#\s].*[ \t](ssh|ecdsa|sk)-\S+[ \t]+AAAA", re.MULTILINE)
_LARGEST = 1 << 20
_FORM = "each line is a name and a public key, as in `release@example.com ssh-ed25519 AAAA...`"


def require_signed(selection: Selection, last: Selection | None, network: Network) -> None:
    """Raise unless a listed key signed the commit or its tag.

    The commit that was last applied under these signers may still be healed, even if its key has since been removed or
    its tag moved.
    """
    if not (selection.signers and selection.repo and selection.commit):
        return
    require_readable(selection.signers)
    is_applied = last is not None and (last.commit, last.signers) == (selection.commit, selection.signers)
    if is_applied and network is not Network.REFRESH:
        return
    if not shutil.which("ssh-keygen"):
        raise failure("signers", "git needs ssh-keygen to check a signature", hint="install OpenSSH's client")
    remote = git.Remote(selection.repo)
    if _is_signed(remote, "verify-commit", selection.commit, selection.signers):
        return
    # The tag is named by its id, since another run may fetch a newer one between the two questions.
    tag = git.ask(remote.mirror, "rev-parse", "--verify", "--quiet", f"{remote.mirrored_ref(selection.ref)}^{{tag}}")
    is_tagged = tag and git.commit_of(remote.mirror, tag) == selection.commit
    if tag and is_tagged and _is_signed(remote, "verify-tag", tag, selection.signers):
        return
    message = f"commit {selection.commit:.12} is not signed by a key in {folders.contract_home(selection.signers)}"
    raise failure("unsigned", message, hint="nothing of it is applied; sign it or its tag, or add the signer's key")


def require_readable(path: str) -> None:
    name = folders.contract_home(path)
    try:
        content = REAL.read(path, _LARGEST)
    except OSError as error:
        raise failure("signers", f"cannot read the signers file {name}: {error.strerror}") from None
    if content is None:
        raise failure("signers", f"the signers file {name} is missing", hint="nothing is applied without it")
    if not _ENTRY.search(content):
        raise failure("signers", f"the signers file {name} lists no signer", hint=_FORM)


def _is_signed(remote: git.Remote, command: str, name: str, signers: str) -> bool:
    settings = (
        f"gpg.ssh.allowedSignersFile={signers}",
        "gpg.minTrustLevel=fully",
        # Otherwise git would accept any key in the user's own GnuPG keyring.
        f"gpg.openpgp.program={os.devnull}",
        f"gpg.x509.program={os.devnull}",
    )
    options = [word for setting in settings for word in ("-c", setting)]
    return git.run(remote.mirror, *options, command, name).returncode == 0
