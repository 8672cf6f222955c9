"""A sensor that proposes one task for each FIXME in the git checkout that it runs in."""

import json
import subprocess
import sys

MARK = "FIXME:"
NO_MATCH = 1

found = subprocess.run(
    ["git", "grep", "-Inz", MARK], check=False, capture_output=True, encoding="utf-8", errors="replace"
)
if found.returncode > NO_MATCH:
    sys.exit(found.stderr)

for match in filter(None, found.stdout.split("\n")):
    path, line, text = match.split("\0", 2)
    note = " ".join(text.partition(MARK)[2].split())
    candidate = {
        "title": f"{path}: {note}"[:200].strip(),
        "description": f"Line {line} of {path} says: {note[:1000]}",
        "rationale": "Somebody marked it as broken.",
        # With no line number in it, the finding stays the same when the code above it moves.
        "provenance": {"source": "fixme", "finding_ids": [f"{path}: {note[:1000]}"], "generator": "fixme.py"},
        "effort": "S",
        "priority": 40,
    }
    print(json.dumps(candidate))
