import html
import re

from tensorboard.plugin_util import markdown_to_safe_html

from pg_jax.training import tensorboard

TEXT = "a | b <img src=x> *c* ![d](e) `f` &amp; \\"


def test_users_text_stays_text_when_tensorboard_renders_it():
    page = markdown_to_safe_html(tensorboard.table(["Input", "Output"], [[TEXT, "x"]]))
    assert list(map(html.unescape, re.findall("<td>([^<]*)</td>", page))) == [TEXT, "x"]
    page = markdown_to_safe_html(tensorboard.verbatim(TEXT))
    assert html.unescape(re.fullmatch("<pre><code>([^<]*)\n</code></pre>", page)[1]) == TEXT
