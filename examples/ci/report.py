"""Says what a change to a fleet's files would do, and posts that on its pull request.

    python3 report.py FOLDER [--from 7d] [--prune] [--pull-request NUMBER]

It checks, tests, dry-runs and backtests the files, and exits with 1 if any of that fails.
It needs `watchbill` on the path, WATCHBILL_URL, and an admin's WATCHBILL_TOKEN.
To post, it also needs GITHUB_TOKEN, GITHUB_REPOSITORY and GITHUB_API_URL.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import urllib.request
from dataclasses import dataclass
from typing import Any

# Marks this script's comment, so that a later run rewrites it and adds no second one.
MARKER = "<!-- watchbill report -->"
# GitHub refuses a comment of more than 65,536 characters, and a report has four sections.
MAX_SECTION_CHARS = 15_000
COMMENTS_PER_PAGE = 100


@dataclass
class Step:
    title: str
    output: str
    passed: bool
    language: str

    def as_markdown(self) -> str:
        output = self.output.rstrip()
        if len(output) > MAX_SECTION_CHARS:
            output = output[:MAX_SECTION_CHARS] + "\n[The rest is in the job's log.]"
        # The output quotes the pull request's files, which must not be able to close the fence.
        output = re.sub("`{3,}", lambda run: " ".join(run[0]), output)
        return f"### {self.title}{'' if self.passed else ' (failed)'}\n\n```{self.language}\n{output}\n```"


def run(title: str, *arguments: str, language: str = "text") -> Step:
    done = subprocess.run(
        ["watchbill", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    print(f"== {title}\n{done.stdout}", end="", flush=True)
    return Step(title, done.stdout, done.returncode == 0, language)


def review(folder: str, since: str, prune: bool) -> list[Step]:
    check = run("Check", "policy", "check", folder)
    if not check.passed:
        return [check]
    dry_run = ["apply", "-f", folder, "--dry-run", *(["--prune"] if prune else [])]
    # Matches quote the arguments of real calls, which do not belong on a pull request.
    backtest = ["policy", "backtest", folder, "--from", since, "--matches", "0"]
    return [
        check,
        run("Tests", "policy", "test", folder),
        run("Changes to the server", *dry_run, language="diff"),
        run(f"Backtest from {since}", *backtest),
    ]


def github(method: str, path: str, body: dict[str, str] | None = None) -> Any:
    request = urllib.request.Request(
        f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}",
        data=json.dumps(body).encode() if body else None,
        headers={
            "Authorization": f"Bearer {os.environ['GITHUB_TOKEN']}",
            "Accept": "application/vnd.github+json",
            "Content-Type": "application/json",
        },
        method=method,
    )
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)


def post(pull_request: int, report: str) -> None:
    path = f"issues/{pull_request}/comments"
    for page in itertools.count(1):
        comments = github("GET", f"{path}?per_page={COMMENTS_PER_PAGE}&page={page}")
        for comment in comments:
            if comment["body"].startswith(MARKER) and comment["user"]["type"] == "Bot":
                github("PATCH", f"issues/comments/{comment['id']}", {"body": report})
                return
        if len(comments) < COMMENTS_PER_PAGE:
            break
    github("POST", path, {"body": report})


def main() -> int:
    parser = argparse.ArgumentParser(description="Says what a change to a fleet's files would do.")
    parser.add_argument("folder", help="the folder of policies and fleet files")
    parser.add_argument("--from", dest="since", default="7d", help="where the backtest starts (default: 7d)")
    parser.add_argument("--prune", action="store_true", help="for a fleet that is applied with --prune")
    parser.add_argument("--pull-request", type=int, metavar="NUMBER", help="post the report there")
    arguments = parser.parse_args()
    if arguments.pull_request:
        for name in ("GITHUB_TOKEN", "GITHUB_REPOSITORY", "GITHUB_API_URL"):
            if not os.environ.get(name):
                parser.error(f"set {name} to post the report")

    try:
        steps = review(arguments.folder, arguments.since, arguments.prune)
    except FileNotFoundError:
        sys.exit("error: watchbill is not on the path")
    passed = all(step.passed for step in steps)
    if arguments.pull_request:
        heading = "## What this change would do" if passed else "## This change has faults"
        try:
            post(arguments.pull_request, "\n\n".join([MARKER, heading, *map(Step.as_markdown, steps)]))
        except OSError as error:
            sys.exit(f"error: cannot post the report: {error}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
