"""Share a batch among machines with Dask, with one decoder on each worker.

    python examples/dask_cluster.py                  two workers on this computer
    python examples/dask_cluster.py tcp://HOST:8786  a running cluster

A worker with a board names it in its environment:

    UNBUNDLE_DEVICE=/dev/ttyUSB0 dask worker --nthreads 1 tcp://HOST:8786
"""

import os
import sys
from threading import Lock

import numpy as np
from dask.distributed import Client, Worker, WorkerPlugin, get_worker

import unbundle as ub


class DecoderOnWorker(WorkerPlugin):
    """Opens a worker's decoder once, also on workers that join later, and closes it at the end."""

    name = "decoder"

    def __init__(self, books: ub.Codebooks) -> None:
        self.books = books

    def setup(self, worker: Worker) -> None:
        self.decoder = ub.Decoder(self.books, os.environ.get("UNBUNDLE_DEVICE", "model"))
        self.lock = Lock()  # A board takes one batch at a time.

    def teardown(self, worker: Worker) -> None:
        self.decoder.close()


def decode_share(queries: np.ndarray) -> ub.Result:
    plugin = get_worker().plugins[DecoderOnWorker.name]
    with plugin.lock:
        return plugin.decoder.decode(queries)


def decode(client: Client, books: ub.Codebooks, queries: np.ndarray, share: int) -> ub.Result:
    """The results in the order of the queries, the same as one decoder would give."""
    client.register_plugin(DecoderOnWorker(books))
    try:
        shares = [queries[first : first + share] for first in range(0, len(queries), share)]
        return ub.Result.concatenate(client.gather(client.map(decode_share, shares, pure=False)))
    finally:
        client.unregister_worker_plugin(DecoderOnWorker.name)


if __name__ == "__main__":
    books = ub.Codebooks.random(sizes=(110, 110), dim=256, seed=0)
    queries = books.encode(np.random.default_rng(0).integers(110, size=(2000, 8, 2)))
    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(sys.argv[1]) if sys.argv[1:] else Client(**local) as client:
        print(decode(client, books, queries, share=250))
