import shutil

import pytest

from tests.helpers import ROOT, run


@pytest.mark.slow
def test_every_script_passes_shellcheck(tmp_path):
    if not (shellcheck := shutil.which("shellcheck")):
        assert shutil.which("micromamba"), "Install shellcheck, or micromamba to fetch it."
        create = ["micromamba", "create", "--yes", "--prefix", tmp_path / "env"]
        run(*create, "--channel", "conda-forge", "shellcheck", cwd=tmp_path)
        shellcheck = tmp_path / "env/bin/shellcheck"
    scripts = [p for top in ("launch", "tests", "benchmarks") for p in (ROOT / top).rglob("*.sh")]
    run(shellcheck, ".ci/run", *scripts, cwd=ROOT)
