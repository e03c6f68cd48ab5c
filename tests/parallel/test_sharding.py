import json

import jax
import pytest
from jax.sharding import AbstractMesh, PartitionSpec

from pg_jax import UserError, config
from pg_jax.parallel.sharding import make_mesh, state_shardings, with_rows_for
from tests.helpers import read_events, run_pg_jax, tiny_config, train_flags, write_toy_files

# After each real training step, prints each array's size and the sizes that the devices hold.
PRINT_SHARDS = """
import json, jax
from pg_jax.training import steps

def sizes(tree):
    return [[a.size, [s.data.size for s in a.addressable_shards]] for a in jax.tree.leaves(tree)]

def watched(*arguments, real=steps.train_step):
    compiled = real(*arguments)
    def step(*inputs):
        state, results = compiled(*inputs)
        print(json.dumps({"params": sizes(state.params), "optimizer": sizes(state.optimizer)}))
        return state, results
    return step

steps.train_step = watched
"""


def test_full_sharding_splits_the_largest_axis_that_divides():
    shapes = [jax.ShapeDtypeStruct(s, "float32") for s in [(64, 256), (64, 601), (64,), (99, 99)]]
    split, whole = (AbstractMesh(shape, ("data", "weights")) for shape in [(2, 8), (16, 1)])
    specs = [sharding.spec for sharding in state_shardings(shapes, split)]
    assert specs == [PartitionSpec(*axes) for axes in [(None, "weights"), ("weights",), (), ()]]
    assert all(s.spec == PartitionSpec() for s in state_shardings(shapes, whole))


def test_gpus_on_several_machines_make_one_mesh():
    class Gpu:
        platform, device_kind, client = "gpu", "NVIDIA H100", None

        def __init__(self, number):
            self.id, self.slice_index, self.process_index = number, number // 4, number

    gpus = list(map(Gpu, range(8)))

    def mesh(**train):
        return make_mesh(tiny_config({f"train.{k}": v for k, v in train.items()}).train, gpus)

    assert mesh().devices.T.tolist() == mesh(sharding="fully_sharded").devices.tolist() == [gpus]
    assert mesh(weight_axis=4).devices.tolist() == [gpus[:4], gpus[4:]]
    with pytest.raises(UserError, match="must divide the 8 devices"):
        mesh(weight_axis=3)
    with pytest.raises(UserError, match="only one of them"):
        mesh(weight_axis=4, sharding="fully_sharded")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """By devices and weight axis: the work directory, and the last line of `PRINT_SHARDS`."""
    folder, found = tmp_path_factory.mktemp("runs"), {}
    common = {
        "data.train": write_toy_files(folder)["data.train"],
        "train.steps": 5,
        "train.log_every": 1,
        "train.row_multiple": 16,
        "train.accumulate": 2,
        "train.precision": "float32",
        "train.eval_sentences": 0,
        "train.sample_sentences": 0,
        "model.layers": 1,
        "model.dropout": 0.1,
    }
    for devices, parts, mesh in [
        (1, 1, {}),
        (8, 1, {}),
        (8, 4, {"train.weight_axis": 4, "train.sample_sentences": 2}),
        (8, 8, {"train.sharding": "fully_sharded"}),
    ]:
        workdir = folder / f"{devices}-{parts}"
        flags = train_flags(workdir, common | mesh)
        done = run_pg_jax(*flags, devices=devices, before=PRINT_SHARDS)
        assert done.returncode == 0 and f"on {devices} x cpu" in done.stderr, done.stderr
        found[devices, parts] = workdir, json.loads(done.stdout.splitlines()[-1])
    return found


@pytest.mark.slow
def test_1_and_8_devices_give_the_same_losses(runs):
    curves = [read_events(workdir) for workdir, _ in runs.values()]
    for tag in ("train/loss", "train/gradient_norm", "validation/loss"):
        for other in curves[1:]:
            assert other[tag] == pytest.approx(curves[0][tag], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("parts", [1, 4, 8])
def test_each_device_holds_its_part_of_the_live_state(runs, parts):
    for name, arrays in runs[8, parts][1].items():
        large = [(size, shards) for size, shards in arrays if size >= 4096]
        assert sum(size for size, _ in large) > 0.9 * sum(size for size, _ in arrays), name
        for size, shards in large:
            assert shards == [size // parts] * 8, name


@pytest.mark.parametrize(("chips", "rows"), [(8, 64), (32, 64), (256, 256), (1024, 1024)])
def test_the_gans_batch_grows_only_on_a_pod_with_more_chips_than_rows(chips, rows):
    train = with_rows_for(chips, config.load("mcwgan:paper")).train
    assert train.batch_size == rows and train.row_multiple % chips == 0


def test_a_batch_that_does_not_divide_is_refused_before_any_work(tmp_path):
    done = run_pg_jax(*train_flags(tmp_path / "run", {}), devices=3)
    assert done.returncode == 2 and "config.train.row_multiple=6 or 9" in done.stderr
    assert not (tmp_path / "run").exists()
