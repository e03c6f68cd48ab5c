"""Keeps a job training: replaces a preempted slice, but gives up on a job that fails by itself."""

from __future__ import annotations

import time
from collections.abc import Callable

from cloud_tpu.gcloud import GcloudError
from cloud_tpu.job import LaunchError
from cloud_tpu.slice import Slice, State

_INTERRUPTED = {"exited 69", "exited 74", "exited 75", "lost", "idle"}
_POLLS_OF_GRACE = 6  # Trainers die of a preemption some minutes before the slice's state shows it.
_RESTARTS_ON_ONE_SLICE = 5
_FAILED_REPLACEMENTS = 5
_FAILED_INSTALLS = 10


class Watcher:
    def __init__(self, tpu: Slice, poll_seconds: float):
        self._tpu, self._name, self._poll_seconds = tpu, tpu.job.name, poll_seconds
        self._said, self._polls_since_an_exit, self._restarts = "", 0, 0
        self._start_due = self._delete_due = self._create_due = False
        self._replacing = self._was_unusable = False
        self._failed_replacements = self._failed_installs = 0

    def until_started(self) -> None:
        self._start_due = True
        self._poll_while(lambda: self._start_due)

    def until_done(self) -> None:
        self._poll_while(lambda: True)

    def _poll_while(self, wanted: Callable[[], bool]) -> None:
        while not self._tpu.job.stop_mark.exists():
            try:
                if self._poll() or not wanted():
                    return
            except GcloudError as error:  # Giving up would leave the slice billing, unwatched.
                self._say(f"{error} Trying again.")
            time.sleep(self._poll_seconds)
        self._say("stopped by hand, so no longer watched.")

    def _poll(self) -> bool:
        """Whether training is done."""
        # The state is not read first: after half a deletion of ours, it would name a user.
        if self._delete_due:
            self._tpu.delete()
            self._delete_due, self._create_due = False, True
            return False
        state = self._tpu.state()
        if state is None and not self._create_due:
            raise LaunchError(f"{self._name} has been deleted. Run start for a new slice.")
        if state is None:
            if not self._tpu.job.stop_mark.exists():  # A delete may have come since the last look.
                self._tpu.create()
                self._create_due = False
            return False
        self._create_due = False
        if not state.is_usable:
            self._wait_or_replace(state)
            return False
        self._replacing, self._failed_replacements = False, 0
        return self._poll_workers()

    def _wait_or_replace(self, state: State) -> None:
        self._was_unusable, self._failed_installs = True, 0
        if state.request == "FAILED":
            reason = state.reason or "The API gives no reason. Check its quota and zone."
            if not self._replacing or self._failed_replacements == _FAILED_REPLACEMENTS:
                raise LaunchError(f"{self._name} could not be created: {reason}")
            self._failed_replacements += 1
            self._replace(f"the new slice could not be created: {reason} Asking again.")
        elif state.node == "STOPPED" or (state.request == "SUSPENDED" and not self._taken(state)):
            raise LaunchError(
                f"{self._name} is {state}: its VM was stopped or deleted, and not by a preemption, "
                "so it is not replaced. Run start for a new slice."
            )
        elif state.is_past_use:
            self._replace(f"preempted or lost ({state}); asking for a new slice.")
        else:
            self._say(str(state))

    def _taken(self, state: State) -> bool:
        """Whether Google suspended the slice. If the API does not say, only a spot one can be."""
        return state.initiator == "SERVICE" or (state.initiator != "USER" and self._tpu.job.spot)

    def _replace(self, news: str) -> None:
        self._say(news)
        self._delete_due = self._start_due = self._replacing = True
        self._polls_since_an_exit = self._restarts = 0

    def _poll_workers(self) -> bool:
        states = set() if self._start_due else set(self._tpu.workers())
        if states <= {"idle"}:
            self._start_training()
        elif states == {"exited 0"}:
            self._say("done.")
            return True
        elif states == {"running"}:
            self._polls_since_an_exit, self._was_unusable = 0, False
            self._say("training.")
        elif self._was_unusable:  # Whatever status the trainers left, the job is not to blame.
            self._say("usable again; resuming.")
            self._start_due, self._polls_since_an_exit = True, 0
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
                "restarted. Fix the job and run start."
            )
        return False

    def _start_training(self) -> None:
        self._say("installing.")
        try:
            self._tpu.stop_training()  # A start that reached only some workers.
            self._tpu.start_training()
        except GcloudError as error:
            self._failed_installs += 1
            if self._failed_installs < _FAILED_INSTALLS:
                raise
            raise LaunchError(
                f"{error} {self._name} is ready, but the job could not be started on it. This "
                "machine must reach its workers by ssh, and they must reach the internet."
            ) from None
        self._start_due = self._was_unusable = False
        self._failed_installs = 0
        self._say("training.")

    def _say(self, news: str) -> None:
        if news != self._said:
            print(f"{time.strftime('%H:%M:%S')} {self._name}: {news}", flush=True)
        self._said = news
