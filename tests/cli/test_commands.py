import contextlib
import json
import os
import pty
import re
import subprocess
import sys
import termios

import pytest

from tests.helpers import run_pg_jax, train_flags

TEXT = "My dad buys a boat again."
# Batches of one shape, so that a run compiles one step.
QUICK = {"model.layers": 1, "train.real_token_share": 0}


def test_generate_writes_one_record_for_each_line(pg_jax, tiny_run, tmp_path):
    (tmp_path / "in.txt").write_text(f"{TEXT}\n\nThe kid wants a car.\n")
    files = ["--input", tmp_path / "in.txt", "--output", tmp_path / "out.jsonl"]
    assert pg_jax("generate", *files, "--format=jsonl", "--model", tiny_run, "--n=2")[:2] == (0, "")
    records = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [len(record["paraphrases"]) for record in records] == [2, 0, 2]
    assert records[1] == {"text": "", "paraphrases": [], "note": "it is empty"}
    assert list(records[0]["paraphrases"][0]) == ["text", "score", "confidence"]


def test_text_output_stays_aligned_and_notes_go_to_stderr(pg_jax, tiny_run):
    status, out, err = pg_jax(
        "generate", TEXT, f"--model={tiny_run}", "", "--n", 1, TEXT, "--to=es"
    )
    assert status == 0 and re.fullmatch(r"(Mi .*)\n\n\1\n", out)
    assert err == "Input 2: 0 of 1; it is empty.\n"


def test_generate_reads_standard_input_and_never_imports_tensorflow(tiny_run):
    program = "import sys, pg_jax.cli as c; c.main(); sys.exit('tensorflow' in sys.modules)"
    command = [sys.executable, "-c", program, "generate", f"--model={tiny_run}", "--input=-"]
    done = subprocess.run(command, input=TEXT, capture_output=True, text=True)
    assert (done.returncode, len(done.stdout.splitlines()), done.stderr) == (0, 3, "")


def test_inspect_describes_the_run(pg_jax, tiny_run):
    facts = json.loads(pg_jax("inspect", tiny_run, "--format=json")[1])
    assert (facts["format_version"], facts["method"], facts["supervision"]) == (
        2,
        "lm",
        "zero-shot",
    )
    assert facts["step"] == facts["config"]["train"]["steps"]
    blocks = 2 * (4 * 64 * 64 + 3 * 64 * 192 + 2 * 64)
    assert facts["parameters"] == blocks + 64 + (facts["vocabulary"] + 4) * (64 + 16)
    assert f"state_sha256    {facts['state_sha256']}" in pg_jax("inspect", tiny_run)[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "did you mean train?"),
        ("train --config=lm:tiny", "required: --workdir"),
        ("train --config.train.step 5 --config lm:tiny --workdir={new}", "config.train.steps?"),
        ("train --config=lm:small --workdir={new}", "--config.data.train=FILES"),
        ("train --config=lm:tiny --workdir={new} --config.data.train=no.tsv", "matches no.tsv"),
        ("generate --model={run} --temprature=1 hi", "did you mean --temperature?"),
        ("generate --model={run} --n=many hi", "argument --n: invalid"),
        ("generate --model={run}", "either TEXT"),
        ("generate --model={run} caf\udce9", "not UTF-8"),
        ("generate --model={run} --input=no.txt", "no file no.txt"),
        ("generate --model={run} --input={run}/run.json --output={run}/./run.json", "overwrite"),
        ("generate --model={run} --to=zh --output={new} hi", "knows de, en, es, fr"),
        ("generate --model={new} hi", "not a work directory"),
        ("inspect {new}", "not a work directory"),
    ],
)
def test_a_mistake_exits_2_in_one_line_and_writes_nothing(
    pg_jax, tiny_run, tmp_path, command, message
):
    status, out, err = pg_jax(*command.format(run=tiny_run, new=tmp_path / "new").split())
    assert (status, out, len(err.splitlines())) == (2, "", 1) and message in err
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("abandoned", [True, False])
def test_a_read_that_orbax_abandoned_is_silent_but_other_lost_errors_are_not(
    pg_jax, capsys, monkeypatch, abandoned
):
    def read():  # Orbax wraps whatever ends a read, the collector's GeneratorExit too.
        try:
            yield
        except BaseException as error:
            raise Exception("while reading") from (error if abandoned else OSError())

    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    pg_jax("--help")
    next(read())
    assert ("while reading" in capsys.readouterr().err) != abandoned


def test_a_diverging_run_exits_1_with_a_message(tmp_path):
    overrides = {"optimizer.learning_rate": 1e30, "optimizer.name": "adamw"} | QUICK
    done = run_pg_jax(*train_flags(tmp_path, overrides))
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "not finite at step" in done.stderr.splitlines()[-1]


def test_a_terminal_shows_time_left_and_no_library_noise(tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    flags = train_flags(tmp_path, {"train.steps": 20} | QUICK)
    fresh = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    process = subprocess.Popen([sys.executable, "-m", "pg_jax", *flags], stderr=terminal, env=fresh)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # Linux's way to say that the other end has closed.
        while block := os.read(screen, 4096):
            shown += block
    os.close(screen)
    assert process.wait() == 0
    assert re.search(r"\d+/20 \[\d\d:\d\d<\d\d:\d\d", shown.decode())
    starts = "Left|Learning|train:|validation:|A batch|Training|parallel|Validation|Kept|Done"
    ours = rf"\s*($|\d+%\||{starts})"
    assert [line for line in shown.decode().splitlines() if not re.match(ours, line)] == []
