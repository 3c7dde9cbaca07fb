"""Measures how slotlog's time and memory grow: with the history, and with many small imports."""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from compare import print_header, print_row
from engines import COMMON, GOOGLESQL, Slotlog, timed
from pyarrow import parquet

APPENDS, APPENDED_ROWS = 2_000, 1_000
ALL = "slotlog.reservation_changes"
TOO_LARGE = {
    "Sorting": f"""SELECT change_timestamp, reservation_name, user_email FROM {ALL}
        ORDER BY autoscale.current_slots, change_timestamp""",
    "Joining": f"""SELECT COUNT(*), MAX(a.slot_capacity + b.autoscale.current_slots)
        FROM {ALL} a JOIN {ALL} b USING (reservation_name, change_timestamp)""",
}


def cost(slotlog, *args):
    """A process's seconds and peak megabytes."""
    # A child of this process would count the memory that this one has.
    with tempfile.NamedTemporaryFile("r") as report:
        command = ["/usr/bin/time", "-f", "%M", "-o", report.name, *slotlog.command, *args]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        _, milliseconds = timed(lambda: subprocess.run(command, check=True, **quiet))
        return milliseconds / 1e3, float(report.read()) / 1e3


def generate(slotlog, file, rows, *options):
    size = ["--rows", rows, "--reservations", max(200, rows // 100_000)]
    slotlog.call("generate", *size, "--output", file, *options)


def write_pieces(slotlog, folder):
    """Files of the rows that follow the history, in time order."""
    file = folder / "later.parquet"
    generate(slotlog, file, APPENDS * APPENDED_ROWS, "--days", 73, "--as-of", "2027-03-16")
    rows = parquet.read_table(file).sort_by("change_timestamp")
    pieces = [folder / f"piece-{number}.parquet" for number in range(APPENDS)]
    for number, piece in enumerate(pieces):
        parquet.write_table(rows.slice(number * APPENDED_ROWS, APPENDED_ROWS), piece)
    return pieces


def query_times(slotlog):
    return [statistics.median(slotlog.measure(query, "sales-ml", 9)[1]) for query in COMMON]


def append_time(slotlog, pieces):
    return statistics.mean(timed(lambda p=piece: slotlog.call("import", p))[1] for piece in pieces)


def megabytes(folder):
    return sum(file.stat().st_size for file in folder.rglob("*.*")) / 1e6


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--rows", type=int, default=10_000_000)
    args = parser.parse_args()

    sizes = [args.rows // 10, args.rows, args.rows * 10]
    small, middle, large = stores = [Slotlog(args.program, folder / str(rows)) for rows in sizes]
    imports = []
    for store, rows in zip(stores, sizes, strict=True):
        generate(store, folder / "a.parquet", rows, "--as-of", "2027-01-01")
        os.sync()
        imports.append(cost(store, "import", folder / "a.parquet"))

    print_header("Ten times the rows", "Before", "After", "Ratio", "Peak MB after")
    (before, _), (after, peak) = imports[1:]
    print_row("Import (s)", before, after, after / before, peak)
    for query, before, after in zip(COMMON, query_times(middle), query_times(large), strict=True):
        options = ["--format", "arrow", "--param", "name::sales-ml", GOOGLESQL[query]]
        print_row(f"`{query}` (ms)", before, after, after / before, cost(large, "sql", *options)[1])

    pieces = write_pieces(small, folder)
    print_header("What", "Time", "Peak MB")
    for store, rows in [(small, sizes[0]), (large, sizes[2])]:
        print_row(f"Appending to {rows:,} rows (ms)", append_time(store, pieces[:50]), "")
    print_row(f"`compact` of {sizes[2]:,} rows (s)", *cost(large, "compact"))
    shutil.rmtree(folder / str(sizes[2]))
    for what, sql in TOO_LARGE.items():
        limited = cost(middle, "sql", "--format", "arrow", "--memory-limit", "256M", sql)
        print_row(f"{what} {args.rows:,} rows under `--memory-limit 256M` (s)", *limited)

    size_before = megabytes(folder / str(args.rows))
    append_time(middle, pieces)
    size_after, appended = megabytes(folder / str(args.rows)), query_times(middle)
    middle.call("compact")
    print_header(f"After {APPENDS:,} appends (ms)", "As it is", "After `compact`", "Ratio")
    for query, before, after in zip(COMMON, appended, query_times(middle), strict=True):
        print_row(f"`{query}`", before, after, before / after)
    print(f"\nThe appends grew the store from {size_before:,.0f} MB to {size_after:,.0f} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
