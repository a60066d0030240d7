"""The query sampler: bipolar sub-queries from the residual, and random initial estimates."""

from unbundle.model.engine.lfsr import generate_mask
from unbundle.model.engine.machine import Machine
from unbundle.model.engine.vectors import add_masked, store_signs
from unbundle.spec.arrays import Bits
from unbundle.spec.settings import DITHER_PLANES, Settings
from unbundle.spec.shape import UNIT
from unbundle.support.jit import jit_inline


@jit_inline
def sample_sub_queries(m: Machine, settings: Settings, negate: int, team: int) -> None:
    factors, chunks = m.params.factors, m.params.chunks
    m.reg.clock += 1
    for member in range(team):
        if settings.dither:
            _sample_by_magnitude(m, settings.dither, negate, m.resonator_vectors[member, factors])
        else:
            generate_mask(m)
            store_signs(m, m.residual, negate, m.resonator_vectors[member, factors], m.reg.clock)
        m.reg.clock += chunks
        for factor in range(factors if settings.resonate else 0):
            generate_mask(m)
            m.scratch[:] = 0
            store_signs(m, m.scratch, 0, m.resonator_vectors[member, factor], m.reg.clock)
            m.reg.clock += chunks
    m.reg.clock += 1


@jit_inline
def _sample_by_magnitude(m: Machine, terms: int, negate: int, out: Bits) -> None:
    """The paper's Eq. 8: the sign of the residual plus a dither that is uniform over +-N."""
    scratch = m.scratch
    for i in range(len(scratch)):
        scratch[i] = m.residual[i] - terms * UNIT
    for plane in range(DITHER_PLANES):
        generate_mask(m)
        add_masked(scratch, m.mask, 2 * terms << plane)
    m.mask[:] = -1
    store_signs(m, scratch, negate, out, m.reg.clock + DITHER_PLANES * m.params.chunks)
    # The core dithers the residual itself, and then takes the dither out again.
    m.reg.clock += 2 * DITHER_PLANES * m.params.chunks
