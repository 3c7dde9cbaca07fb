"""Times slotlog and its peers on the same generated history, and checks that the answers agree."""

import argparse
import datetime
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
from engines import COMMON, GOOGLESQL, ClickHouse, DataFusion, DuckDB, Slotlog, timed


def plain(value):
    """A value without what differs only in the engines' types."""
    match value:
        case datetime.datetime():
            return value.replace(tzinfo=None)
        case dict():
            # ClickHouse has no NULL struct.
            return [plain(field) for field in value.values()] if any(value.values()) else None
        case list():
            return [plain(element) for element in value]
    return value


def rows(table):
    columns = [map(plain, column.to_pylist()) for column in table.columns]
    return sorted(map(repr, zip(*columns, strict=True)))


def print_row(*cells):
    print(
        "|", " | ".join(f"{c:,.1f}" if isinstance(c, float) else c for c in cells), "|", flush=True
    )


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---" + "|--:" * (len(titles) - 1) + "|")


def compare_queries(engines, name, repeats):
    """Prints the table, and gives each query's times in the order of `engines`."""
    print_header("Query (ms)", *(engine.title for engine in engines), "Best peer / slotlog")
    times = {}
    for query in COMMON:
        answers, runs = zip(*(e.measure(query, name, repeats) for e in engines), strict=True)
        expected = rows(answers[0])
        for engine, answer in zip(engines, answers, strict=True):
            if not expected or rows(answer) != expected:
                sys.exit(f"{engine.title} has another answer, or none, for {query}")
        own, *peers = times[query] = list(map(statistics.median, runs))
        print_row(f"`{query}`", own, *peers, min(peers) / own)
    mean = statistics.geometric_mean(min(peers) / own for own, *peers in times.values())
    print_row("Geometric mean", *[""] * len(engines), mean)
    return times


def draw(times, titles, file):
    from matplotlib import pyplot

    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "slotlog"}
    _, axes = pyplot.subplots(figsize=(8, 4), layout="constrained")
    for index, (title, marker) in enumerate(zip(titles, "os^D", strict=True)):
        axes.scatter(
            [own[index] for own in times.values()], list(times), label=title, marker=marker
        )
    axes.set(xscale="log", xlabel="Milliseconds, warm (further left is faster)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    axes.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    pyplot.savefig(file, metadata={"Date": None})


def compare_loads(program, folder, source):
    """The seconds that each takes to load a file, at best."""
    own, peer = [], []
    for _ in range(2):
        with tempfile.TemporaryDirectory(dir=folder) as place:
            own.append(timed(lambda: Slotlog(program, f"{place}/store").call("import", source))[1])
            peer.append(timed(lambda: DuckDB(f"{place}/duck.db", source))[1])
    return min(own) / 1e3, min(peer) / 1e3


def shuffled(export):
    """A copy with its rows in no order, as BigQuery gives them."""
    copy = export.with_stem("shuffled")
    if export.suffix == ".parquet":
        duckdb.sql(f"COPY (FROM '{export}' ORDER BY hash(change_timestamp)) TO '{copy}'")
    else:
        lines = export.read_bytes().splitlines(keepends=True)
        random.Random(0).shuffle(lines)
        copy.write_bytes(b"".join(lines))
    return copy


def compare_starts(slotlog, database, name):
    """A whole process of slotlog, against DuckDB's opening and query in a process that has begun."""

    def peer():
        with duckdb.connect(database, read_only=True) as connection:
            connection.sql(COMMON["history"][0].format(name=name)).to_arrow_table()

    options = ["sql", "--format", "arrow", "--param", f"name::{name}", GOOGLESQL["history"]]

    def own():
        subprocess.run([*slotlog.command, *options], check=True, stdout=subprocess.DEVNULL)

    return [statistics.median(timed(work)[1] for _ in range(9)) for work in (own, peer)]


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--chart", help="an SVG file to draw the query times in")
    args = parser.parse_args()

    slotlog = Slotlog(args.program, folder / "store")
    export, lines, ordered = (folder / name for name in ["a.parquet", "a.jsonl", "sorted.parquet"])
    for file, count in [(export, args.rows), (lines, args.rows // 5)]:
        options = ["--rows", count, "--seed", args.seed, "--reservations", 200]
        slotlog.call("generate", "--as-of", "2027-01-01", "--output", file, *options)
    slotlog.call("import", export)
    duck = DuckDB(folder / "duck.db", export)
    duck.save(ordered)
    by_size = (
        f"SELECT reservation_name FROM t GROUP BY 1 ORDER BY abs(count(*) - {args.rows / 200})"
    )
    name = duck.run(by_size)[0][0].as_py()

    engines = [slotlog, duck, ClickHouse(folder / "clickhouse", ordered), DataFusion(ordered)]
    times = compare_queries(engines, name, args.repeats)
    if args.chart:
        draw(times, [engine.title for engine in engines], args.chart)
    duck.connection.close()
    engines[2].session.close()
    shutil.rmtree(folder / "clickhouse")

    stored = sum(file.stat().st_size for file in (folder / "store").rglob("*.*"))
    print_header("What", "slotlog", "DuckDB", "DuckDB / slotlog")
    for what, measure in {
        "`history` from a cold start (ms)": lambda: compare_starts(
            slotlog, folder / "duck.db", name
        ),
        f"Loading {args.rows:,} rows of Parquet (s)": lambda: compare_loads(
            args.program, folder, export
        ),
        "The same Parquet, shuffled (s)": lambda: compare_loads(
            args.program, folder, shuffled(export)
        ),
        f"Loading {args.rows // 5:,} JSON lines (s)": lambda: compare_loads(
            args.program, folder, lines
        ),
        "The same lines, shuffled (s)": lambda: compare_loads(
            args.program, folder, shuffled(lines)
        ),
        "Size, against sorted zstd Parquet (MB)": lambda: (
            stored / 1e6,
            ordered.stat().st_size / 1e6,
        ),
    }.items():
        own, peer = measure()
        print_row(what, own, peer, peer / own)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
