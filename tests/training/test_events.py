from etils import epath
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from pg_jax.training.events import EventWriter


def write(folder, start, stop, value):
    writer = EventWriter(epath.Path(folder), start)
    writer.write_hparams({"value": value})
    for step in range(start + 1, stop + 1):
        writer.write_scalars(step, {"loss": value})


def points(viewer):
    return [(e.step, make_ndarray(e.tensor_proto).item()) for e in viewer.Reload().Tensors("loss")]


def test_curves_do_not_double_back_in_a_running_tensorboard_or_a_new_one(tmp_path):
    write(tmp_path, 0, 5, 1.0)
    running = EventAccumulator(str(tmp_path))
    assert len(points(running)) == 5
    write(tmp_path, 2, 4, 2.0)
    expected = [(1, 1.0), (2, 1.0), (3, 2.0), (4, 2.0)]
    assert points(running) == expected
    assert points(EventAccumulator(str(tmp_path), purge_orphaned_data=False)) == expected


def test_a_damaged_record_ends_the_file_there(tmp_path):
    write(tmp_path, 0, 3, 1.0)
    file = max(tmp_path.iterdir())
    content = bytearray(file.read_bytes())
    content[-6] ^= 1
    file.write_bytes(content)
    write(tmp_path, 3, 4, 2.0)
    assert file.stat().st_size < len(content)
    assert points(EventAccumulator(str(tmp_path))) == [(1, 1.0), (2, 1.0), (4, 2.0)]


def test_a_half_written_record_costs_only_itself(tmp_path):
    write(tmp_path, 0, 3, 1.0)
    file = max(tmp_path.iterdir())
    file.write_bytes(file.read_bytes()[:-9])
    write(tmp_path, 3, 4, 2.0)
    assert points(EventAccumulator(str(tmp_path))) == [(1, 1.0), (2, 1.0), (4, 2.0)]
