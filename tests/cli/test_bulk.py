import itertools
import json
import shutil
import subprocess
import sys
import time

import pytest

from pg_jax import Paraphraser
from pg_jax.data import toy
from tests.helpers import run_pg_jax

LINES = [example.source for example in toy.translations(20_000) if example.source_lang == "en"]


@pytest.fixture
def generate(tiny_run, tmp_path):
    (tmp_path / "in.txt").write_text("\n".join([*LINES[:10], "", *LINES[10:30]]))
    return ["generate", f"--model={tiny_run}", f"--input={tmp_path}/in.txt", "--n=2"]


def interrupt_after(count, monkeypatch):
    """As Ctrl-C does while the model works on its second chunk."""
    whole = Paraphraser.generate

    def cut(model, texts, **options):
        yield from whole(model, list(itertools.islice(texts, count)), **options)
        next(texts)
        raise KeyboardInterrupt

    monkeypatch.setattr(Paraphraser, "generate", cut)


def test_a_bad_line_gets_a_note_and_the_job_goes_on(pg_jax, generate, tmp_path):
    lines = [b"My dad buys a boat.\r", b"caf\xe9", b"x" * 10**7, "a\u2028b".encode()]
    (tmp_path / "in.txt").write_bytes(b"\n".join([*lines, b"My dad buys a boat."]))
    status, out, err = pg_jax(*generate, "--format=jsonl")
    assert (status, out) == (2, "") and "in.txt:2: its bytes are not UTF-8" in err
    status, out, _ = pg_jax(*generate, "--format=jsonl", "--encoding=utf-8")
    first, broken, long, odd, last = map(json.loads, out.splitlines())
    assert status == 0 and first == last and first["paraphrases"] and odd["text"] == "a\u2028b"
    assert broken == {"text": "caf\ufffd", "paraphrases": [], "note": "it is not UTF-8"}
    assert len(long["text"]) == 10**7 and "20,000 characters" in long["note"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_an_input_saved_on_windows_gives_the_same_output(pg_jax, generate, tmp_path, encoding):
    text = "My dad buys a boat.\r\nThe kid wants a café.\r\n"
    (tmp_path / "in.txt").write_bytes(text.encode())
    expected = pg_jax(*generate, "--format=jsonl")[1]
    (tmp_path / "in.txt").write_bytes(text.encode(encoding))
    flags = "--format=jsonl", "--lang=EN-us", "--encoding=cp1252"  # A byte-order mark overrules it.
    assert pg_jax(*generate, *flags)[1] == expected and "café" in expected


@pytest.mark.parametrize("kind", ["text", "jsonl"])
def test_shards_join_into_the_whole(pg_jax, generate, kind):
    parts = [pg_jax(*generate, f"--format={kind}", f"--shard={i}/3")[1] for i in range(3)]
    assert all(parts) and "".join(parts) == pg_jax(*generate, f"--format={kind}")[1]


def test_markers_and_lines_survive_and_a_wrapped_sentence_is_one(pg_jax, tiny_run):
    one, two = "My dad buys a boat.", "The kid wants a car."
    shapes = ["{}", "- {}", "  * [ ] {}", "> {}", "## {}", "2. {}", "- {}\n- {}"]
    wrapped = ["My dad buys\na boat.", "> My dad buys\n> a boat."]
    flags = ["generate", f"--model={tiny_run}", "--n=2", "--format=jsonl", "--beams=4", "--"]
    out = pg_jax(*flags, two, *wrapped, *(shape.format(one, two) for shape in shapes))[1]
    second, *rest = (json.loads(line)["paraphrases"][0]["text"] for line in out.splitlines())
    first = rest[2]
    assert first != one
    assert rest == [first, f"> {first}", *(shape.format(first, second) for shape in shapes)]


def test_no_part_of_the_model_can_be_the_output(pg_jax, generate, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    (tmp_path / "link").symlink_to(run / "run.json")
    parts = [path for path in run.rglob("*") if path.is_file()]
    before = [path.read_bytes() for path in parts]
    for path in [*run.iterdir(), parts[-1], run / "checkpoints/9", tmp_path / "link"]:
        status, _, err = pg_jax(*generate, f"--model={run}", f"--output={path}")
        assert status == 2 and "the model's own" in err, path
    assert [path.read_bytes() for path in parts] == before


def test_resuming_gives_the_same_bytes_and_guards_the_work(pg_jax, generate, tmp_path, monkeypatch):
    whole, out, source = pg_jax(*generate)[1], tmp_path / "out.txt", tmp_path / "in.txt"
    job = [*generate, f"--output={out}"]
    with monkeypatch.context() as patch:
        interrupt_after(12, patch)
        assert pg_jax(*job)[0] == 130
    out.write_text(torn := out.read_text()[:-9])

    assert "Add --resume" in pg_jax(*job)[2]
    assert "begun with seed=0, not 1" in pg_jax(*job, "--resume", "--seed=1")[2]
    source.write_text("A new first line.\n" + (text := source.read_text()))
    assert "first 12 inputs are not those" in pg_jax(*job, "--resume")[2]
    assert out.read_text() == torn

    source.write_text(text)
    assert "Resuming after 12" in pg_jax(*job, "--resume")[2] and out.read_text() == whole
    assert "Resuming after 31" in pg_jax(*job, "--resume")[2] and out.read_text() == whole
    out.write_text("edited by hand\n")
    (tmp_path / f"{out.name}.progress").unlink()
    assert "no job to resume" in pg_jax(*job, "--resume")[2]
    assert out.read_text() == "edited by hand\n"
    out.write_text("")
    assert pg_jax(*job, "--resume")[0] == 0 and out.read_text() == whole


@pytest.mark.slow
def test_a_killed_job_resumes_to_the_same_bytes(pg_jax, generate, tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(LINES[:800]))
    out = tmp_path / "out.jsonl"
    job = [*generate, "--format=jsonl"]
    process = subprocess.Popen([sys.executable, "-m", "pg_jax", *job, f"--output={out}"])
    # The progress file counts a chunk before the output has it, so it is no sign of output.
    while process.poll() is None and not (out.exists() and b"\n" in out.read_bytes()):
        time.sleep(0.02)
    process.kill()
    assert process.wait() == -9 and 0 < out.read_text().count("\n") < 800
    assert "Resuming after" in pg_jax(*job, f"--output={out}", "--resume")[2]
    assert out.read_text() == pg_jax(*job)[1]


@pytest.mark.slow
def test_four_devices_write_what_one_does(pg_jax, generate):
    done = run_pg_jax(*generate, devices=4, before="import jax; assert jax.device_count() == 4")
    assert done.returncode == 0, done.stderr
    assert done.stdout == pg_jax(*generate)[1] != ""
