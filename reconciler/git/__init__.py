"""The one door to git. Of the user's settings, only those that reach a remote have any effect behind it.

`clone.py` is the exception, since it commits for the user.
"""

from reconciler.git.command import (
    ask,
    changed_lines,
    commit_of,
    environment,
    export,
    export_untrusted,
    is_commit,
    is_tracked,
    joined_texts,
    merge_texts,
    remove_stale_locks,
    require,
    run,
    short,
    top_of,
    unmerged_files,
)
from reconciler.git.remote import Remote, conflict_line, require_content, unfetched_in
