#!/usr/bin/env python3
"""Prints the strings of a lab kernel module, or those that one of its tables points at: MODULE [SYMBOL]."""

import lzma
import os
import subprocess
import sys
import tempfile
from pathlib import Path

cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "rdma-lab"
kernel = cache / os.environ.get("VM_KERNEL", "linux-image-6.12-amd64")
packed = next((kernel / "lib/modules").rglob(f"{sys.argv[1]}.ko*"))

with tempfile.NamedTemporaryFile() as module:
    image = lzma.decompress(packed.read_bytes()) if packed.suffix == ".xz" else packed.read_bytes()
    module.write(image)
    module.flush()

    def tool(*command: str) -> list[str]:
        return subprocess.run([*command, module.name], check=True, capture_output=True, text=True).stdout.splitlines()

    if not sys.argv[2]:
        print("\n".join(tool("strings")))
        sys.exit()
    table = next(line for line in tool("objdump", "-t") if line.endswith(f" {sys.argv[2]}")).split()
    start, section, size = int(table[0], 16), table[-3], table[-2]
    offsets = {
        row[1]: int(row[5], 16) for row in map(str.split, tool("objdump", "-h")) if len(row) == 7 and row[0].isdigit()
    }
    for row in map(str.split, tool("objdump", "-r", "-j", section)):
        if len(row) == 3 and row[1].startswith("R_") and start <= int(row[0], 16) < start + int(size, 16):
            target, _, addend = row[2].partition("+")
            at = offsets[target] + int(addend or "0", 16)
            print(image[at : image.index(b"\0", at)].decode())
