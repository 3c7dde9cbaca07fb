"""Times `slotlog serve` with the ADBC driver, and keeps many clients busy during imports."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from adbc_driver_flightsql import dbapi
from compare import print_header, print_row, rows
from engines import GOOGLESQL, Slotlog, timed

TOKEN = os.urandom(16).hex()
OWN = "slotlog.reservation_changes WHERE project_id = 'admin-project'"
MILLION = "SELECT * FROM slotlog.reservation_changes LIMIT 1000000"
STEADY = f"SELECT reservation_name, COUNT(*), MAX(autoscale.current_slots) FROM {OWN} GROUP BY 1"
ADDED = "SELECT COUNT(*) FROM slotlog.reservation_changes WHERE project_id LIKE 'added%'"


def ask(address, queries):
    """Yields each query's answer."""
    token = {"adbc.flight.sql.authorization_header": f"Bearer {TOKEN}"}
    with dbapi.connect(address, db_kwargs=token, autocommit=True) as link, link.cursor() as cursor:
        for sql in queries:
            cursor.execute(sql)
            yield cursor.fetch_arrow_table()


def median(work):
    return statistics.median([timed(work)[1] for _ in range(8)][1:])


def load(slotlog, server, address, clients, seconds):
    """Each import adds 1,000 rows, so a client must see whole thousands, and never fewer."""
    expected, end = rows(slotlog.run(STEADY)[0]), time.monotonic() + seconds

    def client(_):
        answers, seen, count = ask(address, [STEADY, ADDED] * 100_000), 0, 0
        while time.monotonic() < end:
            steady, added = rows(next(answers)), next(answers)[0][0].as_py()
            if steady != expected or added % 1000 or added < seen:
                sys.exit("a client got a wrong answer")
            seen, count = added, count + 2
        answers.close()
        return count

    with ThreadPoolExecutor(clients) as pool:
        counts, sizes = pool.map(client, range(clients)), []
        while time.monotonic() < end:
            file = Path(slotlog.command[-1]).with_name("added.parquet")
            slotlog.call("generate", "--rows", 1000, "--project", f"added{len(sizes)}", "-o", file)
            slotlog.call("import", file)
            sizes.append(psutil.Process(server.pid).memory_info().rss / 1e6)
            time.sleep(1)
        quarters = [sizes[len(sizes) * i // 4 : len(sizes) * (i + 1) // 4] for i in range(4)]
        print(f"\n{clients} clients, {sum(counts):,} queries and {len(sizes)} imports.")
        print("Peak MB in each quarter:", ", ".join(f"{max(own):.0f}" for own in quarters))


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=60)
    args = parser.parse_args()

    slotlog = Slotlog(args.program, folder / "store")
    history = ["--rows", args.rows, "--reservations", 200, "--seed", args.seed]
    slotlog.call("generate", "--as-of", "2027-01-01", *history)
    command = [*slotlog.command, "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, env={"SLOTLOG_TOKEN": TOKEN}, stderr=subprocess.PIPE) as server:
        try:
            address = server.stderr.readline().decode().split()[-1]
            print_header("Into Python (ms)", "Flight", "`--format arrow`", "Ratio")
            queries = {f"`{name}`": GOOGLESQL[name] for name in ["newest_100", "slot_time"]}
            for what, sql in {**queries, "1,000,000 whole rows": MILLION}.items():
                answers = ask(address, [sql] * 8)
                flight = median(answers.__next__)
                piped = median(lambda sql=sql: slotlog.run(sql))
                answers.close()
                print_row(what, flight, piped, flight / piped)
            load(slotlog, server, address, args.clients, args.seconds)
        finally:
            server.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
