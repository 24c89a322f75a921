"""Starts Prometheus or VictoriaMetrics on loopback, and stands in for sacct."""

import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SERVERS = ["prometheus", "victoria-metrics"]
SACCT_FIELDS = ["JobID", "JobIDRaw", "JobName", "User", "State", "ExitCode", "Start", "End", "NodeList", "StdOut"]


@contextmanager
def server(kind: str, storage: Path) -> Iterator[str]:
    """Gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    if kind == "prometheus":
        flags = ["--config.file=/dev/null", f"--storage.tsdb.path={storage}", "--storage.tsdb.retention.time=100y"]
        flags += [f"--web.listen-address={address}", "--web.enable-remote-write-receiver"]
    else:
        flags = [f"-storageDataPath={storage}", "-retentionPeriod=100y", f"-httpListenAddr={address}"]
    process = subprocess.Popen([kind, *flags], stderr=subprocess.DEVNULL)
    try:
        while not answers(f"http://{address}/api/v1/query?query=up"):
            assert process.poll() is None, f"{kind} has ended"
            time.sleep(0.2)
        yield f"http://{address}"
    finally:
        process.terminate()
        process.wait()


def answers(url: str) -> bool:
    try:
        urllib.request.urlopen(url).close()
    except OSError:
        return False
    return True


def flush(kind: str, url: str) -> None:
    if kind == "victoria-metrics":
        urllib.request.urlopen(f"{url}/internal/force_flush").close()
        time.sleep(3)


def sacct(folder: Path, rows: list[list[object]]) -> str:
    """Writes a program that prints these jobs, or the one that is asked for. Returns a PATH that has only it."""
    folder.mkdir(exist_ok=True)
    lines = ["".join(f"{value}\x1f" for value in row) + "\n" for row in [list[object](SACCT_FIELDS), *rows]]
    (folder / "table").write_text("".join(lines))
    (folder / "sacct").write_text(f"""#!/bin/sh
case $1 in
  --helpformat) echo {" ".join(SACCT_FIELDS)} ;;
  --jobs=*) /bin/grep -aE "^(JobID|${{1#--jobs=}})\x1f" {folder}/table ;;
  *) /bin/cat {folder}/table ;;
esac
""")
    (folder / "sacct").chmod(0o755)
    return str(folder)
