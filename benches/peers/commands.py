"""Times every command and every query in sql/, as a whole process, on a small history and a large one."""

import argparse
import tempfile
from pathlib import Path

from compare import print_header, print_row, shuffled
from engines import Slotlog
from scale import cost

END = "2027-01-01"
SQL = Path(__file__).parent.parent.parent / "sql"
YEAR = ["--from", "2026-01-01", "--to", END]
PARAMETERS = ["--param", "reservation::sales-ml"]
TABLES = ["reservation_periods", "reservation_edits", "failovers", "history_gaps"]


def commands(exported):
    """Each title, with its arguments."""
    yield "`status`", ["status"]
    yield "`check`", ["check"]
    yield "`metrics`", ["metrics"]
    yield "`bill` of a year", ["bill", *YEAR]
    yield "`bill --by consumer`", ["bill", *YEAR, "--by", "consumer"]
    yield "`report`", ["report", "--output", "-"]
    for file in sorted(SQL.glob("*.sql")):
        yield f"`{file.name}`", ["sql", "--format", "arrow", "-f", file, *PARAMETERS]
    yield "RESERVATIONS", ["sql", "SELECT * FROM `region-*`.INFORMATION_SCHEMA.RESERVATIONS"]
    for table in TABLES:
        yield f"Counting `{table}`", ["sql", f"SELECT COUNT(*) FROM slotlog.{table}"]
    some = f"SELECT * FROM slotlog.reservation_changes LIMIT {exported}"
    for form in ["table", "csv", "jsonl", "parquet", "arrow"]:
        yield f"Writing a hundredth as `{form}`", ["sql", "--format", form, some]


def measure(program, folder, rows, seed, only):
    """Each title, with its seconds and megabytes."""
    slotlog = Slotlog(program, folder / "store")
    slotlog.command += ["--as-of", END]
    shape = ["--seed", str(seed), "--days", "1095", "--reservations", str(20 + rows // 40_000)]
    yield "`generate`", cost(slotlog, "generate", "--rows", str(rows), *shape)
    for title, args in commands(rows // 100):
        if only in title:
            yield title, cost(slotlog, "--project", "admin-project", *args)
    yield "`compact`", cost(slotlog, "compact")

    for form in ["parquet", "jsonl"]:
        ordered = folder / f"ordered.{form}"
        slotlog.call("generate", "--rows", rows // 100, "--output", ordered, *shape)
        fresh, file = Slotlog(program, folder / form), shuffled(ordered)
        yield f"Importing a hundredth, shuffled, from `{form}`", cost(fresh, "import", file)
    yield "The same again", cost(fresh, "import", file)


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 100_000_000])
    parser.add_argument("--seed", type=int, default=41)
    parser.add_argument("--only", default="", help="a part of the titles to run")
    args = parser.parse_args()

    runs = []
    for rows in args.rows:
        (folder / str(rows)).mkdir()
        runs.append(measure(args.program, folder / str(rows), rows, args.seed, args.only))
    print_header("What", *(f"{rows:,} rows (ms)" for rows in args.rows), "Peak MB")
    for results in zip(*runs, strict=True):
        title, (_, peak) = results[-1]
        print_row(title, *(f"{seconds * 1e3:,.0f}" for _, (seconds, _) in results), f"{peak:,.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
