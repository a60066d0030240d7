"""Result files. Each writer takes a stream of batches and holds one at a time."""

import csv
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from unbundle.files import FORMAT_VERSION, VERSION_KEY, check_version, suffix_of, unreadable
from unbundle.files.arrays import StoredArray, new_archive, open_arrays, write_blocks
from unbundle.files.tables import column_name, number, protect, read_rows, split_header
from unbundle.results.fields import PER_QUERY, PER_TERM, STATUSES, Fields
from unbundle.results.legend import Books
from unbundle.results.term_rows import term_rows
from unbundle.spec.arrays import Floats
from unbundle.spec.errors import UnbundleError
from unbundle.spec.shape import MAX_FACTORS, MAX_TERMS
from unbundle.support.storage import replace_atomically
from unbundle.vsa.codebook_file import spare_codebooks
from unbundle.vsa.codebooks import Codebooks
from unbundle.vsa.term_file import FIRST_COLUMNS, TRAILING_COLUMNS, Columns, TermList

SUFFIXES = (".csv", ".json", ".npz")
LATER_FIELDS = {"explained", "scores", "offsets"}
"""Those that the files of 0.2.0 lack."""
Record = dict[str, Any]
"""One query's result, as the JSON format has it."""


def write_results(path: Path, books: Books, batches: Iterable[Fields]) -> None:
    suffix = suffix_of(path, SUFFIXES, "result")
    spare_codebooks(path)
    if suffix == ".npz":
        _write_npz(path, books, batches)
        return
    # Without a byte order mark, spreadsheets garble other scripts.
    write, encoding = (_write_csv, "utf-8-sig") if suffix == ".csv" else (_write_json, "utf-8")
    with replace_atomically(path) as draft, draft.open("w", encoding=encoding, newline="") as file:
        write(file, books, batches)


def _write_csv(file: IO[str], books: Books, batches: Iterable[Fields]) -> None:
    writer = csv.writer(file)
    writer.writerow(["query", *map(protect, books.names), *TRAILING_COLUMNS])
    # The blank at the end is what the padding index -1 picks.
    spellings = [
        np.array([*(map(protect, labels) if labels else map(str, range(size))), ""], object)
        for labels, size in zip(books.labels, books.sizes, strict=True)
    ]
    first = 0
    for batch in batches:
        queries, terms, others = term_rows(batch)
        columns = [
            queries + first,
            *(spelling[terms[:, factor]] for factor, spelling in enumerate(spellings)),
            *(_known(column) if column.dtype.kind == "f" else column for column in others),
        ]
        writer.writerows(zip(*(column.tolist() for column in columns), strict=True))
        first += len(batch)


def _known(values: Floats) -> NDArray[Any]:
    """With None for what is absent, or was never recorded."""
    return np.where(~np.isnan(values), values, np.array(None))


