"""Accuracy against the number of terms, as a table and a plot."""

from pathlib import Path

from unbundle.bench import DIM, GOAL, SIZES
from unbundle.bench.peers import LIBRARY_PEERS, NUMPY_PEERS, as_method
from unbundle.bench.trials import Method, ours, run_trial
from unbundle.support.display import Table
from unbundle.support.progress import make_progress_bar
from unbundle.support.storage import replace_atomically

LOADS = (1, 2, 4, 6, 8, 10, 12, 16, 20, 24, 28, 32, 34, 36, 38, 40, 44)
LOST = 0.7
"""A curve ends once it is below this, since failures are slow."""

RESONATORS = "refine, resonators only"
LAST_RESONATOR_LOAD = 36
"""Their failures take seconds each, so their curve ends sooner."""

OURS = {
    "refine (default; N not given)": ours(),
    RESONATORS: ours(proposer="resonator"),
    "mixed, W=4, L=N": ours(given=True, method="mixed"),
}

Curves = dict[str, dict[int, float]]


def methods(libraries: bool) -> dict[str, Method]:
    peers = NUMPY_PEERS | (LIBRARY_PEERS if libraries else {})
    return OURS | {name: as_method(peer) for name, peer in peers.items()}


def measure(methods: dict[str, Method], queries: int, seed: int) -> Curves:
    curves: Curves = {name: {} for name in methods}
    for terms in make_progress_bar(LOADS, unit=" loads"):
        for name, curve in curves.items():
            slow = name == RESONATORS and terms > LAST_RESONATOR_LOAD
            if min(curve.values(), default=1) >= LOST and not slow:
                curve[terms] = run_trial(methods[name], SIZES, DIM, terms, queries, seed).accuracy
    return curves


def tabulate(curves: Curves, queries: int) -> Table:
    rows = [
        [terms, *(f"{curve[terms]:.1%}" if terms in curve else "" for curve in curves.values())]
        for terms in LOADS
    ]
    return Table(f"Accuracy, over {queries:,} queries for each N", ("N", *curves), rows)


def plot(curves: Curves, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.4), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.axhline(100 * GOAL, color="0.6", linewidth=0.8, label=f"{GOAL:.0%}")
    for name, curve in curves.items():
        style = {"lw": 2.2, "ms": 4.5, "zorder": 3} if name in OURS else {"ls": "--", "ms": 3}
        axes.plot(
            list(curve), [100 * share for share in curve.values()], marker="o", label=name, **style
        )
    axes.set(xlabel="terms in the query, N", ylabel="true terms returned (%)")
    axes.set(xlim=(0, LOADS[-1] + 1), ylim=(40, 101.5))
    axes.set_title(f"Two codebooks of {SIZES[0]} codewords, D={DIM}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    with replace_atomically(path) as draft:
        figure.savefig(draft)
