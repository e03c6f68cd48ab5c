"""Compiled programs are read as a count by hand would have it."""

import sys

import pytest

from pg_jax.training.planning import hlo, roofline
from pg_jax.training.planning.hlo import Array, Collective
from tests.helpers import ROOT, run

# A loop of 8 / 2 turns around a 4x8x16 product and a gather that is written in two halves.
TPU = """
%product (a: bf16[4,8], b: bf16[8,16]) -> f32[4,16] {
  %a = bf16[4,8]{1,0:T(8,128)(2,1)} parameter(0)
  %b = bf16[8,16]{1,0} parameter(1)
  %g.1 = bf16[8,16]{1,0} all-gather(%b), channel_id=1, replica_groups=[2,4]<=[8], dimensions={0}
  %g.2 = bf16[8,16]{1,0} all-gather(%b), channel_id=1, replica_groups=[2,4]<=[8], dimensions={0}
  ROOT %c = f32[4,16]{1,0} convolution(%a, %g.1), dim_labels=bf_io->bf
}

%body (p: (f32[4,16], s32[])) -> (f32[4,16], s32[]) {
  %p = (f32[4,16]{1,0}, s32[]) parameter(0)
  %x = bf16[4,8]{1,0} constant({...})
  %y = bf16[8,16]{1,0} constant({...})
  %i = s32[]{:T(128)} get-tuple-element(%p), index=1
  %two = s32[]{:T(128)} constant(2)
  %next = s32[]{:T(128)} add(%i, %two)
  %f = f32[4,16]{1,0} fusion(%x, %y), kind=kOutput, calls=%product
  ROOT %t = (f32[4,16]{1,0}, s32[]) tuple(%f, %next)
}

%more (p: (f32[4,16], s32[])) -> pred[] {
  %p = (f32[4,16]{1,0}, s32[]) parameter(0)
  %i = s32[]{:T(128)} get-tuple-element(%p), index=1
  %end = s32[]{:T(128)} constant(8)
  ROOT %lt = pred[] compare(%i, %end), direction=LT
}

ENTRY %main (image: f32[1,5,2], kernel: f32[3,2,7]) -> f32[100] {
  %image = f32[1,5,2]{2,1,0} parameter(0)
  %kernel = f32[3,2,7]{2,1,0} parameter(1)
  %c = f32[1,5,7] convolution(%image, %kernel), window={size=3 pad=1_1}, dim_labels=b0f_0io->b0f
  %start = (f32[4,16]{1,0}, s32[]) parameter(2)
  %w = (f32[4,16]{1,0}, s32[]) while(%start), condition=%more, body=%body
  %u = f32[100]{0} parameter(3)
  %v = bf16[50]{0} parameter(4)
  ROOT %r = (f32[100]{0}, bf16[50]{0}) all-reduce(%u, %v), replica_groups={{0,1}}
}
"""
# Three turns of a product, then a kernel that writes one row, one that reads one, and a gather.
GPU = """
%body (p: bf16[4096,4096]) -> bf16[4096,4096] {
  %p = bf16[4096,4096]{1,0} parameter(0)
  ROOT %g = (bf16[4096,4096]{1,0}, s8[999]{0}) custom-call(%p, %p), custom_call_target="__cublas$gemm", backend_config={"lhs_contracting_dimensions":["1"]}
}

%write (all: f32[900,1000], row: f32[1,1000]) -> f32[900,1000] {
  %all = f32[900,1000]{1,0} parameter(0)
  %row = f32[1,1000]{1,0} parameter(1)
  ROOT %u = f32[900,1000]{1,0} dynamic-update-slice(%all, %row)
}

%read (all: f32[900,1000]) -> f32[1000] {
  %all = f32[900,1000]{1,0} parameter(0)
  %flat = f32[900000]{0} bitcast(%all)
  ROOT %s = f32[1000]{0} slice(%flat), slice={[0:1000]}
}

ENTRY %main (a: bf16[4096,4096], all: f32[900,1000], row: f32[1,1000]) -> f32[8000] {
  %a = bf16[4096,4096]{1,0} parameter(0)
  %all = f32[900,1000]{1,0} parameter(1)
  %row = f32[1,1000]{1,0} parameter(2)
  %w = bf16[4096,4096]{1,0} while(%a), body=%body, backend_config={"known_trip_count":{"n":"3"}}
  %f = f32[900,1000]{1,0} fusion(%all, %row), kind=kLoop, calls=%write
  %r = f32[1000]{0} fusion(%f), kind=kLoop, calls=%read
  %s = (f32[1000]{0}, f32[8000]{0}) all-gather-start(%r), channel_id=1, dimensions={0}
  ROOT %d = f32[8000]{0} all-gather-done(%s)
}
"""  # noqa: E501
ON_CPUS = """
import jax
from jax.sharding import PartitionSpec as P
jax.config.update("jax_num_cpu_devices", 4)
jax.set_mesh(jax.make_mesh((4,), ("rows",)))

@jax.shard_map(out_specs=P("rows"))
def turns(x):
    def turn(x, _):
        return x * jax.lax.all_gather(x, "rows", tiled=True).sum(), None
    return jax.lax.scan(turn, x, length=5)[0]

print(jax.jit(turns).lower(jax.numpy.ones((8, 3), out_sharding=P("rows"))).compile().as_text())
"""


def test_a_tpus_work_is_counted_through_loops_fusions_and_padding():
    assert roofline.flops(TPU) == 4 * (2 * 4 * 8 * 16) + 2 * (5 * 3 - 2) * 2 * 7
    gather, total = hlo.collectives(TPU)
    assert gather == Collective("all-gather", [Array("bf16", (8, 16))], 4)
    assert total.kind == "all-reduce" and hlo.size(total.arrays) == 500


def test_each_kernel_takes_the_longer_of_its_arithmetic_and_its_traffic():
    products, rows = 3 * 2 * 4096**3, 4 * 4000
    assert roofline.flops(GPU) == products
    expected = products / 790e12 + rows / 3e12
    assert roofline.seconds_on_an_h100(GPU) == pytest.approx(expected, rel=1e-9)
    assert hlo.collectives(GPU) == [Collective("all-gather", [Array("f32", (8000,))], 1)]


def test_a_real_programs_collectives_are_found_inside_its_loop():
    text = run(sys.executable, "-c", ON_CPUS, cwd=ROOT)
    assert hlo.collectives(text) == [Collective("all-gather", [Array("f32", (8, 3))], 5)]
