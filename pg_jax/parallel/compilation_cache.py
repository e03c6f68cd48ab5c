"""Saves compiling time, chiefly by keeping programs between runs in the user's cache folder."""

import contextlib
import os
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

from pg_jax.parallel import hosts

# On a CPU, this pass makes three kernels of each sum. A layer compiles much sooner without it.
QUICK_TO_COMPILE = {"xla_disable_hlo_passes": "tree_reduction_rewriter"}


def cache_folder() -> str:
    """Where JAX keeps them. It is empty if JAX keeps none."""
    return jax.config.values["jax_compilation_cache_dir"] or ""


def keep_compiled_programs(on_every_host: bool = False) -> None:
    """A cache that the user has set up stays as it is.

    Only the first of several hosts writes. So they use the folder only if all ask, and all see it.
    """
    if cache_folder() or (jax.process_count() > 1 and not on_every_host):
        return
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "pg-jax")
    with contextlib.suppress(OSError, RuntimeError):  # With no home to write to, it starts slowly.
        folder = folder.expanduser()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if hosts.all_can_use(folder):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        compilation_cache.reset_cache()  # JAX may have compiled something, and settled on none.
