"""The shell, on a pseudo-terminal."""

import time

import pexpect

PROMPT = "slotlog> "


def open_shell(slotlog):
    place = {"cwd": slotlog.folder, "env": slotlog.env, "dimensions": (50, 100)}
    shell = pexpect.spawn(slotlog.program, ["sql"], encoding="utf-8", timeout=20, **place)
    shell.expect_exact(PROMPT)
    return shell


def enter(shell, keys, *expected):
    shell.send(keys + "\r")
    for text in [*expected, PROMPT]:
        shell.expect_exact(text)


def test_a_session(slotlog):
    slotlog.run("generate", "--rows", 2000)
    shell = open_shell(slotlog)
    enter(shell, "DECLARE kept DEFAULT 40;", "s\r\n")
    enter(shell, "SELECT '''a;\rb''' AS text,\rkept + 2 AS answer; -- done", "| a;", "42", "1 row")
    enter(shell, "SELEC 1;", "did you mean SELECT")
    enter(shell, r"\project admin-project", "\n")
    completed = "sele\t autoscale.cur\t FROM `region-*\t.inf\t.reservation_ch\t;"
    enter(shell, completed, "| current_slots |", "the first 40 rows")
    enter(shell, "SELECT * FROM slotlog.reservation_ch\t LIMIT 1;", "-[ 1 ]", "1 row")
    enter(shell, r"\d reservations", "slot_capacity", "INT64")

    count = "SELECT COUNT(*) AS n FROM `region-*`.INFORMATION_SCHEMA.RESERVATION_CHANGES;"
    enter(shell, r"\format jsonl", "\n")
    enter(shell, r"\as-of 2001-01-01", "\n")
    enter(shell, count, '{"n":0}')

    many = "UNNEST(GENERATE_ARRAY(1, 100000))"
    shell.send(f"SELECT MAX(MOD(a * b, 7)) FROM {many} a, {many} b;\r")
    time.sleep(2)
    shell.sendintr()
    shell.expect_exact("cancelled", timeout=5)
    enter(shell, "SELECT kept;", '{"kept":40}')
    shell.sendeof()
    shell.expect(pexpect.EOF)

    enter(open_shell(slotlog), "\x1b[A", "Unrecognized name: kept")
