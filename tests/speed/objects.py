"""kubectl's lists of objects to episodes."""

import json
from collections.abc import Iterable
from pathlib import Path

from measure import check_equal, ours, peer, print_header, print_row


def compare(paths: Iterable[Path], folder: Path) -> None:
    """DuckDB reads only JSON, and is given one object to a line, which it reads far faster than a list."""
    print_header("List", "MB", "mountwatch, s", "`why`, s", "DuckDB, s", "mountwatch, MiB")
    for path in paths:
        own = ours("sql", "--input", path, "SELECT DISTINCT volume FROM volumes")
        failing = "SELECT min(namespace || '/' || pod) AS pod FROM episodes WHERE state = 'failing'"
        why = ours("why", str(ours("sql", "--input", path, failing, runs=1).rows[0]["pod"]), "--input", path)
        peers_seconds: float | str = ""
        if path.suffix == ".json":
            lines, items = folder / "objects.jsonl", json.loads(path.read_text())["items"]
            lines.write_text("".join(json.dumps(item, separators=(",", ":")) + "\n" for item in items))
            other = peer("duckdb", "objects", path=lines)
            check_equal(path.name, own, other)
            peers_seconds = other.seconds
        print_row([path.name, path.stat().st_size / 1e6, own.seconds, why.seconds, peers_seconds, own.mib])
