"""Writes the reference implementation's answers into the files of tests/slt/reference.

To add cases, put queries in a paragraph of their own, one on each line, and run this on the file.
"""

import pathlib
import sys

from reference import SLT, Reference, Refused, is_ordered


def record(reference, sql):
    try:
        rows = reference.rows(sql)
    except Refused as refusal:
        print(f"{sql}\n    {str(refusal).splitlines()[0]}")
        return f"query error\n{sql}"
    if is_ordered(sql) or len(rows) < 2:
        return "\n".join(["query T", sql, "----", *rows])
    return "\n".join(["query T rowsort", sql, "----", *sorted(rows)])


def main():
    reference = Reference()
    for path in list(map(pathlib.Path, sys.argv[1:])) or sorted(SLT.glob("reference/*.slt")):
        paragraphs = []
        for paragraph in path.read_text().strip().split("\n\n"):
            lines = paragraph.splitlines()
            if paragraph.startswith("#"):
                paragraphs.append(paragraph)
            else:
                queries = lines[1:2] if paragraph.startswith("query ") else lines
                paragraphs += [record(reference, sql) for sql in queries]
        path.write_text("\n\n".join(paragraphs) + "\n")


if __name__ == "__main__":
    main()
