"""Writes two small histories in each form that people save, for `cargo test` to import.

It needs pandas, pyarrow, fastavro and cramjam. The forms of bq and the console are imitated.
Each file goes into the folder of the precision that its form keeps.
"""

import csv
import itertools
import json
import unicodedata
from datetime import UTC, datetime
from pathlib import Path

import fastavro
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

TEXT, NUMBER, TIME = pa.string(), pa.int64(), pa.timestamp("us", "UTC")
LABELS = pa.list_(pa.struct({"key": TEXT, "value": TEXT}))


def at(second, micros=0):
    return datetime(2026, 3, 15, 14, 20, second, micros, UTC)


def history(**columns):
    return pa.table({name: pa.array(values, kind) for name, (kind, values) in columns.items()})


CHANGES = history(
    change_timestamp=(TIME, [at(0, 123456), at(1), at(2, 500000)]),
    project_id=(TEXT, ["admin"] * 3),
    project_number=(NUMBER, [481516234200, None, 481516234200]),
    reservation_name=(TEXT, ["etl"] * 3),
    ignore_idle_slots=(pa.bool_(), [False, True, None]),
    action=(TEXT, ["CREATE", "UPDATE", "DELETE"]),
    user_email=(TEXT, ['a|b, "c"; 日本', None, "google"]),
    autoscale=(
        pa.struct({"current_slots": NUMBER, "max_slots": NUMBER}),
        [(0, 400), None, (None, 400)],
    ),
    labels=(LABELS, [[("env", "it's"), ("team", "é")], [], [("env", "prod")]]),
    reservation_group_path=(pa.list_(TEXT), [["g1", "g2", "g3"], [], ["g1"]]),
)
STAGE = pa.struct({"id": NUMBER, "input_stages": pa.list_(NUMBER), "wait_ratio_avg": pa.float64()})
JOBS = history(
    creation_time=(TIME, [at(0, 123000), at(0, 456000)]),
    project_id=(TEXT, ["analytics"] * 2),
    job_id=(TEXT, ["job_1", "job_2"]),
    end_time=(TIME, [at(9, 1000), None]),
    query=(TEXT, ["SELECT 1 |>\n\n  WHERE '{\"a\":1}'", "SELECT 2"]),
    job_stages=(pa.list_(STAGE), [[(0, [], 0.25), (1, [0, 2], None)], []]),
    total_slot_ms=(NUMBER, [12345678901234, None]),
)


def spelt(value, time):
    """A value in which each scalar is a string."""
    match value:
        case dict():
            return {name: spelt(field, time) for name, field in value.items()}
        case list():
            return [spelt(element, time) for element in value]
        case datetime():
            return time(value)
        case None | str():
            return value
    return json.dumps(value)


def bq_time(time):
    return f"{time:%F %T}"


def console_time(time):
    return f"{time:%F %T.%f} UTC"


def cell(value, null=""):
    if value is None or isinstance(value, str):
        return null if value is None else value
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def width(text):
    return sum(1 + (unicodedata.east_asian_width(c) == "W") for c in text)


def boxed(rows):
    table = [list(rows[0]), *([cell(value, "NULL") for value in row.values()] for row in rows)]
    widths = [
        max(width(line) for own in column for line in own.split("\n")) for column in zip(*table)
    ]
    rule = "+" + "+".join("-" * (own + 2) for own in widths) + "+\n"

    def lines(row):
        parts = itertools.zip_longest(*(own.split("\n") for own in row), fillvalue="")
        padded = (
            (text + " " * (own - width(text)) for text, own in zip(line, widths)) for line in parts
        )
        return "".join(f"| {' | '.join(line)} |\n" for line in padded)

    return rule + lines(table[0]) + rule + "".join(map(lines, table[1:])) + rule


def flat(rows, schema):
    """Dotted headers, and a line for each further element of an array."""
    paths = []
    for field in schema:
        kind = field.type.value_type if pa.types.is_list(field.type) else field.type
        paths += (
            [(field.name, own.name) for own in kind]
            if pa.types.is_struct(kind)
            else [(field.name,)]
        )
    yield [".".join(path) for path in paths]
    for row in rows:
        values = [
            row[path[0]] if isinstance(row[path[0]], list) else [row[path[0]]] for path in paths
        ]
        for line in itertools.zip_longest(*values):
            yield [
                cell(own and own[path[1]] if path[1:] else own) for own, path in zip(line, paths)
            ]


def rest_value(value):
    match value:
        case dict():
            return {"f": [{"v": rest_value(field)} for field in value.values()]}
        case list():
            return [{"v": rest_value(element)} for element in value]
    return value


def rest_fields(fields):
    kinds = ((own.name, getattr(own.type, "value_type", own.type)) for own in fields)
    return [
        {"name": name} | ({"fields": rest_fields(kind)} if pa.types.is_struct(kind) else {})
        for name, kind in kinds
    ]


