// The clock loop around the harness of compiler.py, for circuit.py.

#include "design.cpp"

using Design = cxxrtl_design::p_top;

struct Run {
    const uint32_t *input;
    uint64_t *output;
    uint64_t last_flag;
    // What is left of each; the loop counts them down.
    uint64_t inputs, outputs, packets, cycles;
};

extern "C" {

Design *create(const char *image) {
    memory_image = image;
    return new Design;
}

void destroy(Design *top) { delete top; }

void run(Design *top, Run *run, bool reset) {
    top->p_clk.set(false);
    // True of logic without feedback between words, which then needs no falling edge.
    const bool settles_at_once = top->eval();
    top->p_rst.set(reset);
    for (; run->cycles && run->outputs && run->packets; run->cycles--) {
        top->p_ivalid.set(run->inputs != 0);
        top->p_idata.set<uint32_t>(run->inputs ? *run->input : 0);
        top->p_clk.set(false);
        top->prev_p_clk.set(false);
        if (!settles_at_once)
            top->step();
        top->p_clk.set(true);
        top->step();
        if (top->p_accepted.get<bool>()) {
            run->input++;
            run->inputs--;
        }
        if (top->p_ovalid.get<bool>()) {
            *run->output = top->p_item.get<uint64_t>();
            run->packets -= (*run->output++ & run->last_flag) != 0;
            run->outputs--;
        }
    }
}
}
