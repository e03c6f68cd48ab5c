import fcntl
import os

# Before JAX is imported: stay on the CPU, and keep libraries from asking for cloud metadata.
os.environ.update(JAX_PLATFORMS="cpu", TPU_SKIP_MDS_QUERY="1", NO_GCE_CHECK="true")
# Most tests spend their time compiling, and this halves it. Long runs go without: `train_fully`.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_use_fusion_emitters=false"
)

import hypothesis
import jax
import pytest

from tests.helpers import train_fully

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the slow tests too")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "slow" in item.keywords and not config.getoption("--all"):
            item.add_marker(pytest.mark.skip(reason="slow: runs with --all"))


@pytest.fixture(scope="session")
def shared(tmp_path_factory, worker_id):
    """A folder that all of this test run's workers see."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


@pytest.fixture(scope="session", autouse=True)
def compile_each_program_once(shared):
    folder = os.environ["JAX_COMPILATION_CACHE_DIR"] = str(shared / "compiled")
    jax.config.update("jax_compilation_cache_dir", folder)


@pytest.fixture(scope="session")
def tiny_run(shared):
    """lm:tiny, trained as shipped, by whichever worker comes first."""
    with open(shared / "tiny.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (shared / "tiny").exists():
            train_fully("lm:tiny", shared / "tiny")
    return shared / "tiny"
