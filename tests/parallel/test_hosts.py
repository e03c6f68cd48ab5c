import pytest
from jax._src import clusters

from pg_jax import UserError
from pg_jax.parallel import hosts
from pg_jax.parallel.hosts import Cluster


@pytest.mark.parametrize(
    ("chips", "env", "expected"),
    [
        (0, {}, None),
        (0, {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "8"}, None),  # In an allocation, with no srun.
        (0, {"SLURM_STEP_NUM_TASKS": "1"}, None),
        (
            0,
            {"SLURM_STEP_NUM_TASKS": "8"},
            {"cluster_detection_method": "slurm", "local_device_ids": None},
        ),
        (4, {}, {}),
        (4, {"JAX_PLATFORMS": "tpu"}, {}),
        (4, {"JAX_PLATFORMS": "cpu"}, None),
        (4, {"TPU_SKIP_MDS_QUERY": "1", "TPU_WORKER_HOSTNAMES": "localhost"}, None),
        (4, {"TPU_SKIP_MDS_QUERY": "1", "TPU_WORKER_HOSTNAMES": "a,b"}, {}),
    ],
)
def test_hosts_join_by_themselves_only_on_tpus_and_under_srun(monkeypatch, chips, env, expected):
    monkeypatch.setattr(hosts.os, "environ", env)
    monkeypatch.setattr(
        hosts.hardware_utils, "num_available_tpu_chips_and_device_id", lambda: (chips, None)
    )
    assert hosts.arguments(Cluster()) == expected


def gpus_under_srun(monkeypatch, nodes, tasks, place, **env):
    """Those that JAX's own detection ends with, for the task at that place on the first node."""
    counts = {"STEP_NUM_NODES": nodes, "STEP_NUM_TASKS": nodes * tasks, "NTASKS": nodes * tasks}
    counts |= {"JOB_ID": 7, "STEP_NODELIST": "localhost", "PROCID": place, "LOCALID": place}
    monkeypatch.setattr(
        hosts.os, "environ", {f"SLURM_{k}": str(v) for k, v in counts.items()} | env
    )
    found = hosts.arguments(Cluster())
    return clusters.ClusterEnv.auto_detect_unset_distributed_params(
        None, None, None, found["local_device_ids"], found["cluster_detection_method"], None
    )[-1]


@pytest.mark.parametrize("tasks", [1, 2, 8])
def test_under_srun_every_gpu_goes_to_exactly_one_task(monkeypatch, tasks):
    eight = {"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7"}
    taken = [gpus_under_srun(monkeypatch, 4, tasks, place, **eight) for place in range(tasks)]
    assert [gpu for own in taken for gpu in own] == list(range(8))


def test_other_layouts_under_srun(monkeypatch):
    assert gpus_under_srun(monkeypatch, 2, 1, 0) == []  # JAX then hides none.
    assert gpus_under_srun(monkeypatch, 2, 8, 5, CUDA_VISIBLE_DEVICES="5") == [0]
    own = {"CUDA_VISIBLE_DEVICES": "4,5,6,7", "SLURM_GPUS_PER_TASK": "4"}
    assert gpus_under_srun(monkeypatch, 2, 2, 1, **own) == [0, 1, 2, 3]
    with pytest.raises(UserError, match="--ntasks-per-node=4"):
        gpus_under_srun(monkeypatch, 2, 3, 0, CUDA_VISIBLE_DEVICES="0,1,2,3")


def test_a_loopback_coordinator_listens_on_loopback_alone():
    assert (
        hosts.arguments(Cluster("localhost:9", 2, 0))["coordinator_bind_address"] == "localhost:9"
    )
    assert hosts.arguments(Cluster("node1:9", 2, 0))["coordinator_bind_address"] is None


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        (Cluster(process_id=0), "all three"),
        (Cluster("localhost", 2, 0), "HOST:PORT"),
        (Cluster("localhost:99999", 2, 0), "HOST:PORT"),
        (Cluster("localhost:9", 2, 2), "counts from 0"),
    ],
)
def test_wrong_flags_are_refused(cluster, message):
    with pytest.raises(UserError, match=message):
        hosts.arguments(cluster)
