import html
import json
import re
import shutil

from etils import epath
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.plugin_util import markdown_to_safe_html
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams.hparams_plugin import HParamsPlugin
from werkzeug.test import Client

from pg_jax.config import Config
from pg_jax.training import tensorboard

TEXT = "a | b <img src=x> *c* ![d](e) `f` &amp; \\"


def test_users_text_stays_text_when_tensorboard_renders_it():
    page = markdown_to_safe_html(tensorboard.table(["Input", "Output"], [[TEXT, "x"]]))
    assert list(map(html.unescape, re.findall("<td>([^<]*)</td>", page))) == [TEXT, "x"]
    page = markdown_to_safe_html(tensorboard.verbatim(TEXT))
    assert html.unescape(re.fullmatch("<pre><code>([^<]*)\n</code></pre>", page)[1]) == TEXT


def train(folder, start, losses, **keys):
    with tensorboard.writing(epath.Path(folder), start, Config({"optimizer": keys})) as writer:
        for step, loss in enumerate(losses, start + 1):
            writer.write_scalars(step, {"validation/loss": loss})


def hparams_table(folder):
    """{row: (hyper-parameters, metrics)}, as TensorBoard's server gives them to its HParams tab."""
    runs = EventMultiplexer().AddRunsFromDirectory(str(folder)).Reload()
    plugin = HParamsPlugin(TBContext(data_provider=MultiplexerDataProvider(runs, str(folder))))
    request = {"allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 10}
    answer = Client(plugin.get_plugin_apps()["/session_groups"]).post(data=json.dumps(request))
    return {
        row["name"]: (row["hparams"], [metric["value"] for metric in row["metricValues"]])
        for row in answer.json["sessionGroups"]
    }


def test_the_hparams_tab_has_each_run_with_its_newest_keys_and_last_metrics(tmp_path):
    train(tmp_path / "a", 0, [9, 8], name="lion", clip=float("inf"), betas=(1, 2))
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    train(tmp_path / "resumed", 0, [9, 7, 5, 3], rate=0.5)
    train(tmp_path / "resumed", 2, [6], rate=0.25)
    keys = {"optimizer.name": "lion", "optimizer.clip": "inf", "optimizer.betas": "(1, 2)"}
    assert hparams_table(tmp_path) == {
        "a": (keys, [8]),
        "copy": (keys, [8]),
        "resumed": ({"optimizer.rate": 0.25}, [6]),
    }
