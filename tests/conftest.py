import fcntl
import gc
import importlib.metadata
import os
from pathlib import Path

# Before JAX is imported: stay on the CPU, and keep libraries from asking for cloud metadata.
os.environ.update(JAX_PLATFORMS="cpu", TPU_SKIP_MDS_QUERY="1", NO_GCE_CHECK="true")
# Most tests spend their time compiling, and this halves it. Long runs go without: `train_fully`.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1"
)
if importlib.metadata.version("jaxlib").startswith("0.10."):  # Later ones stop at this flag.
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
# Kept between runs. Commands would otherwise use the user's own ~/.cache/pg-jax.
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(__file__).parents[1] / ".jax_cache")
# With those flags most programs compile in under the second below which JAX would not keep them.
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
# Without bytecode, every process that a test starts would compile PyTorch or TensorFlow again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

import hypothesis
import pytest

from tests.helpers import train_fully

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# Workers take whole files in this order, and then the rest, so that neither ends long after the
# other. Only test_train.py needs `tiny_run` here: while one worker trains it, the other has
# enough to do without waiting for it.
FIRST = [
    "launch/test_quickstart.py",
    "test_benchmarks.py",
    "faults/",
    "test_train.py",
    "baselines/test_baselines.py",
    "mcwgan/",
    "training/",
    "test_extending.py",
    "test_install.py",
    "test_docs.py",
    "parallel/",
    "saved/",
    "studies/",
    "lm/test_lm.py",
    "release/",
    "launch/",
    "data/",
]
CACHE_BYTES = 2**30


def pytest_configure(config):
    """Trims the compilation cache, before any worker starts.

    JAX's own limit takes a lock, which a trainer that a test has frozen could hold. A killed one
    may leave an empty file, which JAX would never replace.
    """
    if hasattr(config, "workerinput"):
        return
    files = {file: file.stat() for file in Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).glob("*")}
    total = 0
    for file in sorted(files, key=lambda file: files[file].st_mtime, reverse=True):
        total += files[file].st_size
        if total > CACHE_BYTES or not files[file].st_size:
            file.unlink(missing_ok=True)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the slow tests too")


def place_in_line(item):
    places = (i for i, start in enumerate(FIRST) if item.nodeid.startswith(f"tests/{start}"))
    return next(places, len(FIRST))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    gc.freeze()  # Tracing sets off collections, which would walk all that was imported.
    items.sort(key=place_in_line)
    for item in items:
        if "slow" in item.keywords and not config.getoption("--all"):
            item.add_marker(pytest.mark.skip(reason="slow: runs with --all"))


@pytest.fixture(scope="session")
def shared(tmp_path_factory, worker_id):
    """A folder that all of this test run's workers see."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


@pytest.fixture(scope="session")
def tiny_run(shared):
    """lm:tiny, trained as shipped, by whichever worker comes first."""
    with open(shared / "tiny.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (shared / "tiny").exists():
            train_fully("lm:tiny", shared / "tiny")
    return shared / "tiny"
