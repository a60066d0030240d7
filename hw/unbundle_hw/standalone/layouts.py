"""The layouts between the stand-alone core's blocks."""

from amaranth import signed
from amaranth.lib import data

from unbundle.spec.packets import KEEP_LSB, PLANES_LSB, SPACING_LSB, count_plane_words
from unbundle.spec.shape import Shape
from unbundle.spec.standalone import Program


def make_sample_layout(program: Program) -> data.StructLayout:
    return data.StructLayout({"value": signed(program.sample_bits), "last": 1, "wrong_length": 1})


def make_scale_layout(program: Program) -> data.StructLayout:
    """Planes `first_plane` to `sign_plane` of a frame make its query."""
    return data.StructLayout(
        {
            "first_plane": range(program.sample_bits),
            "sign_plane": range(program.sample_bits),
            "planes": KEEP_LSB - PLANES_LSB,
            "spacing": 32 - SPACING_LSB,
            "offset": program.shape.residual_bits,
            "exponent": range(program.sample_bits),
            "uniform_parity": 1,
        }
    )


def make_frame_layout(program: Program) -> data.StructLayout:
    return data.StructLayout({"scale": make_scale_layout(program), "bank": 1, "wrong_length": 1})


def make_plane_address_layout(program: Program) -> data.StructLayout:
    return data.StructLayout(
        {
            "word": range(count_plane_words(program.shape)),
            "plane": range(program.sample_bits),
            "bank": 1,
        }
    )


def make_summary_layout(shape: Shape) -> data.StructLayout:
    """The statistics of an attempt. Each residual is a mean absolute value."""
    residual_bits = shape.residual_bits - 1
    return data.StructLayout(
        {
            "candidates": range(shape.table + 1),
            "initial_residual": residual_bits,
            "final_residual": residual_bits,
            "swept_residual": residual_bits,
            "max_weight_change": shape.weight_bits + 1,
        }
    )


def make_result_layout(program: Program) -> data.StructLayout:
    """The terms are those of the `stored_count` candidates above `keep_threshold`."""
    return data.StructLayout(
        {
            "stored_count": range(program.max_terms + 1),
            "keep_threshold": program.shape.weight_bits,
            "status": 2,
        }
    )
