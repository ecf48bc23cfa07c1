"""kubectl's lists of objects to episodes."""

from collections.abc import Iterable
from pathlib import Path

from measure import check_equal, ours, peer, print_header, print_row


def compare(paths: Iterable[Path]) -> None:
    """DuckDB reads only JSON."""
    print_header("List", "MB", "mountwatch, s", "`why`, s", "DuckDB, s", "mountwatch, MiB")
    for path in paths:
        own = ours("sql", "--input", path, "SELECT DISTINCT volume FROM volumes")
        failing = "SELECT min(namespace || '/' || pod) AS pod FROM episodes WHERE state = 'failing'"
        why = ours("why", str(ours("sql", "--input", path, failing, runs=1).rows[0]["pod"]), "--input", path)
        peers_seconds: float | str = ""
        if path.suffix == ".json":
            other = peer("duckdb", "objects", path=path)
            check_equal(path.name, own, other)
            peers_seconds = other.seconds
        print_row([path.name, path.stat().st_size / 1e6, own.seconds, why.seconds, peers_seconds, own.mib])
