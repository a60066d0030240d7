"""The core behind the framed protocol: all of a board's design but its clock and its port."""

from unbundle.spec.arrays import Books
from unbundle.spec.frames import Identity, hash_codebooks
from unbundle.spec.shape import Shape
from unbundle_hw.cluster.cluster import build_cores
from unbundle_hw.link.endpoint import Endpoint


class Top(Endpoint):
    """The cores behind an `Endpoint`.

    Parameters:
        shape: The core's build parameters.
        arrays: A bipolar (M, D) codebook for each factor.
        buffer_bytes: The size of the receive buffer, which bounds how far the host may run ahead.
        queue_words: As for `Endpoint`.

    Ports:
        rx (in): Encoded frames from the host. It is always ready.
        tx (out): Encoded frames to the host, with `last` on each delimiter.

    Latency: that of `Endpoint`.
    Reference: `unbundle.model.reference.packets.compute_reply`, in the frames of
        `unbundle.spec.frames`.
    """

    def __init__(
        self,
        shape: Shape,
        arrays: Books,
        *,
        buffer_bytes: int = 8192,
        queue_words: int = 0,
    ) -> None:
        identity = Identity(shape, hash_codebooks(arrays), buffer_bytes)
        super().__init__(build_cores(shape, arrays), identity, queue_words)
