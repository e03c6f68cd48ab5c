import json
import math
import subprocess

import pytest

from pg_jax import UserError, config
from pg_jax.training.planning import hlo, plan, report, slices
from tests.helpers import ROOT, run

# A loop of 8 / 2 turns around a 4x8x16 product and a gather that is written in two halves.
PROGRAM = """
%product (a: bf16[4,8], b: bf16[8,16]) -> f32[4,16] {
  %a = bf16[4,8]{1,0:T(8,128)(2,1)} parameter(0)
  %b = bf16[8,16]{1,0} parameter(1)
  %g.1 = bf16[8,16]{1,0} all-gather(%b), channel_id=1, replica_groups=[2,4]<=[8], dimensions={0}
  %g.2 = bf16[8,16]{1,0} all-gather(%b), channel_id=1, replica_groups=[2,4]<=[8], dimensions={0}
  ROOT %c = f32[4,16]{1,0} convolution(%a, %g.1), dim_labels=bf_io->bf
}

%body (p: (f32[4,16], s32[])) -> (f32[4,16], s32[]) {
  %i = s32[]{:T(128)} get-tuple-element(%p), index=1
  %two = s32[]{:T(128)} constant(2)
  %next = s32[]{:T(128)} add(%i, %two)
  %f = f32[4,16]{1,0} fusion(%x, %y), kind=kOutput, calls=%product
  ROOT %t = (f32[4,16]{1,0}, s32[]) tuple(%f, %next)
}

%more (p: (f32[4,16], s32[])) -> pred[] {
  %i = s32[]{:T(128)} get-tuple-element(%p), index=1
  %end = s32[]{:T(128)} constant(8)
  ROOT %lt = pred[] compare(%i, %end), direction=LT
}

ENTRY %main (image: f32[1,5,2], kernel: f32[3,2,7]) -> f32[100] {
  %image = f32[1,5,2]{2,1,0} parameter(0)
  %kernel = f32[3,2,7]{2,1,0} parameter(1)
  %c = f32[1,5,7] convolution(%image, %kernel), window={size=3 pad=1_1}, dim_labels=b0f_0io->b0f
  %w = (f32[4,16]{1,0}, s32[]) while(%start), condition=%more, body=%body
  ROOT %r = (f32[100]{0}, bf16[50]{0}) all-reduce(%u, %v), replica_groups={{0,1}}, to_apply=%add
}
"""


def test_work_is_counted_through_loops_fusions_and_padding():
    work = hlo.count(PROGRAM, 8)
    assert work.flops == 4 * (2 * 4 * 8 * 16) + 2 * (5 * 3 - 2) * 2 * 7
    assert work.collectives == {
        "all-gather": {"count": 4, "bytes_sent": 4 * 256 * 3 // 4},
        "all-reduce": {"count": 1, "bytes_sent": 500},
    }


def test_slices_have_their_published_shapes():
    names = ["v4-32", "v5p-8", "v5p-128", "v5litepod-16", "v5e-256", "v6e-32"]
    shapes = ["v4:2x2x4", "v5p:2x2x1", "v5p:4x4x4", "v5e:4x4", "v5e:16x16", "v6e:4x8"]
    assert [slices.parse(name).topology for name in names] == shapes


@pytest.mark.parametrize(
    ("tpu", "message"),
    [
        ("h100", "one like"),
        ("v5e-12", "8, 16"),
        ("h100-0", "from 1 to"),
        ("a100-3", "row_multiple"),
    ],
)
def test_mistakes_are_refused(tpu, message):
    with pytest.raises(UserError, match=message):
        plan.make(config.load("lm:paper"), tpu)


@pytest.fixture(scope="module")
def tpu_compiler():
    """Some package indexes do not offer it. Any other failure to install is a failure."""
    command = [ROOT / "launch/install.sh", "tpu", ".venv-tpu"]
    done = subprocess.run(command, capture_output=True, text=True)
    if "libtpu was not found in the package registry" in " ".join(done.stderr.split()):
        pytest.skip("the package index does not offer libtpu, so no TPU program was compiled")
    assert done.returncode == 0, done.stderr


def compiled(name, settings):
    """Repeated layers take the compiler minutes, so the tests keep one of each."""
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    command = ["launch/plan.sh", f"--config={name}", "--topology=v5e-16", "--format=json"]
    return json.loads(run(*command, *flags, cwd=ROOT))


@pytest.mark.slow
def test_the_language_model_compiles_for_a_tpu_and_its_counts_match_the_formulas(tpu_compiler):
    facts = compiled("lm:paper", {"train.monolingual_steps": 0, "model.layers": 1})
    (stage,) = facts["stages"]
    assert stage["batch"] == [768, 200]  # 131,072 tokens are 2.51 times 256 rows of 204.
    weights, tokens, size = 12 * 768**2 + 832 * 50_000, 768 * 204, 4 * facts["parameters"]
    assert stage["flops"] == pytest.approx(tokens * (6 * weights + 12 * 768 * 204), rel=0.02)
    assert stage["least_seconds"]["compute"] == pytest.approx(stage["flops"] / 16 / 197e12)
    assert stage["memory_bytes"]["state_and_batch"] == pytest.approx(3 * size, rel=0.05)
    sent = sum(kind["bytes_sent"] for kind in stage["collectives"].values())
    assert size * 15 / 16 < sent  # Every gradient is summed, in bfloat16 at the least.
    assert "of 16 GiB a chip" in report.as_text(facts) and facts["fits"]


@pytest.mark.slow
def test_the_gan_compiles_for_a_tpu(tpu_compiler):
    facts = compiled("mcwgan:paper", {"train.likelihood_steps": 0, "critic.block_layers": 1})
    (stage,) = facts["stages"]
    assert facts["fits"] and "all-reduce" in stage["collectives"]
    assert math.prod(stage["batch"]) * 6 * 30_000 * 300 < stage["flops"]  # The logits alone.


@pytest.mark.slow
def test_a_model_that_is_too_large_is_told_so(tpu_compiler):
    facts = compiled(
        "lm:tiny", {"train.batch_tokens": 2**30, "train.row_multiple": 16, "model.layers": 1}
    )
    assert not facts["fits"] and "does not fit" in report.as_text(facts)
