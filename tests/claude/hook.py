"""A hook: `hook.py NAME WHEN CODE STDOUT STDERR`. It logs each call, and answers if its input has WHEN."""

import json
import os
import sys

name, when, code, stdout, stderr = sys.argv[1:]
event = json.load(sys.stdin)
with open(os.path.join(os.environ["CLAUDE_PROJECT_DIR"], "hooks.log"), "a") as log:
    log.write(json.dumps({"hook": name, **event}) + "\n")
if when in json.dumps(event):
    print(stdout)
    print(stderr, file=sys.stderr)
    sys.exit(int(code))
