"""Networks, accounts and projects."""

import json
import shlex

import pytest

NETWORK = ["--project=private", "--network=net", "--subnetwork=sub", "--internal-ips"]
# What version 0.1.0 stored for a job that was started with no --project.
FORMAT_1 = {
    "format_version": 1,
    "name": "job",
    "zone": "z",
    "project": None,
    "accelerator": "v5litepod-16",
    "runtime": "v2-alpha-tpuv5-lite",
    "spot": False,
    "train_flags": ["--config=lm:tiny", "--workdir=gs://bucket/run"],
}


@pytest.fixture
def old_job(launcher, tmp_path):
    launcher.start()
    (file := tmp_path / "state/pg-jax/job/job.json").write_text(json.dumps(FORMAT_1))
    return file


@pytest.mark.parametrize("route", ["internal_ip", "tunnel_through_iap"])
def test_network_and_account_flags_reach_every_slice_and_connection(launcher, route):
    launcher.start("--project=private", status=1)
    account = ["--service-account", "a@b.c", "--reserved", "--metadata=note=it's $HOME"]
    launcher.start(*NETWORK, *account, *["--tunnel-through-iap"] * (route != "internal_ip"))
    launcher.cloud.coming = ["SUSPENDED:SERVICE"]
    launcher.run("watch", "job")
    _, first, second = launcher.calls("create")
    assert first == second and first["reserved"] and first["subnetwork"] == "sub"
    assert (first["service_account"], first["metadata"]) == ("a@b.c", "note=it's $HOME")
    assert {call[route] for call in launcher.calls("ssh") + launcher.calls("scp")} == {True}


def test_every_flag_for_gcloud_is_one_that_it_takes(launcher):
    options = ["network", "subnetwork", "range", "tags", "service-account", "scopes", "labels"]
    options += [
        f"valid-{end}-{unit}" for end in ("after", "until") for unit in ("duration", "time")
    ]
    switches = ["internal-ips", "reserved", "shielded-secure-boot", "autocheckpoint-enabled"]
    flags = [f"--{name}=a 'b'" for name in options] + [f"--{name}" for name in switches]
    launcher.cloud.answer(shlex.split(launcher.start(*flags, "--dry-run").splitlines()[0])[1:])
    values = [launcher.cloud.slice[name.replace("-", "_")] for name in options + switches]
    assert values == ["a 'b'"] * len(options) + [True] * len(switches)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--spot", {"spot": True}),
        ("--spot --tunnel-through-iap", {"spot": True, "provisioning_model": "SPOT"}),
        ("--spot --autocheckpoint-enabled", {"spot": True, "provisioning_model": "SPOT"}),
        ("--provisioning-model=spot", {"spot": True, "provisioning_model": "spot"}),
        (
            "--provisioning-model=flex-start --max-run-duration=4h --valid-until-duration=1h",
            {
                "provisioning_model": "flex-start",
                "max_run_duration": "4h",
                "valid_until_duration": "1h",
            },
        ),
        ("--reservation=ours", {"reservation": "ours", "spot": False}),
    ],
)
def test_each_kind_of_capacity_is_asked_for_again_in_a_replacement(launcher, flags, expected):
    launcher.start(*flags.split())
    launcher.cloud.coming = ["SUSPENDED:SERVICE"]
    launcher.run("watch", "job")
    first, second = launcher.calls("create")
    assert first == second and first.items() >= expected.items()


@pytest.mark.parametrize("other", ["--provisioning-model=flex-start", "--reservation=ours"])
def test_a_spot_slice_is_of_no_other_kind(launcher, other):
    assert "not both" in launcher.start("--spot", other, status=1) and not launcher.cloud.calls


@pytest.mark.parametrize(
    "fields", [{"format_version": 2}, {"format_version": 3, "skip_doctor": True}]
)
def test_a_released_spot_job_gets_a_replacement_that_google_takes(launcher, old_job, fields):
    spot = {"project": "home", "spot": True, "gcloud_flags": ["--tunnel-through-iap"]}
    old_job.write_text(json.dumps(FORMAT_1 | spot | fields))
    launcher.cloud.coming = ["SUSPENDED:SERVICE"]
    assert "done" in launcher.run("watch", "job") and launcher.cloud.slice["spot"]


def test_a_slice_on_another_network_is_not_reused_but_its_route_may_change(launcher):
    launcher.start(*NETWORK)
    assert "Delete it first" in launcher.start(*NETWORK, "--network=other", status=1)
    launcher.start(*NETWORK, "--tunnel-through-iap")


def test_a_job_keeps_its_project_when_the_default_changes(launcher):
    launcher.start()
    launcher.cloud.default_project = "other"
    assert "of the project home" in launcher.start(status=1)
    assert "is gone" in launcher.run("delete", "job") and not launcher.cloud.slice
    launcher.run("delete", "job")


def test_with_no_project_at_all_nothing_is_asked_for(launcher):
    launcher.cloud.default_project = ""
    assert "Give --project" in launcher.start(status=1) and not launcher.cloud.calls


@pytest.mark.parametrize("command", ["status", "watch", "stop", "delete", "start"])
def test_a_job_of_format_1_opens_and_learns_its_project(launcher, old_job, command):
    launcher.start() if command == "start" else launcher.run(command, "job")
    learnt = {"format_version": 3, "project": "home", "gcloud_flags": [], "skip_doctor": False}
    assert json.loads(old_job.read_text()) == FORMAT_1 | learnt
    assert len(launcher.calls("create")) == 1


def test_a_job_of_format_1_is_not_called_deleted_when_the_default_has_changed(launcher, old_job):
    launcher.cloud.default_project = "other"
    assert "--project=PROJECT" in launcher.run("status", "job")
    said = launcher.run("delete", "job", status=1)
    assert "--project=PROJECT" in said and "not deleted" in said.splitlines()[-1]
    assert launcher.cloud.slice and json.loads(old_job.read_text()) == FORMAT_1


def test_a_job_of_a_newer_format_is_refused(launcher, old_job):
    old_job.write_text(json.dumps(FORMAT_1 | {"format_version": 4}))
    assert "newer pg-jax" in launcher.run("status", "job", status=1)
