"""Each engine, with its best layout and the benchmark's queries in its own dialect.

A peer may have several spellings of a query, and the fastest counts.
"""

import re
import subprocess
import time
from pathlib import Path

import chdb.session
import datafusion
import duckdb
import pyarrow as pa

SCRIPT = (Path(__file__).parent.parent / "queries.sql").read_text()
GOOGLESQL = dict(re.findall(r"-- (\w+)\n(.*?;)", SCRIPT, re.DOTALL))

ORDER = "ORDER BY reservation_name, change_timestamp"
HISTORY = "OVER (PARTITION BY reservation_name ORDER BY change_timestamp)"
UNTIL = "FROM t WHERE change_timestamp <= '2026-09-01 00:00:00'"
IN_GROUP = "SELECT reservation_name, count(*), max({slots}) FROM t WHERE {in_group} GROUP BY 1"

COMMON = {
    "history": ["SELECT * FROM t WHERE reservation_name = '{name}' ORDER BY change_timestamp DESC"],
    "newest_100": ["SELECT * FROM t ORDER BY change_timestamp DESC LIMIT 100"],
    "one_day": [
        """SELECT reservation_name, count(*), max({slots}) FROM t
        WHERE change_timestamp >= '2026-06-01 00:00:00' AND change_timestamp < '2026-06-02 00:00:00'
        GROUP BY 1"""
    ],
    "state_at": [
        f"""SELECT reservation_name, change_timestamp, slot_capacity, {{slots}} {UNTIL} QUALIFY
        row_number() OVER (PARTITION BY reservation_name ORDER BY change_timestamp DESC) = 1""",
        f"SELECT reservation_name, max(change_timestamp), {{latest}} {UNTIL} GROUP BY 1",
    ],
    "slot_time": [
        f"""SELECT reservation_name, CAST(sum(slots * (micros - since)) AS {{integer}}) FROM (
          SELECT reservation_name, {{micros}} AS micros,
            lag({{micros}}) {HISTORY} AS since, lag({{slots}}) {HISTORY} AS slots FROM t
        ) GROUP BY 1"""
    ],
    "daily_peak": [
        "SELECT reservation_name, {day}, max(slot_capacity + {slots}) FROM t GROUP BY 1, 2"
    ],
    "one_person": [
        """SELECT change_timestamp, reservation_name, action, slot_capacity FROM t
        WHERE user_email = 'finops@example.com' ORDER BY change_timestamp"""
    ],
    "one_label": [
        """SELECT {label_value}, count(*), CAST(sum(slots) AS {integer})
        FROM (SELECT {each_label} AS label, {slots} AS slots FROM t)
        WHERE {label_key} = 'team' GROUP BY 1"""
    ],
    "one_group": [IN_GROUP],
    "near_ceiling": [
        "SELECT reservation_name, count(*) FROM t WHERE {slots} >= 0.9::DOUBLE * {ceiling} GROUP BY 1"
    ],
}

WORDS = {
    "slots": "autoscale['current_slots']",
    "ceiling": "autoscale['max_slots']",
    "integer": "BIGINT",
    "day": "CAST(change_timestamp AS DATE)",
    "each_label": "unnest(labels)",
    "label_key": "label['key']",
    "label_value": "label['value']",
    "in_group": "array_has(reservation_group_path, 'prod-group')",
}


def timed(work):
    """What `work` gives, and how many milliseconds it took."""
    start = time.perf_counter()
    result = work()
    return result, (time.perf_counter() - start) * 1e3


class Peer:
    words = WORDS

    def measure(self, query, name, repeats):
        """The answer, and the times of the spelling that is fastest once warm."""
        spellings = [sql.format(name=name, **self.words) for sql in COMMON[query]]
        self.run(spellings[0])
        sql = min(spellings, key=lambda sql: timed(lambda: self.run(sql))[1])
        runs = [timed(lambda: self.run(sql)) for _ in range(repeats)]
        return runs[0][0], [milliseconds for _, milliseconds in runs]


