"""Checks of the devices, and of the links between them."""

import os

import jax
import jax.numpy as jnp
import numpy as np

from pg_jax.errors import ReportedError
from pg_jax.parallel import hosts, sharding


def require_on_every_host(holds: bool, otherwise: str) -> None:
    """All hosts fail together, or the sound ones would go on to wait for the other."""
    if hosts.any_host(not holds):
        raise ReportedError("see another host's log." if holds else otherwise)


def devices() -> str:
    first, asked = jax.devices()[0], os.environ.get("JAX_PLATFORMS") or "cpu"
    # Once the CPU is allowed too, JAX passes over a GPU that it cannot see.
    require_on_every_host(
        first.platform != "cpu" or asked.startswith("cpu"),
        f"JAX_PLATFORMS is {asked}, but JAX found only the CPU. Check the driver and the install.",
    )
    count = jax.process_count()
    found = f"{jax.device_count()} x {first.device_kind} on {count} host{'s' * (count > 1)}"
    return f"{found}, JAX {jax.__version__}" + "; no accelerator" * (first.platform == "cpu")


def collective() -> str:
    """Each device holds a row of its own, and all must end with the sum of the rows."""
    mesh = sharding.mesh_of(jax.devices())
    rows_DxN = np.random.default_rng(0).integers(0, 1000, (mesh.size, 4096), np.int32)
    add_up = jax.jit(lambda x: jnp.sum(x, axis=0), out_shardings=sharding.replicated(mesh))
    total_N = add_up(sharding.from_every_host(rows_DxN, sharding.by_row(mesh)))
    expected_N = rows_DxN.sum(axis=0)
    wrong = [s.device.id for s in total_N.addressable_shards if (s.data != expected_N).any()]
    require_on_every_host(
        not wrong, f"a sum over all devices is wrong on device {', '.join(map(str, wrong))}."
    )
    return "every device has the right sum over all devices"
