"""Benchmark results as JSON files in `results/`."""

import json
import os
import platform
import re
from pathlib import Path
from typing import NamedTuple

from unbundle.support.display import Table

RESULTS_DIRECTORY = Path(__file__).parent / "results"
DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


class Record(NamedTuple):
    command: str
    seed: int | None
    processor: str
    tables: list[Table]
    commit: str | None = None
    """Where the tables were measured, if they are carried over from an earlier commit."""

    def get_cell(self, row_label: str, column: str) -> str:
        """Return the cell in `column` of the first row that starts with `row_label`."""
        for table in self.tables:
            for row in table.rows:
                if row[0] == row_label and column in table.header:
                    return str(row[list(table.header).index(column)])
        raise KeyError(f"`{self.command}` recorded no row {row_label!r} with column {column!r}")


def describe_processor() -> str:
    cpu_info = Path("/proc/cpuinfo")
    match = cpu_info.exists() and re.search(r"model name\s*: (.*)", cpu_info.read_text())
    return f"{match[1] if match else platform.machine()}, {os.cpu_count()} cores"


def save_record(name: str, record: Record) -> None:
    fields = {key: value for key, value in record._asdict().items() if value is not None}
    fields["tables"] = [
        {"caption": caption, "header": list(header), "rows": [list(map(str, row)) for row in rows]}
        for caption, header, rows in record.tables
    ]
    # Each row goes on one line, so that a diff shows the rows that changed.
    text = re.sub(
        r'\[\n(?: +".*\n)+ +\]',
        lambda match: json.dumps(json.loads(match[0])),
        json.dumps(fields, indent=1),
    )
    (RESULTS_DIRECTORY / f"{name}.json").write_text(text + "\n", "utf-8")


def load_records() -> dict[str, Record]:
    records = {}
    for path in sorted(RESULTS_DIRECTORY.glob("*.json")):
        fields = {"seed": None} | json.loads(path.read_text("utf-8"))
        fields["tables"] = [Table(**table) for table in fields["tables"]]
        records[path.stem] = Record(**fields)
    return records