class DuckDB(Peer):
    title = "DuckDB"
    words = WORDS | {
        "micros": "epoch_us(change_timestamp)",
        "latest": """arg_max_null(slot_capacity, change_timestamp),
            arg_max_null(autoscale.current_slots, change_timestamp)""",
    }

    def __init__(self, file, source):
        self.connection = duckdb.connect(file)
        self.connection.execute("SET TimeZone = 'UTC'")
        # Without a zone, a date costs a division rather than a calendar.
        self.connection.execute(
            f"""CREATE TABLE t AS SELECT * EXCLUDE (region, time_unit, extra)
            REPLACE (change_timestamp::TIMESTAMP AS change_timestamp) FROM '{source}' {ORDER}"""
        )
        self.connection.execute("CHECKPOINT")

    def run(self, sql):
        return self.connection.sql(sql).to_arrow_table()

    def save(self, file):
        self.connection.execute(f"COPY (FROM t {ORDER}) TO '{file}' (COMPRESSION zstd)")


class ClickHouse(Peer):
    title = "ClickHouse"
    words = WORDS | {
        "slots": "autoscale.current_slots",
        "ceiling": "autoscale.max_slots",
        "integer": "Nullable(Int64)",
        "micros": "toNullable(toUnixTimestamp64Micro(change_timestamp))",
        "day": "toDate32(change_timestamp)",
        "each_label": "arrayJoin(labels)",
        "label_key": "label.1",
        "label_value": "label.2",
        "in_group": "has(reservation_group_path, 'prod-group')",
        "latest": """argMax(slot_capacity, change_timestamp),
            argMax(tuple(autoscale.current_slots), change_timestamp).1""",
    }

    def __init__(self, folder, source):
        self.session = chdb.session.Session(str(folder))
        described = self.session.query(f"DESCRIBE file('{source}')", "TabSeparatedRaw").data()
        types = dict(re.findall(r"^(\w+)\t([^\t]+)", described, re.MULTILINE))
        types |= {
            "change_timestamp": "DateTime64(6, 'UTC')",
            "reservation_name": "String",
            "labels": "Array(Tuple(key String, value String))",
            "reservation_group_path": "Array(String)",
        }
        columns = ", ".join(f"{name} {kind}" for name, kind in types.items())
        columns = re.sub(r"Nullable\(String\)|String", r"LowCardinality(\g<0>)", columns)
        for sql in [
            f"CREATE TABLE t ({columns}) ENGINE MergeTree ORDER BY (reservation_name, change_timestamp)",
            f"INSERT INTO t SELECT * FROM file('{source}')",
            "OPTIMIZE TABLE t FINAL",
        ]:
            self.session.query(sql)

    def run(self, sql):
        return pa.ipc.open_file(self.session.query(sql, "Arrow").bytes()).read_all()


class DataFusion(Peer):
    title = "DataFusion"
    words = WORDS | {
        "micros": "CAST(change_timestamp AS BIGINT)",
        "latest": """last_value(slot_capacity ORDER BY change_timestamp),
            last_value(autoscale['current_slots'] ORDER BY change_timestamp)""",
    }

    def __init__(self, source):
        self.context = datafusion.SessionContext()
        self.context.sql(
            f"""CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{source}'
            WITH ORDER (reservation_name, change_timestamp)"""
        ).collect()

    def run(self, sql):
        return self.context.sql(sql).to_arrow_table()


class Slotlog:
    """The command line. With --format arrow, it runs all but the last query only to batches."""

    title = "slotlog"

    def __init__(self, program, store):
        self.command = [program, "--store", store]

    def call(self, *args):
        return subprocess.run([*self.command, *map(str, args)], check=True, capture_output=True)

    def run(self, sql, *options):
        ran = self.call("sql", "--format", "arrow", *options, sql)
        return pa.ipc.open_stream(ran.stdout).read_all(), ran.stderr.decode()

    def time(self, sql, repeats, *options):
        """The answer, and the times of some warm runs."""
        # Each statement is planned and run anew, and a query is run as the next is planned.
        script = "\n".join([sql] * (repeats + 2) + ["SELECT 1"])
        _, log = self.run(script, "--timing", *options)
        times = [float(found) for found in re.findall(r"time: ([\d.]+) ms", log)]
        return self.run(sql, *options)[0], times[2:-1]

    def measure(self, query, name, repeats):
        return self.time(GOOGLESQL[query], repeats, "--param", f"name::{name}")
