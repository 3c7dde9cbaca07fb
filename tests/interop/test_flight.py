"""`slotlog serve` with the ADBC driver."""

import json
import re
import shutil
from pathlib import Path

import pytest
from adbc_driver_flightsql import dbapi

TOKEN, OTHER = "0123456789abcdef", "fedcba9876543210"
VIEW = "`admin-project`.`region-us`.INFORMATION_SCHEMA.RESERVATION_CHANGES"


def serve(slotlog, *args):
    slotlog.run("generate", "--rows", 2000)
    slotlog.env["SLOTLOG_TOKEN"], port = TOKEN, slotlog.free_port()
    slotlog.serve(port, "serve", "--listen", f"127.0.0.1:{port}", *args)
    return f"127.0.0.1:{port}"


def connect(address, token=TOKEN, scheme="grpc", **options):
    options["adbc.flight.sql.authorization_header"] = f"Bearer {token}"
    return dbapi.connect(f"{scheme}://{address}", db_kwargs=options, autocommit=True)


def ask(connection, sql, *parameters):
    with connection, connection.cursor() as cursor:
        cursor.execute(sql, parameters or None)
        return cursor.fetchall()


def test_the_manual_s_lines_give_pandas_a_history_with_its_nested_columns(slotlog, monkeypatch):
    address = serve(slotlog)
    manual = (Path(__file__).parents[2] / "docs/serve.md").read_text()
    lines = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    monkeypatch.setenv("SLOTLOG_TOKEN", TOKEN)
    exec(lines.replace("127.0.0.1:32010", address), names := {})  # noqa: S102

    expected = slotlog.rows(
        f"SELECT * FROM {VIEW} WHERE reservation_name = 'analytics-etl' ORDER BY change_timestamp"
    )
    history = names["history"]
    assert expected and list(history.columns) == list(expected[0])
    assert list(history.autoscale) == [row["autoscale"] for row in expected]
    assert [list(labels) for labels in history.labels] == [row["labels"] for row in expected]


def test_a_wrong_token_and_a_principal_without_the_permission_are_refused(slotlog):
    binding = {"role": "roles/bigquery.resourceViewer", "members": ["user:viewer@example.com"]}
    (slotlog.folder / "policy.json").write_text(json.dumps({"bindings": [binding]}))
    tokens = {"user:viewer@example.com": TOKEN, "user:other@example.com": OTHER}
    (slotlog.folder / "tokens.json").write_text(json.dumps(tokens))
    address = serve(slotlog, "--tokens", "tokens.json", "--policy", "admin-project=policy.json")

    count = f"SELECT COUNT(*) FROM {VIEW}"
    assert ask(connect(address), count)[0][0] > 0
    with pytest.raises(dbapi.Error, match="UNAUTHENTICATED"):
        ask(connect(address, "not-the-right-token"), count)
    with pytest.raises(dbapi.Error, match="UNAUTHORIZED.*bigquery.reservations.list"):
        ask(connect(address, OTHER), count)
    with connect(address, OTHER) as connection:
        assert "admin-project" not in str(connection.adbc_get_objects().read_all().to_pylist())


def test_a_tool_can_log_in_with_a_password_and_query_each_table_that_is_listed(slotlog):
    login = {"username": "anyone", "password": TOKEN}
    address = serve(slotlog, "--principal", "user:viewer@example.com")
    with dbapi.connect(f"grpc://{address}", db_kwargs=login, autocommit=True) as connection:
        assert connection.adbc_get_info()["vendor_name"] == "slotlog"
        assert connection.adbc_get_table_types() == ["VIEW"]
        names = [
            ([catalog["catalog_name"], schema["db_schema_name"], table["table_name"]], table)
            for catalog in connection.adbc_get_objects().read_all().to_pylist()
            for schema in catalog["catalog_db_schemas"]
            for table in schema["db_schema_tables"]
            if schema["db_schema_name"] in ["slotlog", "region-us.INFORMATION_SCHEMA"]
        ]
        assert len(names) > 25 and any(parts[1] == "slotlog" for parts, _ in names)
        for parts, table in names:
            with connection.cursor() as cursor:
                cursor.execute(f"SELECT * FROM {'.'.join(f'`{p}`' for p in parts if p)} LIMIT 1")
                listed = [column["column_name"] for column in table["table_columns"]]
                assert cursor.fetch_arrow_table().column_names == listed


def test_parameters_keep_their_types_and_stay_values(slotlog):
    address, values = serve(slotlog), (7, "'; DROP TABLE t; --", None, [1, 2])
    assert ask(connect(address), "SELECT ?, ?, ?, ?", *values) == [values]
    assert ask(connect(address), "SELECT @a + @b + @a LIMIT @b", 10, 1) == [(21,)]


def test_tls(slotlog):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=slotlog"
    request += " -addext subjectAltName=IP:127.0.0.1"
    assert slotlog.start(*request.split(), program=shutil.which("openssl")).wait() == 0
    address = serve(slotlog, "--tls-cert", "cert.pem", "--tls-key", "key.pem")
    roots = {
        "adbc.flight.sql.client_option.tls_root_certs": (slotlog.folder / "cert.pem").read_text()
    }
    assert ask(connect(address, scheme="grpc+tls", **roots), "SELECT 1") == [(1,)]
    with pytest.raises(dbapi.Error):
        ask(connect(address), "SELECT 1")
