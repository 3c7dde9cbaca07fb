"""Compares slotlog with the reference implementation on random queries over the views.

    python fuzz.py path/to/slotlog [queries] [first seed]

Each query has a seed of its own. Keep one case of each kind of mismatch in tests/slt/reference.
"""

import collections
import subprocess
import sys
import tempfile

import pyarrow.ipc
from queries import Generator
from reference import SLT, Reference, Refused, is_ordered, show, with_tables

VIEWS = {"changes": "RESERVATION_CHANGES", "failovers": "FAILOVER_HISTORY"}


def ours(program, store, sql):
    sql = with_tables(
        sql, lambda name: f"SELECT * FROM `region-*`.INFORMATION_SCHEMA.{VIEWS[name]}"
    )
    command = [program, "sql", "--store", store, "--retention", "off", "--format", "arrow", sql]
    ran = subprocess.run(command, capture_output=True, timeout=120, check=False)
    if ran.returncode != 0:
        raise Refused(ran.stderr.decode())
    table = pyarrow.ipc.open_stream(ran.stdout).read_all()
    rows = zip(*(column.to_pylist() for column in table.columns))
    return [" | ".join(map(show, row)) for row in rows]


def compare(reference, program, store, sql):
    """What came of a query, and the details if it is a mismatch."""
    try:
        expected = reference.rows(sql)
    except Refused as refusal:
        if not refusal.at_run_time:
            return "not valid GoogleSQL", None
        expected = None
    try:
        found = ours(program, store, sql)
    except Refused as refusal:
        if "is not supported in" in str(refusal) and "ON clause" in str(refusal):
            return "refused as documented", None
        is_bug = "panicked" in str(refusal) or "Internal" in str(refusal)
        return (
            ("both fail", None) if expected is None and not is_bug else ("MISMATCH", str(refusal))
        )
    if expected is None:
        # An engine need not compute a value that the answer does not depend on.
        return "only the reference fails", None
    if not is_ordered(sql):
        expected, found = sorted(expected), sorted(found)
    if expected == found:
        return "same rows" if found else "same, with no rows", None
    differences = [f"expected {a}\nfound    {b}" for a, b in zip(expected, found) if a != b]
    return "MISMATCH", "\n".join([f"{len(expected)} rows, found {len(found)}", *differences[:1]])


def main():
    program = sys.argv[1]
    count, first = (list(map(int, sys.argv[2:])) + [5000, 0][len(sys.argv) - 2 :])[:2]
    reference, tally = Reference(), collections.Counter()
    with tempfile.TemporaryDirectory() as store:
        command = [program, "import", "--store", store, "--region", "us", SLT / "data"]
        subprocess.run(command, check=True, capture_output=True)
        for seed in range(first, first + count):
            sql = Generator(seed).query()
            outcome, details = compare(reference, program, store, sql)
            tally[outcome] += 1
            if details:
                print(f"-- seed {seed}\n{sql}\n{details}\n", flush=True)
    print(dict(tally))
    sys.exit(tally["MISMATCH"] > 0)


if __name__ == "__main__":
    main()
