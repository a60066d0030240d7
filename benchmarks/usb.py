"""Queries a second through high-speed USB, by simulated bus time.

The real driver talks to LUNA, the clock crossings and the framing through a ULPI PHY model. The
host takes no time and does not share the bus, so the rate is an upper bound.
"""

from benchmarks._command import Config, define_benchmark, format_number
from benchmarks.link import BOOKS, TERM_COUNT, record_exchange, replay_exchange
from benchmarks.post_route import LARGE_BOARD, PAPER_CLUSTER

from unbundle.host.driver import BoardDevice
from unbundle.spec.frames import Identity, hash_codebooks
from unbundle.support.display import Table
from unbundle_boards import shape_for
from unbundle_boards.resources import LINK_BUFFERS
from unbundle_hw.link.endpoint import Endpoint
from unbundle_sim.replay import Replay
from unbundle_sim.ulpi import Phy, compile_usb_board
from unbundle_sim.usb_host import UsbHost


@define_benchmark
def measure_usb(config: Config) -> list[Table]:
    shape, buffers = shape_for(LARGE_BOARD, BOOKS.sizes, BOOKS.dim), LINK_BUFFERS["usb"]
    setup, queries, replies = exchange = record_exchange(2000, config, shape)
    identity = Identity(shape, hash_codebooks(BOOKS.arrays), buffers["buffer_bytes"])
    top = Endpoint(Replay(len(setup), queries, replies), identity, buffers["queue_words"])
    host = UsbHost(Phy(compile_usb_board(top), PAPER_CLUSTER.get_clock_mhz(shape) * 1e6))
    device = BoardDevice(host, BOOKS.arrays)
    start = host.seconds
    count = replay_exchange(device, exchange)
    seconds = host.seconds - start
    byte_counts = queries.words.nbytes, replies.words.nbytes
    row = [
        f"{count:,}",
        *(f"{byte_count / count:.0f}" for byte_count in byte_counts),
        f"{sum(byte_counts) / seconds / 1e6:.1f}",
        format_number(count / seconds),
    ]
    header = ("queries", "bytes a query", "bytes a reply", "MB/s in total", "queries a second")
    return [Table(f"High-speed USB at N={TERM_COUNT} (RTL simulation)", header, [row])]
