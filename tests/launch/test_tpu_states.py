"""What `start`, `watch` and `delete` do in each state of a slice and its node."""

import pytest

from tests.launch.gcloud import NO_CAPACITY


@pytest.fixture
def training(launcher):
    launcher.cloud.outcomes = ["running"]
    launcher.start("--spot")
    return launcher


@pytest.mark.parametrize(
    "states",
    [
        "SUSPENDING:SERVICE SUSPENDED:SERVICE",
        "SUSPENDED",
        "ACTIVE:PREEMPTED",
        "ACTIVE:MAINTENANCE ACTIVE:TERMINATED",
        "ACTIVE:REPAIRING ACTIVE:UNKNOWN",
    ],
)
def test_a_slice_that_google_took_is_replaced(training, states):
    training.cloud.coming = states.split()
    assert "done" in training.run("watch", "job") and len(training.calls("create")) == 2


@pytest.mark.parametrize(
    "states",
    [
        "ACTIVE:DELETING ACTIVE:MISSING SUSPENDING:USER SUSPENDED:USER",
        "ACTIVE:STOPPING ACTIVE:STOPPED",
    ],
)
def test_a_vm_that_the_user_ended_is_replaced_only_by_start(training, states):
    training.cloud.coming = states.split()
    assert "not replaced" in training.run("watch", "job", status=1)
    assert len(training.calls("create")) == 1
    assert "done" in training.start("--spot", "--watch") and len(training.calls("create")) == 2


def test_a_suspended_slice_on_demand_is_not_taken_for_preempted(launcher):
    launcher.cloud.coming = ["SUSPENDED"]
    assert "not replaced" in launcher.start(status=1)


def test_a_replacement_that_the_user_deleted_is_not_bought_again(training):
    training.cloud.coming = ["SUSPENDED:SERVICE", "WAITING_FOR_RESOURCES", "GONE"]
    assert "has been deleted" in training.run("watch", "job", status=1)
    assert len(training.calls("create")) == 2


def test_a_delete_between_two_slices_is_heeded(training, tmp_path):
    def delete_elsewhere():
        if not training.cloud.slice and training.cloud.calls[-1]["verb"] == "describe":
            (tmp_path / "state/pg-jax/job/stopped").touch()

    training.cloud.coming, training.after_each_call = ["ACTIVE:PREEMPTED"], delete_elsewhere
    assert "stopped by hand" in training.run("watch", "job") and not training.cloud.slice


def test_the_watchers_own_unfinished_delete_is_not_taken_for_the_users(training):
    training.cloud.coming = ["ACTIVE:PREEMPTED", "SUSPENDED:USER"]
    training.cloud.errors = {"delete": ["INTERNAL"] * 12}
    assert "done" in training.run("watch", "job")


@pytest.mark.parametrize("state", ["ACTIVE:MAINTENANCE", "ACTIVE:REPAIRING"])
def test_hours_of_maintenance_are_waited_out_however_often(training, state):
    training.cloud.coming = ([state] * 120 + ["ACTIVE"] * 3) * 7
    training.cloud.outcomes = ["running"] * 6
    assert "done" in training.run("watch", "job")
    assert training.seconds > 7 * 3600 and len(training.calls("create")) == 1


@pytest.mark.parametrize("verb", ["describe", "ssh"])
def test_watch_outlasts_hours_of_failing_calls(launcher, verb):
    launcher.start()
    launcher.cloud.errors = {verb: ["UNAVAILABLE"] * 240}
    assert "done" in launcher.run("watch", "job") and launcher.seconds >= 7200


def test_an_install_that_keeps_failing_ends_the_launch(launcher):
    launcher.cloud.errors = {"scp": ["Connection timed out"] * 99}
    assert "could not be started" in launcher.start(status=1) and len(launcher.calls("scp")) == 10


def test_requests_that_fail_end_the_wait_with_the_apis_reason(launcher):
    launcher.cloud.coming = ["FAILED"]
    assert NO_CAPACITY in launcher.start(status=1) and NO_CAPACITY in launcher.run("status", "job")
    launcher.start()
    launcher.cloud.coming = ["SUSPENDED:SERVICE", *["FAILED"] * 99]
    said = launcher.run("watch", "job", status=1)
    assert (
        f"{NO_CAPACITY} Asking again" in said and f"job could not be created: {NO_CAPACITY}" in said
    )
    assert len(launcher.calls("create")) == 2 + 6


def test_status_gives_the_nodes_state_without_ssh(training):
    training.cloud.coming = ["ACTIVE:PREEMPTED"]
    assert "ACTIVE, node PREEMPTED\n" in training.run("status", "job")


def test_delete_waits_as_long_as_provisioning_takes(training):
    training.cloud.coming = ["PROVISIONING"] * 480 + ["ACTIVE"]
    assert training.run("delete", "job").count("as it is PROVISIONING") == 1
    assert not training.cloud.slice and training.seconds >= 7200


def test_delete_needs_no_other_call_to_work(training):
    training.cloud.errors = {"describe": ["UNAVAILABLE"] * 99, "delete": ["INTERNAL", "NOT_FOUND"]}
    assert "without a last checkpoint" in training.run("delete", "job")
    assert not training.cloud.slice


def test_a_delete_that_is_refused_for_good_fails(training):
    training.cloud.errors = {"delete": ["PERMISSION_DENIED"] * 99}
    assert "PERMISSION_DENIED" in training.run("delete", "job", status=1)
