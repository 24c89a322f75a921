#!/usr/bin/env python3
"""Scores why on folders of labelled logs: log_accuracy.py [-v] FOLDER...

Each folder has an expected.tsv with the column `file`, and any of `first_error`, `class`, `culprit`, `cause_words`
and `inferable`. A `-` is not scored. -v lists the misses.
"""

import csv
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from timing import BINARY

Answer = dict[str, Any]


def has_first_error(answer: Answer, row: dict[str, str]) -> bool:
    first = answer["first_failure"] or {}
    return " ".join(row["first_error"].split()) in first.get("text", "")


def has_class(answer: Answer, row: dict[str, str]) -> bool:
    return (answer["first_failure"] or {}).get("class") in row["class"].split("|")


def has_cause(answer: Answer, row: dict[str, str]) -> bool:
    """Among the first three, each with its check. No quoted line counts."""
    texts = [f"{cause['summary']} {cause['check']}" for cause in answer["causes"][:3]]
    return any(re.search(row["cause_words"], text, re.IGNORECASE) for text in texts)


def has_culprit(answer: Answer, row: dict[str, str]) -> bool:
    """The suspects' subjects, or without any the ends of the first failure."""
    named = [subject for suspect in answer["suspects"] for subject in suspect["subjects"]]
    names = set()
    for end in named or [answer["first_failure"] or {}]:
        names |= {end.get("host"), end.get("peer"), f"rank {end.get('rank')}"}
    # The account of the fault may give the culprit's address, by which alone the log knows it.
    return row["culprit"] in names or any(f"{row['culprit']} ({name})" in row.get("fault", "") for name in names)


MEASURES = {"first_error": has_first_error, "class": has_class, "cause_words": has_cause, "culprit": has_culprit}


def is_scored(column: str, row: dict[str, str]) -> bool:
    if column == "cause_words" and row.get("inferable") == "no":
        return False
    if column == "culprit" and row.get("culprit_shown_by", "log") != "log":
        return False
    return row.get(column, "-") != "-"


def score(folder: Path, lists_misses: bool) -> None:
    right: Counter[str] = Counter()
    scored: Counter[str] = Counter()
    all_clears = 0
    with (folder / "expected.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    for row in rows:
        done = subprocess.run([BINARY, "why", "--json", folder / row["file"]], capture_output=True, check=False)
        answer = json.loads(done.stdout)
        misses = []
        for column, is_right in MEASURES.items():
            if is_scored(column, row):
                scored[column] += 1
                right[column] += is_right(answer, row)
                misses += [] if is_right(answer, row) else [f"{column} {row[column]!r}"]
        if done.returncode == 0 and "not-rdma" not in row.get("class", "not-rdma"):
            all_clears += 1
            misses.append("a false all-clear")
        if misses and lists_misses:
            first = answer["first_failure"] or {}
            print(f"{row['file']}: {'; '.join(misses)}\n    got {first.get('class')}: {first.get('text', '')[-160:]}")
    shares = ", ".join(f"{column} {right[column]} of {count}" for column, count in scored.items())
    print(f"{folder.name}: {shares}; {all_clears} false all-clears")


for argument in sys.argv[1:]:
    if argument != "-v":
        score(Path(argument), "-v" in sys.argv)
