"""Real `pg-jax train` processes, with two stages, dropout and noise."""

import collections
import contextlib
import os
import re
import socket
import subprocess
import sys
import threading

from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboard.util.tensor_util import make_ndarray

from pg_jax.saved.description import describe
from tests import forking
from tests.helpers import PAPER_STYLE, PG_JAX, write_toy_files

STAGE_STEPS = 60
_COMMON = {
    "train.steps": STAGE_STEPS,
    "train.log_every": 1,
    "train.checkpoint_every": 13,
    "train.eval_every": 1000,
    "train.eval_sentences": 0,
    "train.precision": "float32",
}


def recipe(method, folder):
    """The flags of a small run. The GAN's noise is its z, its Gumbel samples and its mixes."""
    if method == "lm":
        settings = PAPER_STYLE | write_toy_files(folder, 200)
        settings |= {"model.layers": 1, "model.dropout": 0.1, "model.inner_width": 64}
        settings |= {"noise.insertion": 0.05, "noise.reordering": 0.05, "noise.deletion": 0.05}
        settings |= {"train.monolingual_steps": STAGE_STEPS, "train.real_token_share": 0}
        settings |= {"train.batch_tokens": 512, "data.max_tokens": 16}
    else:
        settings = {"train.likelihood_steps": STAGE_STEPS, "train.batch_size": 8}
        settings |= {"optimizer.name": "adamw", "model.embedding_width": 64, "critic.blocks": 1}
    return [f"--config={method}:tiny", *overrides(settings | _COMMON)]


def overrides(settings):
    return [f"--config.{key}={value}" for key, value in settings.items()]


def for_two_hosts(flags):
    """Collectives over loopback are slow, so each stage has six steps."""
    first = "monolingual_steps" if "--config=lm:tiny" in flags else "likelihood_steps"
    train = {
        first: 6,
        "steps": 6,
        "checkpoint_every": 2,
        "eval_sentences": 8,
        "sharding": "fully_sharded",
        "remat": True,
    }
    return [*flags, *overrides({f"train.{key}": value for key, value in train.items()})]


class Trainer:
    """Its log is read as it comes, so that it never waits for us."""

    def __init__(self, workdir, flags, devices=1, before="", forked=True):
        """`before` is code to run first."""
        program, arguments = f"{before}\n{PG_JAX}", ["train", f"--workdir={workdir}", *flags]
        self._pipe, writing = os.pipe()
        with open(os.devnull, "w") as out, open(writing, "w") as err:
            if forked:
                self.process = forking.Process(program, arguments, out, err, devices)
            else:
                command = [sys.executable, "-c", program, *arguments]
                env = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
                self.process = subprocess.Popen(command, env=env, stdout=out, stderr=err)
        self.log, self._ended, self._news = "", False, threading.Condition()
        threading.Thread(target=self._read, daemon=True).start()

    def wait_for(self, pattern):
        with self._news:
            self._news.wait_for(lambda: self._ended or re.search(pattern, self.log), 600)
        assert re.search(pattern, self.log), self.log
        return self

    def end(self, signal=None, status=0, within=600):
        """`status` None stands for any failure."""
        if signal:
            self.process.send_signal(signal)
        try:
            found = self.process.wait(within)
        finally:
            self.process.kill()
        with self._news:
            self._news.wait_for(lambda: self._ended)
        assert found != 0 if status is None else found == status, f"{found}: {self.log}"
        return self.log

    def _read(self):
        with open(self._pipe) as lines:
            for line in lines:
                with self._news:
                    self.log += line
                    self._news.notify_all()
        with self._news:
            self._ended = True
            self._news.notify_all()


@contextlib.contextmanager
def two_hosts(workdir, flags, second_flags=(), before="", devices=1):
    # A collective blocks a thread, so leave some spare.
    before = f"import os; os.environ['PJRT_NPROC'] = '8'\n{before}"
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--num-processes=2"]
    hosts = [
        Trainer(workdir, [*flags, *cluster, f"--process-id={i}", *own], devices, before)
        for i, own in enumerate([(), second_flags])
    ]
    try:
        yield hosts
    finally:
        for host in hosts:
            host.process.kill()


def state_sha256(workdir):
    digest = describe(str(workdir))["state_sha256"]
    assert digest, f"{workdir} has no checkpoint"
    return digest


def curves(workdir):
    """{tag: [(step, value)]}, in the order of the files, with nothing purged or sorted."""
    points = collections.defaultdict(list)
    for file in sorted((workdir / "events").glob("*tfevents*")):
        for event in EventFileLoader(str(file)).Load():
            for value in event.summary.value:
                if not value.tag.startswith(("speed/", "memory/", "config", "_hparams_")):
                    points[value.tag].append((event.step, make_ndarray(value.tensor).item()))
    assert points["train/loss"], f"{workdir} has no curves"
    return dict(points)
