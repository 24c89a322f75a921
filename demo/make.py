#!/usr/bin/env python3
"""Writes demo.capture, which is built into rdmascope."""

from pathlib import Path

import capture_format
import invented_host

samples = [
    {"at": {"time": f"2026-03-02T03:{seconds // 60:02}:00Z", "uptime_ns": None}, "host": invented_host.sample(seconds)}
    for seconds in (0, 600)
]
capture_format.write(Path(__file__).with_name("demo.capture"), {"host": "gpu017", "boot_id": None, "samples": samples})
