"""Times the views that are worked out from the changes, and the job views against DuckDB."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import duckdb
from compare import print_header, print_row, rows
from engines import Slotlog, timed

END = "2027-01-01"
TIMELINE = """SELECT {} FROM `admin-project`.`region-*`.INFORMATION_SCHEMA.RESERVATIONS_TIMELINE
    WHERE period_start >= '2026-12-01' AND period_start < '2026-12-02';"""
HOURLY_USE = """SELECT reservation_id, {hour}, {total} FROM {table}
    WHERE statement_type IS DISTINCT FROM 'SCRIPT' GROUP BY 1, 2;"""


def compare(what, slotlog, own_sql, duck, peer_sql, repeats):
    answer, own = slotlog.time(own_sql, repeats, "--as-of", END)
    runs = [timed(lambda: duck.sql(peer_sql).to_arrow_table()) for _ in range(repeats + 1)]
    if not answer.num_rows or rows(answer) != rows(runs[0][0]):
        sys.exit(f"DuckDB has another answer, or none, for {what}")
    own, peer = statistics.median(own), statistics.median(ms for _, ms in runs[1:])
    print_row(what, own, peer, peer / own)


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--job-seconds", type=int, default=20_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()

    slotlog, duck = Slotlog(args.program, folder / "store"), duckdb.connect(folder / "duck.db")
    duck.execute("SET TimeZone = 'UTC'")
    history = ["generate", "--as-of", END, "--rows", args.rows, "--reservations", 200]
    history += ["--seed", args.seed, "--job-seconds", args.job_seconds]

    def load(view, time, order):
        """Gives both the same rows, and says how many milliseconds each took."""
        file = folder / f"{view}.parquet"
        slotlog.call(*history, "--view", view, "--output", file)
        table = f"""CREATE TABLE {view} AS SELECT * REPLACE ({time}::TIMESTAMP AS {time})
            FROM '{file}' ORDER BY {order}, {time}; CHECKPOINT"""
        return timed(lambda: slotlog.call("import", file))[1], timed(lambda: duck.execute(table))[1]

    print_header("What (ms)", "slotlog", "DuckDB", "DuckDB / slotlog")
    load("reservation_changes", "change_timestamp", "project_id, region, reservation_name")
    load("capacity_commitment_changes", "change_timestamp", "capacity_commitment_id")
    for what, columns in [("without", "* EXCEPT (per_second_details)"), ("with", "*")]:
        day, times = slotlog.time(TIMELINE.format(columns), args.repeats, "--as-of", END)
        what = f"A day of RESERVATIONS_TIMELINE, {day.num_rows:,} rows, {what} the details"
        print_row(what, statistics.median(times), "", "")

    year = "TIMESTAMP '2026-01-01', TIMESTAMP '2027-01-01'"
    own = f"SELECT project_id, region, edition, kind, slot_seconds FROM slotlog_bill({year});"
    peer = (Path(__file__).parent / "bill.sql").read_text()
    compare("A year's bill", slotlog, own, duck, peer, args.repeats)

    own, peer = load("jobs_timeline", "period_start", "reservation_id")
    [(count,)] = duck.sql("SELECT count(*) FROM jobs_timeline").fetchall()
    print_row(f"Loading {count:,} rows of JOBS_TIMELINE from Parquet", own, peer, peer / own)
    own = HOURLY_USE.format(
        hour="TIMESTAMP_TRUNC(period_start, HOUR)",
        total="SUM(period_slot_ms)",
        table="`region-*`.INFORMATION_SCHEMA.JOBS_TIMELINE_BY_ORGANIZATION",
    )
    peer = HOURLY_USE.format(
        hour="date_trunc('hour', period_start)",
        total="sum(period_slot_ms)::BIGINT",
        table="jobs_timeline",
    )
    compare("Their hourly use by reservation", slotlog, own, duck, peer, args.repeats)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
