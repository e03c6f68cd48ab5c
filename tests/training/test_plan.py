import json
import math
import shutil
import subprocess
import sys

import pytest

from pg_jax import UserError, cli, config
from pg_jax.training.planning import plan, report, slices
from tests.helpers import ROOT, run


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


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setattr(slices.Slice, "has_compiler", False)


@pytest.mark.parametrize(("layout", "parts"), [("data_parallel", 1), ("fully_sharded", 16)])
def test_with_no_compiler_it_gives_the_state_and_never_says_that_it_fits(
    no_compiler, layout, parts
):
    settings = {"model.layers": "1", "train.sharding": layout}
    facts = plan.make(config.load("lm:paper", settings), "h100-16")
    # Each weight and its two moments, in float32.
    assert facts["state_bytes"] == pytest.approx(12 * facts["parameters"] / parts, rel=0.01)
    assert facts["fits"] is None and "fit" not in report.as_text(facts)


def test_a_state_larger_than_the_chips_needs_no_compiler(no_compiler, capsys):
    sizes = "--config.model.layers=1", "--config.model.inner_width=2000000000"
    assert cli.main(["plan", "--config=lm:small", "--topology=h200-8", *sizes]) == 0
    assert "It does not fit." in capsys.readouterr().out


def test_programs_cannot_be_saved_with_no_compiler(no_compiler, capsys, tmp_path):
    flags = "--config=lm:tiny", "--topology=v5e-4", f"--save-programs={tmp_path}"
    assert cli.main(["plan", *flags]) == 2 and "launch/plan.sh" in capsys.readouterr().err


def test_libtpu_is_told_not_to_ask_a_metadata_server_before_it_is_loaded(monkeypatch):
    def load(*arguments, **options):
        raise LookupError(slices.os.environ.get("TPU_SKIP_MDS_QUERY"))

    monkeypatch.setattr(slices.os, "environ", {})
    monkeypatch.setattr(slices.Slice, "has_compiler", True)
    monkeypatch.setattr(slices.topologies, "get_topology_desc", load)
    with pytest.raises(LookupError, match="1"):
        plan.make(config.load("lm:tiny"), "v5e-4")


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    """plan.sh, in a checkout of its own, which has this environment for its .venv."""
    root = tmp_path_factory.mktemp("check out")
    shutil.copytree(ROOT / "launch", root / "launch")
    shutil.copy(ROOT / "requirements.txt", root)
    (root / "launch/install.sh").write_text("#!/bin/sh")
    (root / ".venv").symlink_to(sys.prefix)
    yield root / "launch/plan.sh"
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def tpu_compiler(script):
    """Some package indexes do not offer it. Any other failure to install is a failure."""
    done = subprocess.run([script, "--topology=v5e-16", "--help"], capture_output=True, text=True)
    assert "--save-programs" in done.stdout  # With or without a compiler, plan is run.
    if "libtpu was not found in the package registry" in " ".join(done.stderr.split()):
        pytest.skip("the package index does not offer libtpu, so no TPU program was compiled")


def compiled(script, name, settings, topology="v5e-16", *flags):
    """Repeated layers take the compiler minutes, so the tests keep one of each."""
    flags += tuple(f"--config.{key}={value}" for key, value in settings.items())
    command = [script, f"--config={name}", "--topology", topology, "--format=json"]
    facts = json.loads(run(*command, *flags, cwd=ROOT))
    assert facts["compiled_for"]
    return facts


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the GPU compiler is for Linux")
def test_a_step_compiles_for_two_machines_of_h100s(script, tmp_path):
    settings = {"model.layers": 1, "train.row_multiple": 16, "train.sharding": "fully_sharded"}
    facts = compiled(script, "lm:tiny", settings, "h100-16", f"--save-programs={tmp_path}/new")
    (stage,) = facts["stages"]
    assert facts["fits"] and facts["chips"] == 16 and "all-gather" in stage["collectives"]
    assert facts["state_bytes"] <= stage["memory_bytes"]["state_and_batch"]
    per_weight_and_token = stage["flops"] / facts["parameters"] / math.prod(stage["batch"])
    assert 3 < per_weight_and_token < 12  # About six.
    assert stage["bound_seconds"] > stage["flops"] / 16 / 989e12
    assert "not a speed" in report.as_text(facts) and "stands in" not in report.as_text(facts)
    assert "cublas" in (tmp_path / "new/parallel.txt").read_text()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the GPU compiler is for Linux")
