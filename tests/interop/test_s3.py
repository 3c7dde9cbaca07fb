"""A store in S3, as moto serves it."""

import subprocess
import sys

import boto3

STORE = ["--store", "s3://history/of/slots"]
ALL = "SELECT * FROM slotlog.reservation_changes ORDER BY TO_JSON_STRING(reservation_changes)"


def test_racing_imports_lose_nothing_and_the_store_can_be_checked_and_restored(slotlog):
    port = slotlog.free_port()
    moto = ["-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    slotlog.serve(port, *moto, program=sys.executable, stderr=subprocess.DEVNULL)
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    endpoint = f"http://127.0.0.1:{port}"
    s3 = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1", **keys)
    s3.create_bucket(Bucket="history")
    slotlog.env |= {name.upper(): key for name, key in keys.items()}
    slotlog.env |= {"AWS_ENDPOINT": endpoint, "AWS_ALLOW_HTTP": "true"}
    assert "no store at s3://history/of/slots" in slotlog.run("status", *STORE, succeeds=False)[1]

    files = [f"{seed}.parquet" for seed in range(4)]
    for seed, file in enumerate(files):
        made = ["--rows", 500, "--seed", seed, "--project", f"project-{seed}", "--output", file]
        slotlog.run("generate", "--view", "reservation_changes", *made)
    slotlog.run("import", *files)
    imports = [slotlog.start("import", *STORE, files[i], files[i - 1]) for i in range(4)]
    assert [process.wait() for process in imports] == [0] * 4
    expected = slotlog.rows(ALL)
    assert len(expected) == 2000 and slotlog.rows(*STORE, ALL) == expected

    slotlog.run("compact", *STORE)
    slotlog.run("check", *STORE)
    assert slotlog.rows(*STORE, ALL) == expected
    slotlog.run("restore", *STORE, 1)
    assert len(slotlog.rows(*STORE, ALL)) == 1000

    stored = [own["Key"] for own in s3.list_objects_v2(Bucket="history")["Contents"]]
    assert all(key.startswith("of/slots/") for key in stored)
    for key in filter(lambda key: key.endswith(".parquet"), stored):
        s3.put_object(Bucket="history", Key=key, Body=b"damaged")
    assert "is damaged" in slotlog.run("sql", *STORE, ALL, succeeds=False)[1]
