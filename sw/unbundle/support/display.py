"""Results as tables, for terminals and notebooks."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

SHOWN_TERMS = 4
CONTROL_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def text(self) -> str:
        if not self.rows:
            return self.caption
        cells = [[_escape_cell(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(_measure_width, column)) for column in zip(*cells, strict=True)]
        lines = (
            "  ".join(
                cell + " " * (n - _measure_width(cell)) for cell, n in zip(row, widths, strict=True)
            )
            for row in cells
        )
        return "\n".join([self.caption, *map(str.rstrip, lines)])

    def html(self) -> str:
        def format_row(tag: str, cells: Iterable[object]) -> str:
            return (
                "<tr>" + "".join(f"<{tag}>{html.escape(str(c))}</{tag}>" for c in cells) + "</tr>"
            )

        body = "".join(format_row("td", cells) for cells in self.rows)
        return (
            f"<table><caption>{html.escape(self.caption)}</caption>"
            f"<thead>{format_row('th', self.header)}</thead><tbody>{body}</tbody></table>"
        )


def _escape_cell(cell: object) -> str:
    """Escape control characters, so that a label cannot inject terminal sequences."""
    return repr(cell) if str(cell).isspace() else str(cell).translate(CONTROL_ESCAPES)


def _measure_width(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth  # slow to import

    return wcswidth(text)


def format_count(count: int, singular: str, plural_form: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural_form or singular + 's'}"


def format_alternatives(terms: Iterable[Sequence[object]]) -> str:
    """Format equivalent terms, as in "(red, square) or (square, red)"."""
    texts = [f"({', '.join(map(str, term))})" for term in terms]
    return " or ".join(texts if len(texts) <= SHOWN_TERMS else [*texts[:SHOWN_TERMS], "others"])


def format_status_counts(statuses: Mapping[str, int]) -> str:
    """Summarize a batch, as in "3 queries: 2 exact, 1 unreliable"."""
    counts = sorted(statuses.items(), key=lambda item: -item[1])
    queries = format_count(sum(statuses.values()), "query", "queries")
    return f"{queries}: {', '.join(f'{n:,} {name}' for name, n in counts)}" if counts else queries
