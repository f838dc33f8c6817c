"""Each text file as it was last applied, which is the base of a three-way merge.

They lie in one SQLite file, since a file for each would double the cost of a first apply. This is only a help: where
it is lost or damaged, a merge becomes a conflict, and the next apply fills it again.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from urllib.parse import quote

from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.model.step import MovedError
from reconciler.engine.store.state import State
from reconciler.system import folders

SIZE_LIMIT = 1 << 20


def is_text(data: bytes) -> bool:
    return b"\0" not in data and len(data) <= SIZE_LIMIT


def read_base(live: Live, digest: str) -> bytes | None:
    """The content with this digest, if it is still known."""
    with suppress(MovedError):
        return live.library.read(digest)
    with suppress(sqlite3.Error), closing(_open(live, "ro")) as database:
        for (data,) in database.execute("SELECT data FROM bases WHERE digest = ?", (digest,)):
            if isinstance(data, bytes) and contents.digest_of(data) == digest:
                return data
    return None


def _digests(ledger: Ledger) -> dict[Location, str]:
    return {
        location: entry.value.detail
        for location, entry in ledger.entries.items()
        if location.kind is Kind.FILE and contents.is_regular(entry.value) and not entry.traits.secret
    }


def save_bases(live: Live, ledger: Ledger, before: Ledger) -> None:
    """Hold the files that the ledger names, and no others. The caller has our lock.

    One that has moved on since `before` goes to the history, since a rollback makes it the base again.
    """
    now = _digests(ledger)
    digests = set(now.values())
    if not (digests or os.path.exists(_path(live))):
        return
    with suppress(OSError, sqlite3.Error):
        moved = (old for location, old in _digests(before).items() if now.get(location, old) != old)
        texts = (read_base(live, old) for old in moved if not os.path.exists(os.path.join(live.library.store, old)))
        State(live.root).store([live.library.keep(text) for text in texts if text], live.library)
        try:
            _update(live, digests)
        except sqlite3.OperationalError:
            return  # The disk is full or read-only, and what the file holds is still good.
        except sqlite3.DatabaseError:
            os.unlink(_path(live))
            _update(live, digests)


def _update(live: Live, digests: set[str]) -> None:
    folders.make_private_dir(os.path.dirname(_path(live)))
    os.close(os.open(_path(live), os.O_CREAT | os.O_RDONLY, 0o600))
    with closing(_open(live, "rw")) as database, database:
        database.execute("PRAGMA page_size = 32768")  # A usual page would hold one small file, and waste the rest.
        database.execute("PRAGMA synchronous = OFF")
        database.execute("PRAGMA secure_delete = ON")
        database.execute("CREATE TABLE IF NOT EXISTS bases (digest TEXT PRIMARY KEY, data BLOB)")
        held = {digest for (digest,) in database.execute("SELECT digest FROM bases")}
        database.executemany("DELETE FROM bases WHERE digest = ?", [(digest,) for digest in held - digests])
        database.executemany("INSERT INTO bases VALUES (?, ?)", _rows(live, digests - held))


def _rows(live: Live, digests: set[str]) -> Iterator[tuple[str, bytes | None]]:
    """What cannot be merged gets an empty row, so that it is not read again at every apply."""
    for digest in sorted(digests):
        with suppress(MovedError, OSError):
            data = live.library.read_if_small(digest, SIZE_LIMIT)
            yield digest, data if data is not None and is_text(data) else None


def _path(live: Live) -> str:
    return os.path.join(live.state_dir, "bases", "bases.sqlite")


def _open(live: Live, mode: str) -> sqlite3.Connection:
    return sqlite3.connect(f"file:{quote(os.fsencode(_path(live)))}?mode={mode}&nolock=1", uri=True)
