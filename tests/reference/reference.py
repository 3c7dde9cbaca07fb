"""Google's reference implementation of GoogleSQL, over the tables in tests/slt/data.

It needs `pip install -r requirements.txt`. `cargo test` does not use it.
"""

import datetime
import decimal
import json
import pathlib
import re

from zetasql.core import ZetaSqlLocalService
from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as service_pb
from zetasql.wasi._pb2.zetasql.public import options_pb2

SLT = pathlib.Path(__file__).parent.parent / "slt"

LOCATIONS = "primary_location STRING, secondary_location STRING, original_primary_location STRING"
COLUMNS = {
    "changes": f"""change_timestamp TIMESTAMP, project_id STRING, project_number INT64,
        reservation_name STRING, ignore_idle_slots BOOL, action STRING, slot_capacity INT64,
        user_email STRING, target_job_concurrency INT64,
        autoscale STRUCT<current_slots INT64, max_slots INT64>, edition STRING, {LOCATIONS},
        labels ARRAY<STRUCT<key STRING, value STRING>>, reservation_group_path ARRAY<STRING>,
        max_slots INT64, scaling_mode STRING,
        scheduling_policy STRUCT<max_slots INT64, concurrency INT64>""",
    "failovers": """project_id STRING, project_number INT64, reservation_name STRING,
        start_time TIMESTAMP, original_primary_location STRING, from_location STRING,
        to_location STRING, end_time TIMESTAMP, failover_mode STRING, state STRING""",
}


class Refused(Exception):
    """The query has no answer."""

    @property
    def at_run_time(self):
        return "OUT_OF_RANGE" in str(self)


def literal(value):
    if isinstance(value, dict):
        return "(" + ", ".join(map(literal, value.values())) + ")"
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    return json.dumps(value)


def table(name):
    names = re.findall(r"(\w+) \w+", re.sub(r"<[^>]*>+", "", COLUMNS[name]))
    rows = map(json.loads, (SLT / "data" / f"{name}.jsonl").read_text().splitlines())
    values = (literal({column: row.get(column) for column in names}) for row in rows)
    structs = ", ".join(f"STRUCT<{COLUMNS[name]}>{value}" for value in values)
    return f"SELECT * FROM UNNEST([{structs}])"


def with_tables(sql, definition):
    """Defines `changes` and `failovers` for a query that names them."""
    used = [f"{name} AS ({definition(name)})" for name in COLUMNS if name in sql]
    if not used:
        return sql
    rest = ", " + sql.removeprefix("WITH ") if sql.startswith("WITH ") else " " + sql
    return "WITH " + ", ".join(used) + rest


def show(value):
    """A value in the notation of the .slt files, which tells its type too."""
    match value:
        case None:
            return "NULL"
        case bool() | int() | str():
            return json.dumps(value, ensure_ascii=False)
        case float():
            # Twelve digits, since sums and logarithms may differ in the last few.
            text = repr(float(f"{value:.11e}") + 0.0)
            return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("nan", "NaN")
        case decimal.Decimal():
            return f"{value:.9f}n"
        case bytes():
            return "0x" + value.hex()
        case datetime.datetime():
            return value.replace(tzinfo=None).isoformat("T", "microseconds") + "Z" * bool(
                value.tzinfo
            )
        case datetime.time():
            return value.isoformat("microseconds")
        case datetime.date():
            return value.isoformat()
        case list():
            return "[" + ", ".join(map(show, value)) + "]"
        case dict():
            return "{" + ", ".join(f"{name}: {show(item)}" for name, item in value.items()) + "}"
    raise TypeError(f"CAST {value!r} to STRING")


def clock(packed):
    return packed >> 12 & 31, packed >> 6 & 63, packed & 63


def native(value, kind):
    variant = value.WhichOneof("value")
    inner = variant and getattr(value, variant)
    match variant:
        case "array_value":
            return [native(element, kind.array_type.element_type) for element in inner.element]
        case "struct_value":
            fields = enumerate(zip(inner.field, kind.struct_type.field), 1)
            return {f.field_name or f"_field_{n}": native(v, f.field_type) for n, (v, f) in fields}
        case "timestamp_value":
            return inner.ToDatetime(datetime.UTC)
        case "date_value":
            return datetime.date(1970, 1, 1) + datetime.timedelta(days=inner)
        case "datetime_value":
            packed = inner.bit_field_datetime_seconds
            date = packed >> 26, packed >> 22 & 15, packed >> 17 & 31
            return datetime.datetime(*date, *clock(packed), inner.nanos // 1000)
        case "time_value":
            return datetime.time(*clock(inner >> 30), (inner & (1 << 30) - 1) // 1000)
        case "numeric_value":
            return decimal.Decimal(f"{int.from_bytes(inner, 'little', signed=True)}e-9")
        case "interval_value" | "json_value":
            raise TypeError("CAST an INTERVAL or a JSON to STRING")
    return inner


class Reference:
    def __init__(self):
        self.service = ZetaSqlLocalService.get_instance()
        self.language = self.service.get_language_options(maximum_features=True).to_proto()
        self.language.product_mode = options_pb2.PRODUCT_EXTERNAL
        self.language.reserved_keywords.append("QUALIFY")
        features = self.language.enabled_language_features
        for feature in list(features):
            if options_pb2.LanguageFeature.Name(feature).endswith(("_NANOS", "_PICOS")):
                features.remove(feature)

    def rows(self, sql):
        """A line for each row of the answer."""
        request = service_pb.EvaluateQueryRequest(sql=with_tables(sql, table))
        request.options.language_options.CopyFrom(self.language)
        request.options.default_timezone = "UTC"
        request.simple_catalog.name = "reference"
        request.simple_catalog.builtin_function_options.language_options.CopyFrom(self.language)
        try:
            reply = self.service.wasm_client.call_grpc_func(
                "ZetaSqlLocalService_EvaluateQuery", request, service_pb.EvaluateQueryResponse
            )
        except Exception as error:
            raise Refused(str(error)) from error
        kinds = [column.type for column in reply.prepared.columns]
        rows = reply.content.table_data.row
        return [" | ".join(map(show, map(native, row.cell, kinds))) for row in rows]


def is_ordered(sql):
    """Whether the query itself, and not only a part of it, has an ORDER BY."""
    while (outer := re.sub(r"\([^()]*\)", "", sql)) != sql:
        sql = outer
    return "ORDER BY" in sql
