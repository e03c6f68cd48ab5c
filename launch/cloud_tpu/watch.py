"""Keeps a job training: replaces a preempted slice, but gives up on a job that fails by itself."""

from __future__ import annotations

import time
from collections.abc import Callable

from cloud_tpu.job import LaunchError
from cloud_tpu.slice import GcloudError, Slice

_INTERRUPTED = {"exited 69", "exited 74", "exited 75", "lost", "idle"}
_POLLS_OF_GRACE = 6  # Trainers die of a preemption some minutes before the slice's state shows it.
_RESTARTS_ON_ONE_SLICE = 5
_FAILED_REPLACEMENTS = 5
_GCLOUD_FAILURES_IN_A_ROW = 10


class Watcher:
    def __init__(self, tpu: Slice, poll_seconds: float):
        self._tpu, self._name, self._poll_seconds = tpu, tpu.job.name, poll_seconds
        self._said, self._polls_since_an_exit, self._restarts = "", 0, 0
        self._start_due = self._create_due = False
        self._failed_replacements = 0

    def until_started(self) -> None:
        self._start_due = True
        self._poll_while(lambda: self._start_due)

    def until_done(self) -> None:
        self._poll_while(lambda: True)

    def _poll_while(self, wanted: Callable[[], bool]) -> None:
        failures = 0
        while not self._tpu.job.stop_mark.exists():
            try:
                if self._poll() or not wanted():
                    return
                failures = 0
            except GcloudError as error:  # As when the slice goes in the middle of a command.
                if (failures := failures + 1) == _GCLOUD_FAILURES_IN_A_ROW:
                    raise
                self._say(f"{error} Trying again.")
            time.sleep(self._poll_seconds)
        self._say("stopped by hand, so no longer watched.")

    def _poll(self) -> bool:
        """Whether training is done."""
        state = self._tpu.state()
        if state == "SUSPENDED":  # A spot slice cannot restart.
            self._say("preempted; asking for a new slice.")
            self._create_due = self._start_due = True
            self._polls_since_an_exit = self._restarts = 0
            self._tpu.delete()
        elif state is None and self._create_due:
            self._tpu.create()
        elif (
            state == "FAILED"
            and self._create_due
            and self._failed_replacements < _FAILED_REPLACEMENTS
        ):
            self._say("the new slice could not be created; asking again.")
            self._failed_replacements += 1
            self._tpu.delete()
        elif state is None:
            raise LaunchError(f"{self._name} has been deleted. Run start for a new slice.")
        elif state == "FAILED":
            raise LaunchError(f"{self._name} could not be created. Check its quota and zone.")
        elif state != "ACTIVE":
            self._say(state)
        else:
            self._create_due, self._failed_replacements = False, 0
            return self._poll_workers()
        return False

    def _poll_workers(self) -> bool:
        states = set() if self._start_due else set(self._tpu.workers())
        if states <= {"idle"}:
            self._say("installing.")
            self._tpu.stop_training()  # A start that reached only some workers.
            self._tpu.start_training()
            self._start_due = False
            self._say("training.")
        elif states == {"exited 0"}:
            self._say(f"done. It is billed until you run: launch/tpu.py delete {self._name}")
            return True
        elif states == {"running"}:
            self._polls_since_an_exit = 0
            self._say("training.")
        elif self._polls_since_an_exit < _POLLS_OF_GRACE:
            self._polls_since_an_exit += 1
        elif states & _INTERRUPTED and self._restarts < _RESTARTS_ON_ONE_SLICE:
            self._say("interrupted; resuming on the same slice.")
            self._start_due, self._polls_since_an_exit = True, 0
            self._restarts += 1
        else:
            self._tpu.show_logs()
            raise LaunchError(
                f"{self._name} failed by itself ({', '.join(sorted(states))}), and is not "
                "restarted. The slice is still billed: fix the job and run start, or run delete."
            )
        return False

    def _say(self, news: str) -> None:
        if news != self._said:
            print(f"{time.strftime('%H:%M:%S')} {self._name}: {news}", flush=True)
        self._said = news
