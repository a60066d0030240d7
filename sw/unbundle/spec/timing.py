"""Pipeline depths, in cycles. The gateware is built from them and the model counts with them."""

from unbundle.spec.collisions import SIGNATURE_BITS
from unbundle.spec.packets import LONG_TRAILER_WORDS
from unbundle.spec.shape import count_index_bits

PRODUCT_LATENCY = 2
"""From asking the codebook memories for a product to its word."""
MASK_LATENCY = 1 + PRODUCT_LATENCY + 1
"""From a vector operation, or a scan's read, to its word at the accumulators or the array."""
SIGN_LATENCY = MASK_LATENCY + 1
"""From a vector operation to its signs."""
PROBE_LATENCY = 2
"""From choosing a chunk of the probes to its word at the lanes."""
NOISE_LATENCY = 2
"""From drawing a noise sample to its value."""
WEIGHT_UPDATE_LATENCY = 8
"""From taking a candidate to its new weight."""
FEED_LATENCY = 3
"""From the last cycle of feeding probes to the first of scanning with them."""
RETIRE_LATENCY = 3
"""From a scan's last hit to the cycle in which the scan sequencer may act on its results."""
REWIND_LATENCY = 3
"""From rewinding the table to its first entry."""
TRAILER_LATENCY = 2
"""From the end of a reply's terms until its counts show how long its trailer is."""
TRAILER_CYCLES = TRAILER_LATENCY + LONG_TRAILER_WORDS
"""A word that a trailer leaves out still takes its cycle."""
THRESHOLD_LATENCY = 2
"""From a similarity to its activation."""
QUEUE_LATENCY = 5
"""From a scan's last activation to its first hit."""
DECISION_LATENCY = 3
"""From a team's last score to the stop decision for its iteration."""
COORDINATE_SAMPLER_LATENCY = SIGN_LATENCY + 7
"""From counting a hash trial's last element to selecting its last hash key bit."""
SIGNATURE_LATENCY = MASK_LATENCY + 2
"""From the operation on a codeword's last chunk to its signature."""


def get_weight_update_interval(chunks: int) -> int:
    """From one candidate to the next. A narrow core has no registers for several at once."""
    return WEIGHT_UPDATE_LATENCY if chunks >= WEIGHT_UPDATE_LATENCY else 1


def get_popcount_latency(bits: int) -> int:
    return count_index_bits(bits) // 2 + 2


def get_similarity_latency(lane_bits: int) -> int:
    """From reading the last chunk of a codeword to its similarity."""
    return MASK_LATENCY + get_popcount_latency(lane_bits) + 1


def get_mean_latency(fold: int) -> int:
    """From the last chunk of a measurement to its mean."""
    return MASK_LATENCY + 1 + count_index_bits(fold) + 2


LOOKUP_LATENCY = 8 + get_popcount_latency(SIGNATURE_BITS) + 1
"""From counting a probe-side product to the offer of its collision."""
BITMAP_LATENCY = 7
"""From counting a group of probe-side products to their buckets' occupancy bits."""


def get_bitmap_filter_latency(stride: int) -> int:
    """The delay that the occupancy bitmaps add before the first lookup of a partition."""
    return BITMAP_LATENCY + get_popcount_latency(stride) + 5 if stride > 1 else 0
