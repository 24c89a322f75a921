#!/usr/bin/env python3
"""The size of a report, and how long Chromium takes to show it beside an empty page: report.py TOPOLOGY."""

import os
import sys
import tempfile
from pathlib import Path

from timing import BINARY, measure

FLAGS = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync", "--window-size=1250,1000"]
FLAGS += ["--no-sandbox"] if os.geteuid() == 0 else []

with tempfile.TemporaryDirectory() as folder:
    page, empty = Path(folder, "report.html"), Path(folder, "empty.html")
    empty.write_text("<!DOCTYPE html>")
    print("report:", measure([BINARY, "report", "--from", sys.argv[1], "-o", str(page)]))
    print(f"the page has {page.stat().st_size / 1e6:.1f} MB")
    for shown in (empty, page):
        browser = ["chromium", *FLAGS, f"--user-data-dir={folder}/profile", f"--screenshot={folder}/shot.png"]
        print(f"from Chromium's start to a screenshot of {shown.name}:", measure([*browser, shown.as_uri()], 5))
