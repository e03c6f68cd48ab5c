"""Each real builder's feature spec, filled with our own records; and our builder, end to end."""

import functools
import http.server
import threading
import zipfile

import numpy as np
import pytest

from pg_jax import UserError, config
from pg_jax.data import readers
from pg_jax.data.examples import Example
from pg_jax.data.formats import datasets

ARTICLE = "\n_START_ARTICLE_\nRío\n_START_PARAGRAPH_\nEs largo. Es ancho._NEWLINE_Es azul.\n"
SPANISH = [Example("", text, "es", "es") for text in ("Es largo.", "Es ancho.", "Es azul.")]
COCO = {"image": np.zeros((2, 2, 3), np.uint8), "image/filename": "a.jpg", "image/id": 7}


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))


@pytest.mark.parametrize(
    ("name", "records", "expected"),
    [
        (
            "glue/qqp",
            [{"idx": i, "question1": "a", "question2": "b", "label": i - 1} for i in (0, 1)],
            [Example("a", "b", "en", "en", "0")],
        ),
        (
            "coco_captions",
            [COCO | {"objects": [], "captions": [{"id": 1, "text": t} for t in "ab"]}],
            [Example(*sides, "en", "en", "1", "7") for sides in ("ab", "ba")],
        ),
        (
            "tatoeba/tatoeba_es",
            [
                {"source_language": "es", "source_sentence": "Sí."}
                | {"target_language": "en", "target_sentence": "Yes."}
            ],
            [Example("Sí.", "Yes.", "es", "en")],
        ),
        ("wmt19_translate/zh-en", [{"zh": "是", "en": "Yes"}], [Example("Yes", "是", "en", "zh")]),
        ("wiki40b/es", [{"text": ARTICLE, "version_id": "1", "wikidata_id": "Q"}], SPANISH),
        (
            "wikipedia/20230601.es",
            [{"title": "Río", "text": "Es largo. Es ancho.\n\nEs azul."}],
            SPANISH,
        ),
    ],
)
def test_a_real_builders_records_become_examples(name, records, expected):
    real = datasets._builder(f"tfds:{name}")
    datasets._tfds().dataset_builders.store_as_tfds_dataset(
        real.name,
        real.version,
        real.info.features,
        {"train": list(enumerate(records))},
        config=real.builder_config,
        data_dir=real.data_dir_root,
    )
    assert list(readers.read(f"tfds:{name}", content="any")) == expected


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a corpus on a loopback server, laid out as OPUS has it."""
    datasets._tfds()
    from pg_jax.data.formats import opus

    def publish(corpus, release, texts):
        pair = "-".join(texts)
        (folder := tmp_path / f"OPUS-{corpus}/{release}/moses").mkdir(parents=True)
        with zipfile.ZipFile(folder / f"{pair}.txt.zip", "w") as archive:
            for side, text in texts.items():
                archive.writestr(f"{corpus}.{pair}.{side}", text)

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        local = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(opus, "URL", local + opus.URL[opus.URL.index("/OPUS-") :])
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield publish
        server.shutdown()


@pytest.mark.parametrize(
    ("corpus", "release"), [("Tatoeba", "v2023-04-12"), ("News-Commentary", "v16")]
)
def test_of_a_slice_only_its_own_pairs_are_built(corpus, release, publish):
    english = "".join("\n" if i % 3 == 0 else f"line {i}\n" for i in range(60))
    publish(corpus, release, {"en": english, "es": "".join(f"fila {i}\n" for i in range(60))})
    name = f"tfds:opus_moses/{corpus}.{release}.en-es"
    datasets.download(part := f"{name}@train[:7]")
    assert datasets._builder(part).info.splits["train"].num_examples == 7
    built_alone = list(readers.read(part))
    datasets.download(f"{name}@train[:99]")
    assert len(list(readers.read(f"{name}@train[:99]"))) == 40
    datasets.download(name)
    assert datasets._builder(part).info.splits["train"].num_examples == 40
    assert list(readers.read(part)) == built_alone


def test_our_opus_builder_downloads_and_is_read_by_split(publish):
    publish("Films", "v2.1", {"en": "Yes.\nLost.\nNo.\n", "zh_cn": "是。\n\n不。\n"})
    name = "tfds:opus_moses/Films.v2.1.zh_cn-en"
    with pytest.raises(UserError, match=r"not downloaded\. Run: pg-jax data download"):
        readers.read(name)
    datasets.download(name)
    with pytest.raises(UserError, match="cannot be downloaded"):
        datasets.download(name.replace("Films", "Absent"))
    both = [Example("No.", "不。", "en", "zh"), Example("Yes.", "是。", "en", "zh")]
    assert sorted(readers.read(name)) == sorted(readers.read(f"{name}@train[:99]")) == both
    assert len(list(readers.read(f"{name}@train[:1]"))) == 1
    with pytest.raises(UserError, match="Unknown split"):
        list(readers.read(f"{name}@test"))


@pytest.mark.parametrize("method", ["lm", "mcwgan"])
def test_the_paper_configs_name_datasets_that_exist(method):
    data = config.load(f"{method}:paper").data
    for name in config.split_list(f"{data.train},{data.monolingual}"):
        with pytest.raises(UserError, match="is not downloaded"):
            readers.read(name)


def test_mistakes_are_named():
    for name, message in [("glue/qq", "qq"), ("nothing", "not found"), ("opus_moses/x", "as in")]:
        with pytest.raises(UserError, match=message):
            readers.read(f"tfds:{name}")
    with pytest.raises(
        UserError, match="gcloud storage rsync -r gs://tfds-data/datasets/wiki40b/en"
    ):
        datasets.download("tfds:wiki40b/en")
