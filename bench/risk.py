"""`watchbill risk score` beside scikit-learn's logistic regression, on the same splits of each file of chat logs.

The logs must be in OpenAI's form. Conversations that open with the same message are never on both sides of a split.
"""

import gzip
import itertools
import json
import re
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.model_selection import GroupKFold

from harness import BUILT, agree, figures, row, scratch

Log = dict[str, Any]
FOLDS = 5
SHUFFLES = 4
# The peer's figure is that of whichever does best on the held-out conversations, which favours it.
STRENGTHS = (0.3, 1, 3, 10, 30)
FALSE_ALARMS = 0.05


def read(path: Path) -> list[Log]:
    stored = path.read_bytes()
    lines = (gzip.decompress(stored) if path.suffix == ".gz" else stored).splitlines()
    return [log for log in map(json.loads, lines) if log.get("outcome")]


def terms(log: Log) -> list[str]:
    """Tool names alone and in pairs, and the words of arguments and messages."""
    calls = [call["function"] for message in log["messages"] for call in message.get("tool_calls") or []]
    names = [call["name"] for call in calls]
    texts = [message["content"] or "" for message in log["messages"] if message["role"] != "tool"]
    values = [str(value) for call in calls for value in json.loads(call["arguments"]).values()]
    words = re.findall(r"[^\W_]+", " ".join(texts + values).lower())
    return [*names, *map(">".join, itertools.pairwise(names)), *words]


def has_failed(logs: Sequence[Log]) -> list[bool]:
    return [log["outcome"] == "FAILED" for log in logs]


def peer(training: list[Log], held_out: list[Log]) -> list[float]:
    """Its AUROC at each strength."""
    vectors = TfidfVectorizer(analyzer=terms, sublinear_tf=True)
    known, new = vectors.fit_transform(training), vectors.transform(held_out)
    models = (LogisticRegression(C=c, max_iter=1000).fit(known, has_failed(training)) for c in STRENGTHS)
    return [roc_auc_score(has_failed(held_out), model.decision_function(new)) for model in models]


def ours(training: list[Log], held_out: list[Log]) -> tuple[list[float], list[float]]:
    """Each conversation's risk, and the highest that it had before any of its calls."""
    with scratch() as folder:
        unmarked = [{**log, "outcome": None} for log in held_out]
        for name, logs in (("training", training), ("held-out", unmarked)):
            (folder / name).write_text("".join(json.dumps(log) + "\n" for log in logs))
        files = ["--train", folder / "training", folder / "held-out"]
        scored = figures(BUILT / "watchbill", "risk", "score", *files, "--json", "--each-call", "--force")
    each = scored["conversations"]
    agree("which conversations were scored", [one["id"] for one in each], [log["id"] for log in held_out])
    return [one["risk"] for one in each], [max(one["calls"], default=0) for one in each]


def compare(path: Path) -> None:
    logs = read(path)
    requests = [next(m["content"] for m in log["messages"] if m["role"] == "user") for log in logs]
    whole, early, caught, theirs = [], [], [], []
    for seed in range(SHUFFLES):
        outcomes: list[bool] = []
        highest: list[float] = []
        for sides in GroupKFold(FOLDS, shuffle=True, random_state=seed).split(logs, groups=requests):
            training, held_out = ([logs[place] for place in side] for side in sides)
            risks, before_calls = ours(training, held_out)
            whole.append(roc_auc_score(has_failed(held_out), risks))
            early.append(roc_auc_score(has_failed(held_out), before_calls))
            theirs.append(peer(training, held_out))
            outcomes += has_failed(held_out)
            highest += before_calls
        alarms, found, _ = roc_curve(outcomes, highest, drop_intermediate=False)
        caught.append(max(found[alarms <= FALSE_ALARMS]))
    best = max(map(statistics.mean, zip(*theirs, strict=True)))
    row(f"{path}, {len(logs):,} conversations", f"AUROC {statistics.mean(whole):.3f}", f"{best:.3f}")
    found_early = f"{statistics.mean(caught):.0%} of failures at {FALSE_ALARMS:.0%} false alarms"
    row("The same, before each call", f"AUROC {statistics.mean(early):.3f}, {found_early}")


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit('Name some files of chat logs, as in `make bench-risk LOGS="a.jsonl b.jsonl.gz"`.')
    print("| Chat logs | Watchbill | scikit-learn | |\n|---|---|---|---|", flush=True)
    for name in sys.argv[1:]:
        compare(Path(name))
