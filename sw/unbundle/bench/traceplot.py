"""A picture of one decode: its similarities, and its candidates' weights, cycle by cycle."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from unbundle.decoder import Decoder
from unbundle.results.result import QueryResult
from unbundle.search.codec import get_term_fields
from unbundle.spec.errors import UnbundleError
from unbundle.spec.events import Signal
from unbundle.spec.shape import UNIT
from unbundle.support import extras
from unbundle.support.display import format_alternatives, format_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

NAMED_TERMS = 10
"""The legend names the terms of an answer that has at most this many."""


def plot_trace(decoder: Decoder, query: Any, terms: int | None = None, **settings: Any) -> Figure:
    """Plot the model's first search for one query. The arguments are those of `decode`."""
    extras.PLOT.require()
    from matplotlib import pyplot

    result = decoder.decode(query, terms, **settings)
    if not isinstance(result, QueryResult):
        raise UnbundleError("a trace is of one query; give an array of shape (D,)")
    events = decoder.trace(query, terms, **settings)
    figure, (top, bottom) = pyplot.subplots(2, sharex=True, figsize=(9, 6), layout="constrained")
    end = int(events["cycle"].max())
    _similarities(top, events[events["signal"] == Signal.SIMILARITY], end, decoder.shape.dim)
    _weights(bottom, events[events["signal"] == Signal.WEIGHT], _keys(decoder, result))
    top.set_title(f"{result.status}: {format_count(result.counts, 'term')}")
    bottom.set(xlabel="clock cycle", xlim=(0, 1.02 * end))
    return figure


def _similarities(axes: Axes, events: NDArray[np.void], end: int, dim: int) -> None:
    axes.set_ylabel("similarity (dot product)")
    if len(events) == 0:
        return
    # Similarities go in steps of two, so bins of any other height would stripe.
    low, high = int(events["value"].min()), int(events["value"].max())
    step = 2 * (1 + (high - low) // 160)
    bins = [np.linspace(0, end, 200), np.arange(low - 1, high + 1 + step, step)]
    *_, image = axes.hist2d(events["cycle"], events["value"], bins, norm="log", cmap="viridis")
    axes.set_ylim(low - dim**0.5 / 2, high + dim**0.5 / 2)
    axes.figure.colorbar(image, cax=axes.inset_axes((1.02, 0, 0.025, 1)), label="comparisons")


def _keys(decoder: Decoder, result: QueryResult) -> dict[int, str]:
    """The answer's terms, by the key under which the trace knows them."""
    starts = get_term_fields(decoder.shape)[:-2, 0].tolist()
    return {
        sum(i << at for i, at in zip(term.indices, starts, strict=True))
        % 2**62: format_alternatives([term])
        for term in result.terms
    }


def _weights(axes: Axes, events: NDArray[np.void], answer: dict[int, str]) -> None:
    from matplotlib.collections import LineCollection

    events = events[np.argsort(events["index"], kind="stable")]
    keys, starts = np.unique(events["index"], return_index=True)
    points = np.column_stack([events["cycle"], events["value"] / UNIT])
    histories = dict(zip(keys.tolist(), np.split(points, starts[1:]), strict=False))
    kept = {name: histories.pop(key) for key, name in answer.items() if key in histories}
    axes.add_collection(LineCollection(list(histories.values()), color="0.75", linewidth=0.6))
    rest = points[~np.isin(events["index"], list(answer))]
    axes.plot(*rest.T, ".", color="0.7", markersize=3, label="dropped")
    for rank, (name, history) in enumerate(kept.items()):
        if len(kept) <= NAMED_TERMS:
            # A dollar sign in a label would start a formula.
            axes.plot(*history.T, ".-", label=name.replace("$", r"\$"))
        else:
            axes.plot(*history.T, ".-", color="C0", lw=0.8, ms=3, label=None if rank else "answer")
    axes.set_ylabel("weight of each candidate")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
