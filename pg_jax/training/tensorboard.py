"""Opens a run's writer, reads its last values, and lays out text, which is shown as Markdown."""

import contextlib
import json
import string
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from etils import epath
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.util.tensor_util import make_ndarray

from pg_jax import storage
from pg_jax.config import Config, as_json, flatten
from pg_jax.data.quiet_tensorflow import import_tensorflow
from pg_jax.errors import DivergedError
from pg_jax.parallel import hosts

if TYPE_CHECKING:
    from clu.metric_writers import MetricWriter


@contextlib.contextmanager
def writing(folder: epath.Path, step: int, config: Config) -> Iterator["MetricWriter"]:
    """Only the first host writes. It begins with the config, for the Text and HParams tabs."""
    import_tensorflow()  # Or clu's writers would, with its start-up messages.
    from clu.metric_writers import MultiWriter

    from pg_jax.training.events import EventWriter

    writer = MultiWriter([EventWriter(folder, step)] if hosts.is_first_host() else [])
    writer.write_hparams(flatten(config.as_configdict()))
    text = json.dumps(as_json(config), indent=2, ensure_ascii=False)
    writer.write_texts(step, {"config": verbatim(text)})
    try:
        yield writer
    except DivergedError:
        writer.flush()  # The curves up to a divergence are the ones to look at.
        raise


def last_scalars(folder: epath.Path) -> dict[str, float]:
    """The newest value of each tag."""
    import_tensorflow()
    found = {}
    for file in storage.matching(folder, "events.out.tfevents.*"):
        with storage.local_copy(file) as local:
            for record in RawEventFileLoader(local).Load():
                for value in Event.FromString(record).summary.value:
                    if value.metadata.plugin_data.plugin_name == "scalars":
                        found[value.tag] = make_ndarray(value.tensor).item()
    return found


def verbatim(text: str) -> str:
    """An indented block keeps text as written."""
    return "\n".join("    " + line for line in text.splitlines())


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table. Punctuation becomes character references, so no cell can hold markup."""
    escapes = {ord(mark): f"&#{ord(mark)};" for mark in string.punctuation}
    cells = [[cell.translate(escapes) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *cells])
