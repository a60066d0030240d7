"""The compiled simulation itself, on designs small enough to predict."""

import numpy as np

from unbundle_sim.circuit import Circuit
from unbundle_sim.compiler import CORE_STREAMS, compile_design

# `parity` feeds its own higher bits, so no order of whole words settles it in one pass.
DESIGN = """
module scan(input clk, rst, input [7:0] i__payload, input i__valid, output i__ready,
            output reg [8:0] o__payload, output reg o__valid, input o__ready);
    reg [7:0] key [0:1];
    initial begin key[0] = 0; key[1] = KEY; end
    wire [7:0] parity = i__payload ^ {parity[6:0], 1'b0};
    assign i__ready = 1;
    always @(posedge clk) begin
        o__valid <= i__valid & ~rst;
        o__payload <= {i__payload == 255, parity ^ key[i__payload[0]]};
    end
endmodule
"""


def test_feedback_between_words_settles_and_memories_load_at_run_time():
    values = np.arange(256, dtype=np.uint32)
    parity = np.bitwise_xor.reduce([values << shift & 255 for shift in range(8)])
    libraries = set()
    for key in 0x5A, 0xC3:
        read = "read_verilog -nomem2reg design"
        compiled = compile_design(DESIGN.replace("KEY", str(key)), CORE_STREAMS, read)
        libraries.add(compiled.library)
        circuit = Circuit(compiled, data_bits=8)
        circuit.send(values)
        items = circuit.run(cycles=1000, packets=1)
        np.testing.assert_array_equal(items & 255, parity ^ key * (values & 1))
        assert circuit.cycles == 257
    assert len(libraries) == 1
