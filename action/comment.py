"""Put a plan on its pull request, in place of the last plan for the same profile and machine."""

import hashlib
import itertools
import json
import os
import sys
import textwrap
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

PAGE = 100
# GitHub refuses a comment of over 65,536 characters. The plan of one profile is always shorter than LONGEST.
LONGEST = 64_000
LONGEST_SUBJECT = 1_000


def call(method: str, path: str, body: str | None = None) -> Any:
    url = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/issues/{path}"
    data = None if body is None else json.dumps({"body": body}).encode()
    request = Request(url, data, {"Content-Type": "application/json"}, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['TOKEN']}")
    with urlopen(request, timeout=60) as response:
        return json.load(response)


def earlier_comment(comments: str, marker: str) -> int | None:
    for page in itertools.count(1):
        found = call("GET", f"{comments}?per_page={PAGE}&page={page}")
        for comment in found:
            if comment["body"].startswith(marker):
                return int(comment["id"])
        if len(found) < PAGE:
            break
    return None


def that_fits(plans: str) -> str:
    """The plans of as many whole profiles as a comment can hold."""
    if len(plans) <= LONGEST:
        return plans
    return plans[:LONGEST].rpartition("\n<!-- profile -->\n")[0] + "\nThe other profiles are in the job summary.\n"


def main() -> None:
    subject = " ".join(os.environ["SUBJECT"].split())
    marker = f"<!-- pi-reconciler {hashlib.sha256(subject.encode()).hexdigest()[:16]} -->"
    plans = that_fits(Path(os.environ["PLAN_FILE"]).read_text(encoding="utf-8"))
    footer = textwrap.shorten(subject, LONGEST_SUBJECT, placeholder=" ...")
    body = f"{marker}\n\n{plans}\n    {footer}\n"
    comments = f"{os.environ['PULL_REQUEST']}/comments"
    try:
        if earlier := earlier_comment(comments, marker):
            call("PATCH", f"comments/{earlier}", body)
        else:
            call("POST", comments, body)
    except OSError as error:
        if not (isinstance(error, HTTPError) and error.code == 403):
            sys.exit(f"::error title=pi-reconciler::cannot comment on the pull request: {error}")
        print(
            "::warning title=pi-reconciler::The plan is only in the job summary. A comment needs "
            "`pull-requests: write`, which a pull request from a fork does not get."
        )


if __name__ == "__main__":
    main()
