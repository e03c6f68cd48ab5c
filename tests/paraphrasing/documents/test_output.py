"""No job loses a byte that a user had."""

import contextlib
import json
import os
import resource
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

LINES = [f"This is line {number}." for number in range(40)]
JOBS = {
    "generate": "generate --input=in.txt --n=1",
    "augment": "augment in.csv",
    "rewrite": "rewrite in.txt",
}
GENERATE = f"{JOBS['generate']} --output=out"
WHOLE = "".join(f"Well, {line}\n" for line in LINES)
OUT, RECORD = Path("out"), Path("out.progress")


@pytest.fixture(autouse=True)
def inputs(pg_jax):
    Path("in.txt").write_text("\n".join(LINES))
    Path("in.csv").write_text("\n".join(["text", *LINES]))


@pytest.fixture
def half_done(inputs, pg_jax, model):
    model.interrupt_at = 8
    assert pg_jax(GENERATE)[0] == 130
    return OUT.read_bytes()


@contextlib.contextmanager
def files_limited_to(size):
    """The kernel then cuts a write short and fails the next, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", JOBS)
def test_an_interrupted_job_redoes_nothing(pg_jax, model, name):
    model.interrupt_at = 8
    assert pg_jax(f"{JOBS[name]} --output=out")[0] == 130
    assert pg_jax(f"{JOBS[name]} --output=out --resume")[0] == 0
    assert model.seen == LINES
    assert OUT.read_text() == pg_jax(JOBS[name])[1]


@pytest.mark.parametrize("lost", [1, 22, 30, 88])
def test_a_chunk_that_a_kill_cut_short_is_completed(pg_jax, model, half_done, lost):
    OUT.write_bytes(half_done[:-lost])
    assert pg_jax(f"{GENERATE} --resume")[0] == 0
    assert OUT.read_text() == WHOLE and model.seen == LINES


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda data: data.replace(b"\n", b"\r\n"), "other line ends"),
        (lambda data: b"\xef\xbb\xbf" + data, "another encoding"),
        (lambda data: data.replace(b"line 1.", b"LINE 1."), "edited"),
        (lambda data: data.replace(b"line 7.", b"LINE 7."), "edited"),
        (lambda data: data + b"My own row\n", "added at its end"),
        (lambda data: data[:22], "shorter"),
    ],
)
def test_a_changed_output_is_refused_and_kept(pg_jax, half_done, finished, edit, cause):
    if finished:
        pg_jax(f"{GENERATE} --resume")
    OUT.write_bytes(edited := edit(OUT.read_bytes()))
    status, _, err = pg_jax(f"{GENERATE} --resume")
    assert status == 2 and cause in err and OUT.read_bytes() == edited


def test_a_job_of_format_1_keeps_what_it_cannot_account_for(pg_jax, half_done):
    fields = json.loads(RECORD.read_text()) | {"format_version": 1, "output_bytes": len(half_done)}
    del fields["output_sha256"], fields["last_chunk"]
    RECORD.write_text(json.dumps(fields))
    OUT.write_bytes(half_done.replace(b"\n", b"\r\n"))
    assert "other line ends" in pg_jax(f"{GENERATE} --resume")[2]

    OUT.write_bytes(half_done + b"My own row\n")
    for _ in range(2):
        assert pg_jax(f"{GENERATE} --resume")[0] == 0 and OUT.read_text() == WHOLE
        assert json.loads(RECORD.read_text())["uncounted"] == "My own row\n"


@pytest.mark.parametrize("flags", ["", "--resume"])
@pytest.mark.parametrize("name", JOBS)
def test_a_file_that_is_not_empty_is_replaced_only_when_asked(pg_jax, model, name, flags):
    job, before = f"{JOBS[name]} --output=out {flags}", {*os.listdir(), "out"}
    OUT.write_text("Mine.")
    OUT.chmod(0o600)
    status, _, err = pg_jax(job)
    assert status == 2 and "--overwrite" in err and not model.seen
    assert OUT.read_text() == "Mine." and set(os.listdir()) == before
    assert pg_jax(f"{job} --overwrite")[0] == 0
    assert OUT.read_text() == pg_jax(JOBS[name])[1] and OUT.stat().st_mode & 0o777 == 0o600


def test_an_empty_file_is_taken_but_not_a_finished_or_unfinished_jobs(pg_jax, half_done):
    assert "Add --resume" in pg_jax(GENERATE)[2] and OUT.read_bytes() == half_done
    assert pg_jax(f"{GENERATE} --overwrite")[0] == 0 and OUT.read_text() == WHOLE
    assert "is not empty" in pg_jax(GENERATE)[2]
    OUT.write_text("")
    assert pg_jax(GENERATE)[0] == 0 and OUT.read_text() == WHOLE


def test_a_file_that_is_piped_into_its_own_job_loses_no_line(pg_jax, monkeypatch):
    text = "A line that is longer than most. " * 99 + "It ends.\n"
    OUT.write_text(text * 700)  # More than a pipe and its reader hold.
    for flags, status in [("", 2), ("--overwrite", 0)]:
        with subprocess.Popen(["cat", "out"], stdout=subprocess.PIPE) as cat:
            cat.stdout.peek()
            monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=cat.stdout))
            assert pg_jax(f"generate --input=- --n=1 --output=out {flags}")[0] == status
        assert OUT.read_text() == ("Well, " * (not status) + text) * 700


@pytest.mark.parametrize("name", ["out", "link"])
def test_a_second_job_into_one_output_is_refused(pg_jax, model, name):
    def start_another(text):
        model.paraphrases = paraphrases
        second.extend(pg_jax(f"{JOBS['augment']} --output={name} --overwrite"))
        return paraphrases(text)

    Path("link").symlink_to("out")
    second, paraphrases, model.paraphrases = [], model.paraphrases, start_another
    assert pg_jax(GENERATE)[0] == 0 and OUT.read_text() == WHOLE
    assert second[0] == 2 and "Another job" in second[2]


@pytest.mark.parametrize("room", [100, 2500])  # For no progress file, and for part of the output.
@pytest.mark.parametrize("name", JOBS)
def test_a_job_that_runs_out_of_space_says_so_and_resumes(pg_jax, model, name, room):
    model.paraphrases = lambda text: ["Well, " * 15 + text]
    whole = pg_jax(JOBS[name])[1]
    with files_limited_to(room):
        status, _, err = pg_jax(f"{JOBS[name]} --output=out")
    assert status == 74 and "out cannot be written" in err and "with --resume" in err
    assert OUT.stat().st_size == (room if room > 100 else 0)
    assert pg_jax(f"{JOBS[name]} --output=out --resume")[0] == 0 and OUT.read_text() == whole
    assert set(os.listdir()) <= {"in.txt", "in.csv", "out", "out.progress"}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="Only Linux has /dev/full.")
def test_a_full_device_is_named(pg_jax):
    status, _, err = pg_jax(f"{JOBS['generate']} --output=/dev/full")
    assert status == 74 and "/dev/full cannot be written: No space left on device" in err


@pytest.mark.parametrize(
    ("descriptor", "flags"), [(0, "--input=- --output=in.txt"), (1, "--input=in.txt")]
)
def test_an_input_that_the_shell_opened_is_not_overwritten(pg_jax, descriptor, flags):
    original = os.dup(descriptor)
    with open("in.txt", "a+b") as file:
        os.dup2(file.fileno(), descriptor)
        try:
            status, _, err = pg_jax(f"generate {flags}")
        finally:
            os.dup2(original, descriptor)
            os.close(original)
    assert status == 2 and "would overwrite" in err
    assert Path("in.txt").read_text() == "\n".join(LINES)


def test_a_file_of_ones_own_may_go_beside_the_models(pg_jax):
    Path("model").mkdir()
    assert pg_jax(f"{JOBS['generate']} --output=model/out.txt")[0] == 0
    assert pg_jax(f"{JOBS['generate']} --output=model/../model/model.json")[0] == 2


@pytest.mark.parametrize("flag", ["", "--resume"])
def test_another_file_with_the_progress_files_name_is_replaced_only_when_asked(pg_jax, flag):
    RECORD.write_text("My notes.")
    status, _, log = pg_jax(f"{GENERATE} {flag}")
    assert status == 2 and "out.progress" in log and RECORD.read_text() == "My notes."
    assert pg_jax(f"{GENERATE} --overwrite")[0] == 0 and OUT.read_text() == WHOLE
