import os

# Before JAX is imported: stay on the CPU, and keep libraries from asking for cloud metadata.
os.environ.update(JAX_PLATFORMS="cpu", TPU_SKIP_MDS_QUERY="1", NO_GCE_CHECK="true")

import hypothesis
import jax
import pytest

from pg_jax import config, experiment

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the slow tests too")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "slow" in item.keywords and not config.getoption("--all"):
            item.add_marker(pytest.mark.skip(reason="slow: runs with --all"))


@pytest.fixture(scope="session", autouse=True)
def compile_each_program_once(tmp_path_factory):
    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("compiled")))


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """lm:tiny, trained as shipped."""
    workdir = tmp_path_factory.mktemp("tiny") / "run"
    experiment.train(config.load("lm:tiny"), str(workdir))
    return workdir
