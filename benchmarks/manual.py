"""Writes the recorded tables into the manual: `python -m benchmarks.manual`.

A region starts with the line `<!-- results: NAME -->` and ends with `<!-- end -->`. NAME is a
benchmark, `headline` for the README's table, or `processors`.
"""

import re
from collections.abc import Iterable

from benchmarks._records import DOCS_DIRECTORY, Record, load_records

from unbundle.support.display import Table

PAGES = [DOCS_DIRECTORY.parent / "README.md", *sorted(DOCS_DIRECTORY.glob("*.md"))]
REGION = re.compile(r"^<!-- results: ([\w-]+) -->\n.*?^<!-- end -->$", re.DOTALL | re.MULTILINE)
CELL_REFERENCE = re.compile(r"\{(.+?)\|(.+?)\|(.+?)\}")
"""{benchmark|row label|column}"""
HEADLINE_ROWS = [
    (
        "terms decoded above 99% accuracy",
        "model",
        "{capacity|clean|capacity}",
        "{table1|mixed, W=4, L=N|paper} in the paper",
    ),
    (
        "queries a second on one processor core, 8 terms",
        "model",
        "{speed|`refine`|N=8}",
        "{speed|greedy with refit|N=8} for greedy with refit in NumPy",
    ),
    ("the same, 24 terms", "model", "{speed|`refine`|N=24}", "{speed|greedy with refit|N=24}"),
    (
        "queries a second on an ECPIX-5, 8 terms",
        "RTL simulation, post-route clock",
        "{core|110^2, D=256, N=8|queries a second}",
        "",
    ),
    (
        "the same, 24 terms",
        "RTL simulation, post-route clock",
        "{core|110^2, D=256, N=24|queries a second}",
        "",
    ),
    (
        "frames a second in the stand-alone core, 8 terms in noise",
        "RTL simulation, post-route clock",
        "{standalone|N=8, sigma 1|frames a second}",
        "",
    ),
    (
        "milliseconds for 8 terms among a trillion products (100^6, D=4,096)",
        "model",
        "{spaces|100^6, D=4,096, N=8|ms a query}",
        "",
    ),
]


def render_row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |"


def render_table(table: Table) -> str:
    lines = map(render_row, [table.header, ["---"] * len(table.header), *table.rows])
    return (f"*{table.caption}*\n\n" if table.caption else "") + "\n".join(lines)


def render_headline(records: dict[str, Record]) -> str:
    def resolve_reference(match: re.Match[str]) -> str:
        name, row_label, column = match.groups()
        return records[name].get_cell(row_label, column) if name in records else "not recorded"

    rows = [[CELL_REFERENCE.sub(resolve_reference, cell) for cell in row] for row in HEADLINE_ROWS]
    return render_table(Table("", ("", "source", "unbundle", "baseline"), rows))


def render_region(name: str, records: dict[str, Record]) -> str:
    if name == "headline":
        return render_headline(records)
    if name == "processors":
        processors = sorted({record.processor for record in records.values() if not record.commit})
        return f"Processor: {'; '.join(processors)}."
    if name not in records:
        return f"Not recorded: run `python -m benchmarks --record {name}`."
    record = records[name]
    origin = f", at commit {record.commit}" if record.commit else ""
    return "\n\n".join([*map(render_table, record.tables), f"`{record.command}`{origin}"])


def render_page(text: str, records: dict[str, Record]) -> str:
    def replace_region(match: re.Match[str]) -> str:
        return f"<!-- results: {match[1]} -->\n\n{render_region(match[1], records)}\n\n<!-- end -->"

    return REGION.sub(replace_region, text)


def main() -> None:
    records = load_records()
    for page in PAGES:
        page.write_text(render_page(page.read_text("utf-8"), records), "utf-8")


if __name__ == "__main__":
    main()
