from unittest import mock

from etils import epath

from pg_jax.paraphrasing.documents.slots import rasa


def test_aliases_of_aliases_cost_no_more_than_the_files_lines(tmp_path):
    source = (
        "first: &block\n  intent: greet\n  examples: |\n    - hi there\n"
        + "all: &blocks\n"
        + "- *block\n" * 100
        + "nlu: *blocks\n" * 100
    )
    (tmp_path / "a.yml").write_text(source)
    with mock.patch.object(rasa, "_values", wraps=rasa._values) as lookups:
        file = rasa.RasaFile(epath.Path(tmp_path / "a.yml"), "")
    assert list(file.rows()) == [{"text": "hi there"}]
    assert lookups.call_count < source.count("\n")
