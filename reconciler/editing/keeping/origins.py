"""Where in the profile an edited file comes from, and what that place can take."""

from collections.abc import Iterable, Iterator

from reconciler.editing.edits import Edit
from reconciler.editing.files import is_downloaded
from reconciler.engine.model import contents
from reconciler.sections.context import Context, Copied


def copies_behind(context: Context, edit: Edit) -> list[Copied]:
    """What a file or block is copied from: one source, or several fragments."""
    target = edit.location.file
    for _ in edit.address[2:]:
        target = target.rpartition("/")[0]
    copies = context.copies.get(target, [])
    return [
        copy._replace(source="/".join((copy.source, *edit.address[2:]))) if copy.source else copy
        for copy in copies
        if copy.address == edit.address[:2]
    ]


def is_writable(copy: Copied) -> bool:
    return not is_downloaded(copy.source or copy.item.layer.file)


def as_keepable(context: Context, edits: Iterable[Edit]) -> Iterator[Edit]:
    """A run bit that was set here is no part of an edit where the profile has no file to hold it."""
    for edit in edits:
        copies = copies_behind(context, edit)
        if len(copies) == 1 and copies[0].source and not copies[0].is_fragment and is_writable(copies[0]):
            yield edit
        elif not edit.is_only_the_run_bit:
            if contents.is_program(edit.here) and not contents.is_program(edit.declared):
                edit = edit._replace(here=contents.without_run_bit(edit.here))
            yield edit
