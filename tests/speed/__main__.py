"""Measures mountwatch beside ClickHouse, DuckDB and ripgrep, and prints the tables of docs/internals/benchmarks.md."""

import argparse
import tempfile
from pathlib import Path

import fleet
import logs
import objects
import questions

PARTS = ["log", "objects", "retries", "paste", "ingest", "history", "questions"]

parser = argparse.ArgumentParser(prog="tests/bench speed", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} [default: all]")
parser.add_argument("--log", type=Path, action="append", help="a kubelet log to use in place of the generated ones")
parser.add_argument(
    "--objects", type=Path, action="append", default=[], help="a list of objects with a failing pod, for that part"
)
parser.add_argument("--scale", type=float, default=1, help="multiplies the size of every input")
parser.add_argument(
    "--linger", type=float, default=0.25, help="the seconds of a cluster's records in one Kafka message"
)
parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the stores here, for another run of questions")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"no part is named {', '.join(unknown)}")
parts = options.parts or PARTS

with tempfile.TemporaryDirectory() as scratch:
    folder = options.keep or Path(scratch)
    folder.mkdir(parents=True, exist_ok=True)
    longest = fleet.history_folder(folder, fleet.HISTORY_HOURS[-1])
    if "log" in parts:
        kinds = [(500e6, False), (500e6, True), (5000e6, True)]
        logs.compare(options.log or (logs.generated(folder, int(size * options.scale), real) for size, real in kinds))
    if "objects" in parts and options.objects:
        objects.compare(options.objects, folder)
    if "retries" in parts:
        logs.retries(folder, 2 * int(500_000 * options.scale))
    if "paste" in parts:
        logs.paste(folder)
    if "ingest" in parts:
        fleet.ingest(folder / "ingest", int(10e6 * options.scale), options.linger)
    if "history" in parts or ("questions" in parts and not longest.exists()):
        fleet.history(folder, int(100_000 * options.scale))
    if "questions" in parts:
        questions.compare(longest)
