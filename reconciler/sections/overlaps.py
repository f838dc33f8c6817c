"""Finding two parts of a profile that claim the same file."""

from reconciler.engine.model.claims import Claim
from reconciler.engine.model.location import Kind
from reconciler.sections.context import Context
from reconciler.system.errors import Notice

_WHOLE_OR_BLOCK = (Kind.BLOCK, Kind.FILE, Kind.NODE)


def without_overlaps(context: Context, claims: list[Claim]) -> list[Claim]:
    """A file has one owner. A `files` entry may override a file in a copied folder; any other overlap is an error."""
    owners: dict[str, Claim] = {}
    losers: set[tuple[str, tuple[str, ...]]] = set()
    on_disk = [claim for claim in claims if claim.location.kind in _WHOLE_OR_BLOCK or claim.address[0] == "files"]
    for claim in on_disk:
        file = claim.location.file
        other = owners.setdefault(file, claim)
        if other is claim or other.address[:2] == claim.address[:2]:
            continue
        winner, loser = sorted((claim, other), key=_depth_in_folder)
        if winner.address[0] == "files" and _depth_in_folder(winner) < _depth_in_folder(loser):
            owners[file] = winner
            losers.add((file, loser.address))
        else:
            _report_overlap(context, claim, other)
    folders = {file.rpartition("/")[0]: claim for file, claim in owners.items()}
    for folder, claim in folders.items():
        while folder and folder not in owners:
            folder = folder.rpartition("/")[0]
        if folder:
            _report_overlap(context, claim, owners[folder])
    return [claim for claim in claims if (claim.location.file, claim.address) not in losers] if losers else claims


def _depth_in_folder(claim: Claim) -> int:
    return len(claim.address) - 2 if claim.location.kind is Kind.FILE else 0


def _report_overlap(context: Context, claim: Claim, other: Claim) -> None:
    message = f"overlaps {'/'.join(other.address[:2])} ({other.origin}) at {other.location.file}"
    context.errors.append(Notice("overlap", message, claim.address[:2], claim.origin))
