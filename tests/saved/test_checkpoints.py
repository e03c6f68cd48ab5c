"""A checkpoint that was saved can be read, wherever it is and whatever lies beside it."""

import asyncio
import contextlib
import json
import shutil
import string

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from etils import epath
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pg_jax import UserError
from pg_jax.errors import StorageError
from pg_jax.method import State
from pg_jax.saved import checkpoints, stored_arrays
from pg_jax.saved.workdir import Workdir

PIECES = [*string.punctuation.replace("/", ""), *" \n\té猫🦀\udce9", "lr", "%20", ".__lock", ".zip"]


def state_at(step):
    return State(jnp.array(step), {"w": jnp.arange(4.0) + step}, {"m": jnp.ones(2)})


def save(folder, *steps, keep=1):
    with contextlib.closing(checkpoints.Checkpoints(epath.Path(folder), keep)) as saver:
        for step in steps:
            saver.save(step, state_at(step))
    return epath.Path(folder)


@settings(max_examples=25)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join))
@example("lr=[1e-3]")
@example(".orbax-checkpoint-tmp")
@example("""!"#$%&'()+,-.:;<=>@]^_`{|}~ é猫🦀""")
def test_any_path_is_refused_or_holds_checkpoints(tmp_path_factory, name):
    workdir = Workdir(tmp_path_factory.mktemp("runs") / f"run{name}")
    try:
        workdir.require_ours_or_empty()
    except UserError as error:
        assert "Checkpoints cannot be kept" in str(error) and not workdir.root.exists()
        return
    folder, state = save(workdir.checkpoints, 1), state_at(1)
    assert checkpoints.saved_steps(folder) == [1]
    places = jax.tree.map(lambda array: array.sharding, state)
    restored = checkpoints.restore(folder / "1", jax.eval_shape(lambda: state), places)
    assert restored.params["w"].tolist() == [1, 2, 3, 4]


def test_a_first_checkpoint_that_cannot_be_read_back_stops_the_run_and_costs_no_other(tmp_path):
    # Orbax itself writes an unreadable one in this path, and says nothing.
    folder = save(tmp_path / "run/checkpoints", 1).parent.rename(tmp_path / "lr=[1e-3]")
    with pytest.raises(StorageError, match="cannot be read back"):
        save(folder / "checkpoints", 2)
    assert checkpoints.saved_steps(folder / "checkpoints") == [1]
    assert dict(stored_arrays.read(folder / "checkpoints/1", "params"))["w"][0] == 1


def test_only_the_newest_are_kept_from_the_first_save_on(tmp_path):
    assert checkpoints.saved_steps(save(tmp_path, 1, 2, 3, keep=2)) == [2, 3]
    assert checkpoints.saved_steps(save(tmp_path, 4, keep=2)) == [3, 4]


def test_the_users_own_folders_are_neither_read_nor_deleted(tmp_path):
    folder = save(tmp_path, 1)
    names = ["backup_20270102", "1.bak", "007", "1 copy", "²", "old.orbax-checkpoint-tmp"]
    for name in [*names, "5.orbax-checkpoint-tmp"]:
        shutil.copytree(tmp_path / "1", tmp_path / name)
    (tmp_path / "9").write_text("a file")
    assert checkpoints.saved_steps(folder) == [1]
    assert checkpoints.saved_steps(save(folder, 2, 3)) == [3]
    assert {path.name for path in tmp_path.iterdir()} == {*names, "3", "9"}


def test_any_optimisers_state_is_read_by_name_and_has_one_digest_on_disk_and_in_memory(tmp_path):
    """Adafactor's fields are not in alphabetical order, and a list's tenth place sorts as text."""
    params = {"w": [jnp.full((2, 3), i, jnp.bfloat16) for i in range(12)]}
    moments = optax.adafactor(0.1, min_dim_size_to_factor=2).init(params)
    leaves, structure = jax.tree.flatten(moments)
    state = State(jnp.array(1), params, structure.unflatten(x + i for i, x in enumerate(leaves)))
    with contextlib.closing(checkpoints.Checkpoints(epath.Path(tmp_path), 1)) as saver:
        saver.save(1, state)
    checkpoint = epath.Path(tmp_path / "1")
    rest = dict(stored_arrays.read(checkpoint, "rest"))
    assert len(rest) == len(leaves) + 1
    np.testing.assert_array_equal(rest["optimizer/0/v_row/w/11"], state.optimizer[0].v_row["w"][11])
    assert stored_arrays.shapes(checkpoint, "params") == {f"w/{i}": (2, 3) for i in range(12)}
    assert stored_arrays.digest(checkpoint) == checkpoints.digest(state)


def test_arrays_can_be_read_where_an_event_loop_runs_as_in_a_notebook(tmp_path, caplog):
    async def cell():
        return dict(stored_arrays.read(folder / "1", "params"))

    folder = save(tmp_path, 1)
    assert asyncio.run(cell())["w"].tolist() == [1, 2, 3, 4]
    assert caplog.text == ""  # Orbax warns of much that is no fault.


@pytest.mark.parametrize("sums", [lambda s: [s[0] + 1], lambda s: [*s, 0]], ids=["other", "more"])
def test_arrays_that_do_not_match_their_checksums_are_damage(tmp_path, sums):
    file = save(tmp_path, 1) / "1/checksums/metadata"
    file.write_text(json.dumps({"params": sums(json.loads(file.read_text())["params"])}))
    with pytest.raises(stored_arrays.DamagedError, match="do not match their checksums"):
        list(stored_arrays.read(epath.Path(tmp_path / "1"), "params"))


@pytest.mark.parametrize("lost", ["", "_METADATA", "manifest.ocdbt"])
def test_a_lost_file_is_damage(tmp_path, lost):
    (save(tmp_path, 1) / "1/params" / lost).rename(tmp_path / "elsewhere")
    with pytest.raises(stored_arrays.DamagedError, match="cannot be read"):
        list(stored_arrays.read(epath.Path(tmp_path / "1"), "params"))


@pytest.mark.parametrize("call", ["metadata", "deserialize"])
def test_a_failure_of_the_storage_is_not_damage(tmp_path, monkeypatch, call):
    async def fail(*_):
        raise ValueError("UNAVAILABLE: HTTP 503")

    folder = save(tmp_path, 1)
    monkeypatch.setattr(f"orbax.checkpoint.type_handlers.NumpyHandler.{call}", fail)
    with pytest.raises(StorageError, match="cannot be read just now"):
        list(stored_arrays.read(folder / "1", "params"))
