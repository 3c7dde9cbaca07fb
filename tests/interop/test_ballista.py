"""A scheduler and two executors, each a process, against one process alone."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
OPTIONS = ["--as-of", "2027-01-01", "--retention", "off", "--project", "admin-project"]
PARAMETER = ["--param", "name::analytics-etl"]
STAYED = "ran here"


def start_cluster(slotlog):
    slotlog.run("generate", "--rows", 400_000, "--reservations", 40, "--as-of", "2027-01-01")
    scheduler = f"127.0.0.1:{(port := slotlog.free_port())}"
    slotlog.serve(port, "cluster", "scheduler", "--listen", scheduler)
    for work in ["one", "two"]:
        (slotlog.folder / work).mkdir()
        address = f"127.0.0.1:{(port := slotlog.free_port())}"
        role = ["executor", "--listen", address, "--scheduler", scheduler, "--work", work]
        slotlog.serve(port, "cluster", *role)
    return scheduler


def compare(slotlog, scheduler, query):
    """Checks the cluster's answer, and gives its notes."""
    call = ["sql", "--format", "jsonl", *OPTIONS, *PARAMETER, query]
    alone, (spread, notes) = slotlog.run(*call)[0], slotlog.run(*call, "--cluster", scheduler)

    def rows(text):
        # The order in which floats are added differs.
        lines = text.splitlines()
        return [repr(json.loads(own, parse_float=lambda x: f"{float(x):.9g}")) for own in lines]

    assert alone and sorted(rows(spread)) == sorted(rows(alone)), query
    if re.search(r"ORDER BY change_timestamp( DESC)?;?$", query):
        times = r'"change_timestamp":"[^"]*"'
        assert re.findall(times, spread) == re.findall(times, alone), query
    return notes


def windowed(call):
    return f"""SELECT change_timestamp, {call} AS result FROM slotlog.reservation_changes
    WHERE change_timestamp >= '2026-12-30'
    WINDOW whole AS (PARTITION BY project_id, region, reservation_name),
      timed AS (whole ORDER BY change_timestamp)"""


def test_the_benchmark_s_queries_have_the_same_answers_and_both_executors_work(slotlog):
    scheduler = start_cluster(slotlog)
    script = (ROOT / "benches/queries.sql").read_text()
    queries = re.findall(r"-- \w+\n(.*?;)", script, re.DOTALL)
    assert len(queries) == 10
    for query in queries:
        assert STAYED not in compare(slotlog, scheduler, query), query
    for work in ["one", "two"]:
        assert any(file.is_file() for file in (slotlog.folder / work).rglob("*"))


def test_other_queries_travel_or_say_that_they_did_not(slotlog):
    scheduler = start_cluster(slotlog)
    for query in [
        "SELECT * FROM slotlog.failovers",
        "SELECT * FROM slotlog.reservation_edits",
        "SELECT * FROM `region-*`.INFORMATION_SCHEMA.RESERVATIONS",
        """DECLARE since DEFAULT TIMESTAMP '2026-12-30';
        SELECT reservation_name, SUM(period_autoscale_slot_seconds)
        FROM `region-*`.INFORMATION_SCHEMA.RESERVATIONS_TIMELINE
        WHERE period_start >= since GROUP BY 1""",
        """SELECT r.reservation_name, COUNT(f.reservation_name)
        FROM `region-*`.INFORMATION_SCHEMA.RESERVATIONS r
        LEFT JOIN slotlog.failover_history f USING (reservation_name) GROUP BY 1""",
        """SELECT reservation_name, change_timestamp FROM slotlog.reservation_changes
        WHERE slot_capacity > (SELECT AVG(slot_capacity) FROM slotlog.reservation_changes)
        QUALIFY RANK() OVER (PARTITION BY edition ORDER BY change_timestamp) <= 3""",
        windowed("COUNTIF(autoscale.current_slots > 0) OVER whole"),
        windowed("COUNT(DISTINCT autoscale.current_slots) OVER whole"),
        windowed("SUM(autoscale.current_slots) OVER timed"),
        windowed("SUM(autoscale.current_slots) OVER (timed ROWS 2 PRECEDING)"),
        windowed("(SELECT value FROM UNNEST(labels) WHERE key = 'team')"),
        windowed("LAST_VALUE(NULLIF(autoscale.current_slots, 0) IGNORE NULLS) OVER timed"),
    ]:
        assert STAYED not in compare(slotlog, scheduler, query), query
    for query in [
        "SELECT * FROM slotlog_bill(TIMESTAMP '2026-12-01', TIMESTAMP '2027-01-01')",
        "CREATE TEMP TABLE t AS SELECT 1 AS x; SELECT COUNT(*) FROM t, slotlog.failover_history",
        """SELECT COUNT(*) FROM slotlog.reservation_changes
        WHERE action != 'UPDATE' OR user_email IN (SELECT caller FROM slotlog.audit_log)""",
        windowed("PERCENTILE_CONT(NULLIF(autoscale.current_slots, 0), 0.5) OVER whole"),
    ]:
        assert STAYED in compare(slotlog, scheduler, query), query
