"""The TensorBoard writer."""

from typing import Any

from etils import epath

from pg_jax.data.quiet_tensorflow import import_tensorflow


def open_writer(folder: epath.Path) -> Any:
    import_tensorflow()
    from clu.metric_writers.summary_writer import SummaryWriter

    return SummaryWriter(str(folder))


def verbatim(text: str) -> str:
    """TensorBoard reads text as Markdown; an indented block keeps it as written."""
    return "\n".join("    " + line for line in text.splitlines())
