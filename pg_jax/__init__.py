"""Train paraphrase generators and put them to work."""

from typing import TYPE_CHECKING, Any

from pg_jax.errors import UserError

if TYPE_CHECKING:
    from pg_jax.judge.checking import check
    from pg_jax.paraphrasing.paraphraser import Paraphraser

__all__ = ["Paraphraser", "UserError", "check"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `pg-jax --help` does not wait for JAX.
    if name == "Paraphraser":
        from pg_jax.paraphrasing.paraphraser import Paraphraser

        return Paraphraser
    if name == "check":
        from pg_jax.judge.checking import check

        return check
    raise AttributeError(f"module 'pg_jax' has no attribute {name!r}")