def _write_json(file: IO[str], books: Books, batches: Iterable[Fields]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    file.write(f'{{"{VERSION_KEY}": {FORMAT_VERSION}, "factors": {encode(books.names)}, ')
    file.write('"results": [')
    separator, total_cycles = "\n", 0
    for batch in batches:
        for record in _records(batch):
            file.write(separator + encode(record))
            separator = ",\n"
        total_cycles += int(batch.total_cycles)
    file.write(f'\n], "total_cycles": {total_cycles}}}\n')


def _records(batch: Fields) -> Iterator[Record]:
    books = batch.books
    labels = np.empty(batch.indices.shape, object)
    for factor, own in enumerate(books.labels):
        rows = batch.indices[..., factor]
        labels[..., factor] = np.array(own, object)[rows] if own else rows
    by_query = {"status": batch.status, "cycles": batch.cycles, "iterations": batch.iterations}
    by_query |= {"explained": _known(batch.explained), "offset": batch.offsets}
    by_query["ambiguous"] = batch.ambiguous
    by_term = {"terms": labels, "indices": batch.indices, "weights": batch.weights}
    by_term["scores"] = _known(batch.scores)
    columns = {name: field.tolist() for name, field in (by_query | by_term).items()}
    for row, count in enumerate(batch.counts.tolist()):
        record = {name: columns[name][row] for name in by_query}
        record |= {name: columns[name][row][:count] for name in by_term}
        if record["ambiguous"] or getattr(books, "ambiguities", ()):
            equals = map(books.alternatives, record["indices"])
            record["alternatives"] = [list(map(books.label, others)) for others in equals]
        yield record


def _write_npz(path: Path, books: Books, batches: Iterable[Fields]) -> None:
    dtypes = {"indices": "i4", "weights": "f8", "counts": "i4", "status": "U11"}
    dtypes |= {"cycles": "i8", "iterations": "i8", "ambiguous": "?"}
    dtypes |= dict.fromkeys(("explained", "scores", "offsets"), "f8")
    with new_archive(path) as archive, ExitStack() as stack:
        # B and K are known only after the last batch, so batches wait on disk.
        spools = {
            name: stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for name in dtypes
        }
        parts = queries = width = total_cycles = 0
        for batch in batches:
            for name, spool in spools.items():
                np.save(spool, getattr(batch, name).astype(dtypes[name]))
            parts, queries = parts + 1, queries + len(batch)
            width = max(width, batch.weights.shape[1])
            total_cycles += int(batch.total_cycles)
        shapes = dict.fromkeys(PER_TERM, (queries, width)) | {
            "indices": (queries, width, len(books))
        }
        for name, spool in spools.items():
            shape = shapes.get(name, (queries,))
            blocks = _unspool(spool, parts, shape, PER_TERM.get(name, 0))
            with archive.member(name) as stream:
                write_blocks(stream, shape, dtypes[name], blocks)
        archive.add("total_cycles", total_cycles)
        archive.add("factors", books.names)


def _unspool(
    spool: IO[bytes], parts: int, shape: tuple[int, ...], padding: int
) -> Iterator[NDArray[Any]]:
    spool.seek(0)
    for _ in range(parts):
        block = np.load(spool)
        widened = np.full((len(block), *shape[1:]), padding, block.dtype)
        widened[tuple(map(slice, block.shape))] = block
        yield widened


def read_results(path: Path, books: Codebooks) -> Fields:
    read = {".csv": _read_csv, ".json": _read_json, ".npz": _read_npz}
    try:
        factors, result = read[suffix_of(path, SUFFIXES, "result")](path, books)
        if tuple(factors) != books.names or (result.indices >= books.sizes).any():
            raise UnbundleError(f"{path} is not from {books}; give the codebooks that decoded it")
        present = np.arange(result.weights.shape[1]) < result.counts[:, None]
        if ((result.indices >= 0) != present[..., None]).any():
            raise ValueError("its counts and indices disagree")
        if not np.isin(result.status, STATUSES).all() or not np.isfinite(result.weights).all():
            raise ValueError("a status or a weight is invalid")
    except OSError as error:
        raise unreadable(path, error) from error
    except (KeyError, IndexError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UnbundleError(f"{path} is not a whole result file ({cause}); decode again") from error
    return result


def _read_npz(path: Path, books: Codebooks) -> tuple[Iterable[str], Fields]:
    with open_arrays(path) as stored:
        names = {*PER_TERM, *PER_QUERY} - (set() if "explained" in stored else LATER_FIELDS)
        _check_sizes(stored, names)
        fields = {name: stored[name].read() for name in names}
        total_cycles = int(stored["total_cycles"].read())
        return stored["factors"].read_text().tolist(), Fields(
            books, **fields, total_cycles=total_cycles
        )


def _check_sizes(stored: dict[str, StoredArray], names: set[str]) -> None:
    """Before anything is expanded."""
    (queries, width), (factors,) = stored["weights"].shape, stored["factors"].shape
    if width > MAX_TERMS or factors > MAX_FACTORS or stored["status"].dtype.itemsize > 128:
        raise ValueError("an array is larger than any result's")
    stored["indices"].expect("indices", "iu", (queries, width, factors))
    for name in names & {"weights", "scores"}:
        stored[name].expect(name, "iuf", (queries, width))
    stored["total_cycles"].expect("total_cycles", "iu", ())
    for name in names & {*PER_QUERY}:
        stored[name].expect(name, "U" if name == "status" else "biuf", (queries,))


def _read_json(path: Path, books: Codebooks) -> tuple[Iterable[str], Fields]:
    document = json.loads(path.read_bytes())
    check_version(path, document[VERSION_KEY])
    factors, records = document["factors"], document["results"]
    return factors, _from_records(books, len(factors), records, int(document["total_cycles"]))


def _read_csv(path: Path, books: Codebooks) -> tuple[Iterable[str], Fields]:
    names = {"query", *map(column_name, books.names), *FIRST_COLUMNS}
    header, rows = split_header(read_rows(path, names=names), names)
    if header is None:
        raise ValueError(f"it has no header with {', '.join(sorted(names))}")
    columns = Columns(header, books)
    records: list[Record] = []
    for query, group in groupby(rows, columns.query):
        own = list(group)
        if query != str(len(records)):
            raise own[0].error(f"expected query {len(records)}; keep all rows, sorted by query")
        check_version(path, columns.other(own[0], VERSION_KEY))
        record: Record = {name: columns.other(own[0], name) for name in PER_QUERY[1:4]}
        record["indices"] = [term for row in own if (term := columns.term(row))[0] >= 0]
        record["weights"] = [columns.weight(row) for row in own if record["indices"]]
        if explained := columns.other(own[0], "explained"):
            record |= {
                "explained": number(explained),
                "offset": number(columns.other(own[0], "offset")),
            }
            record["scores"] = [
                number(columns.other(row, "score")) for row in own if record["indices"]
            ]
        records.append(record)
    return books.names, _from_records(books, len(books), records, total_cycles=0)


def _from_records(
    books: Codebooks, factors: int, records: list[Record], total_cycles: int
) -> Fields:
    counts = np.array([len(record["indices"]) for record in records], np.int64)
    terms = np.array([term for record in records for term in record["indices"]], np.int64)
    weights = np.array([weight for record in records for weight in record["weights"]], float)
    listed = TermList(terms.reshape(-1, factors), weights, np.append(0, counts.cumsum()))
    indices, weights = listed.padded(0, len(records))
    status = np.array([record["status"] for record in records], str)
    cycles = np.array([int(record["cycles"]) for record in records], np.int64)
    iterations = np.array([int(record["iterations"]) for record in records], np.int64)
    explained = np.array([record.get("explained") for record in records], float)
    offsets = np.array([record.get("offset", 0) for record in records], float)
    scores = [
        s for record in records for s in record.get("scores", [None] * len(record["indices"]))
    ]
    later = (
        explained,
        listed._replace(weights=np.array(scores, float)).padded(0, len(records))[1],
        offsets,
    )
    return Fields(books, indices, weights, counts, status, cycles, iterations, total_cycles, *later)