def avro_type(kind, names=itertools.count()):  # noqa: B008
    if pa.types.is_list(kind):
        return {"type": "array", "items": avro_type(kind.value_type)[1]}
    if pa.types.is_struct(kind):
        fields = [{"name": own.name, "type": avro_type(own.type)} for own in kind]
        return ["null", {"type": "record", "name": f"record_{next(names)}", "fields": fields}]
    micros = {"type": "long", "logicalType": "timestamp-micros"}
    known = {TEXT: "string", NUMBER: "long", TIME: micros, pa.bool_(): "boolean"}
    return ["null", known.get(kind, "double")]


def write(view, table):
    def file(unit, name):
        path = Path(__file__).parent / view / f"{unit}seconds" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write_csv(path, lines, **options):
        with path.open("w", newline="") as output:
            csv.writer(output, lineterminator="\n", **options).writerows(lines)

    def lines(rows):
        return "".join(json.dumps(row) + "\n" for row in rows)

    rows, names = table.to_pylist(), table.column_names
    bq, console = spelt(rows, bq_time), spelt(rows, console_time)
    whole = [{"f0_": json.dumps(row, default=datetime.isoformat)} for row in rows]
    waiting = "\rWaiting on bqjob_r1 ... (0s) Current status: DONE\n"
    warning = "Warning encountered during job execution:\n\nSomething, somewhere.\n"

    file("", "bq.json").write_text(json.dumps(bq, sort_keys=True))
    file("", "bq_pretty.json").write_text(waiting + json.dumps(bq, indent=2) + "\n" + warning)
    file("", "bq_script.json").write_text(json.dumps(["Created table t", bq]))
    file("", "bq.txt").write_text(waiting + boxed(bq) + warning)
    file("micro", "bq_whole.json").write_text(json.dumps(whole))
    file("micro", "bq_whole.txt").write_text(boxed(whole))
    write_csv(file("micro", "bq_whole.csv"), [["f0_"], *(row.values() for row in whole)])

    def wrapped(name, value):
        return json.dumps({name: value}, indent=2) if isinstance(value, dict | list) else value

    file("micro", "console.jsonl").write_text(lines(console))
    write_csv(
        file("micro", "console.csv"), [names, *(map(wrapped, names, r.values()) for r in console)]
    )
    write_csv(file("micro", "console_dotted.csv"), flat(console, table.schema))
    numbered = (
        [n, *(cell(own, "null") for own in row.values())] for n, row in enumerate(console, 1)
    )
    write_csv(file("micro", "clipboard.tsv"), [["Row", *names], *numbered], delimiter="\t")

    def micros(time):
        return f"{int(time.timestamp())}{time.microsecond:06}"

    def reply(time, own, **more):
        schema, own = {"fields": rest_fields(table.schema)}, list(map(rest_value, spelt(own, time)))
        return {
            "schema": schema,
            "totalRows": str(len(rows)),
            "rows": own,
            "jobComplete": True,
        } | more

    floats = reply(lambda time: f"{micros(time)[0]}.{micros(time)[1:]}E9", rows)
    file("micro", "rest.json").write_text(json.dumps(floats, sort_keys=True))
    file("micro", "rest_pages/1").write_text(json.dumps(reply(micros, rows[:1], pageToken="2")))
    file("micro", "rest_pages/2").write_text(json.dumps(reply(micros, rows[1:])))

    present = [{name: own for name, own in row.items() if own is not None} for row in console]
    file("micro", "shards/000000000000").write_text(lines(present[:1]))
    file("micro", "shards/000000000001").write_text(lines(present[1:]))
    file("micro", "shards/000000000002").write_text("")
    for codec in ["deflate", "snappy"]:
        with file("micro", f"{codec}.avro").open("wb") as output:
            schema = avro_type(pa.struct(table.schema))[1]
            fastavro.writer(output, schema, rows, codec, sync_marker=b"0123456789abcdef")
    zoneless = [
        own.with_type(pa.timestamp("us")) if own.type == TIME else own for own in table.schema
    ]
    old = {"use_compliant_nested_type": False, "store_schema": False, "compression": "gzip"}
    pq.write_table(table.cast(pa.schema(zoneless)), file("micro", "extract.parquet"), **old)
    for name, new in [("file.arrow", pa.ipc.new_file), ("stream.arrow", pa.ipc.new_stream)]:
        with new(file("micro", name), table.schema) as writer:
            writer.write_table(table)

    frame = table.to_pandas().set_axis(pd.Index([9, 4, 7][: len(rows)]))
    frame.to_csv(file("micro", "pandas.csv"))
    frame.to_parquet(file("micro", "pandas.parquet"))
    frame.to_json(file("milli", "pandas.jsonl"), orient="records", lines=True, date_format="iso")
    for orient in ["columns", "index", "records", "split", "table"]:
        dates = "iso" if orient == "table" else "epoch"
        frame.to_json(file("milli", f"pandas_{orient}.json"), orient=orient, date_format=dates)


write("reservation_changes", CHANGES)
write("jobs", JOBS)