def test_on_eight_h100s_a_token_takes_no_collective_and_sorts_no_vocabulary(script, monkeypatch):
    run(script, "--topology=h100-8", "--help", cwd=ROOT)  # It installs the compiler.
    monkeypatch.setenv("PYTHONPATH", str(script.parents[1] / ".compilers/jax_plugins"))
    ways = [(4, 0, None), (0, 20, None), (0, 0, 0.9)]  # Beams, top-k and top-p.
    lines = run(sys.executable, "-m", "tests.decoding.for_h100", json.dumps(ways), cwd=ROOT)
    found = list(map(json.loads, lines.splitlines()))
    assert [(own["programs"], own["collectives"]) for own in found] == [(4, [])] * 3
    # Only what a top-k kernel has found is sorted.
    assert [own["top_k_kernels"] for own in found] == [1, 2, 0]
    assert all(own["widest_sort"] <= 16 for own in found)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the GPU compiler is for Linux")
def test_activations_too_large_for_a_gpu_are_told_so_and_a_stand_in_is_named(script):
    sizes = {"model.layers": 1, "model.inner_width": 2**16, "train.batch_tokens": 2**20}
    facts = compiled(script, "lm:tiny", sizes, "a100-1")
    text = report.as_text(facts)
    assert facts["state_bytes"] < 2**30 and "It does not fit." in text
    assert "H100 stands in" in text and "bound" not in text


@pytest.mark.slow
def test_the_language_model_compiles_for_a_tpu_and_its_counts_match_the_formulas(
    script, tpu_compiler
):
    facts = compiled(script, "lm:paper", {"train.monolingual_steps": 0, "model.layers": 1})
    (stage,) = facts["stages"]
    assert stage["batch"] == [768, 200]  # 131,072 tokens are 2.51 times 256 rows of 204.
    weights, tokens, size = 12 * 768**2 + 832 * 50_000, 768 * 204, 4 * facts["parameters"]
    assert stage["flops"] == pytest.approx(tokens * (6 * weights + 12 * 768 * 204), rel=0.02)
    assert stage["bound_seconds"] == pytest.approx(stage["flops"] / 16 / 197e12)
    assert stage["memory_bytes"]["state_and_batch"] == pytest.approx(3 * size, rel=0.05)
    sent = sum(kind["bytes"] for kind in stage["collectives"].values())
    assert size / 2 <= sent  # Every gradient is summed, in bfloat16 at the least.
    assert "of 16 GiB a chip" in report.as_text(facts) and facts["fits"]


@pytest.mark.slow
def test_the_gan_compiles_for_a_tpu(script, tpu_compiler):
    facts = compiled(
        script, "mcwgan:paper", {"train.likelihood_steps": 0, "critic.block_layers": 1}
    )
    (stage,) = facts["stages"]
    assert facts["fits"] and "all-reduce" in stage["collectives"]
    assert math.prod(stage["batch"]) * 6 * 30_000 * 300 < stage["flops"]  # The logits alone.


@pytest.mark.slow
def test_a_model_that_is_too_large_is_told_so(script, tpu_compiler):
    facts = compiled(
        script,
        "lm:tiny",
        {"train.batch_tokens": 2**30, "train.row_multiple": 16, "model.layers": 1},
    )
    assert not facts["fits"] and "does not fit" in report.as_text(facts)
