import json
import subprocess

import numpy as np
import pytest

from pg_jax import UserError
from pg_jax.judge.judge import Judge, chance
from tests.helpers import ROOT
from tests.judges import DEBERTA, write_deberta

PAIRS = [
    ("Ann paid Bo.", "Bo paid Ann."),
    ("Bo paid Ann.", "Ann paid Bo."),
    ("It rains now", "Go."),
]


@pytest.fixture
def folder(tmp_path):
    return write_deberta(tmp_path)


def entailment(folder, pairs, precision="float32"):
    return chance(Judge(str(folder), precision)._one_way(pairs, 4)).tolist()


@pytest.mark.slow
def test_the_chances_equal_those_of_transformers(folder):
    subprocess.run([ROOT / "benchmarks/peers/install.sh"], check=True)
    peer = [ROOT / ".venv-peers/bin/python", ROOT / "benchmarks/peers/entailment.py", folder]
    pairs = [*PAIRS, ("a", "b"), ("It fills the whole", "of 32 ids..")]
    theirs = json.loads(subprocess.check_output(peer, input=json.dumps(pairs), text=True))
    np.testing.assert_allclose(entailment(folder, pairs), theirs, atol=1e-5)
    np.testing.assert_allclose(entailment(folder, PAIRS, "bfloat16"), theirs[:3], atol=0.02)


def test_it_sees_the_order_of_words_and_int8_changes_little(folder):
    *exact, too_long = entailment(folder, [*PAIRS, ("long " * 6, "one")])
    assert abs(exact[0] - exact[1]) > 1e-3 and too_long == 0
    packed = entailment(folder, PAIRS, "int8")
    assert packed != exact and packed == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("change", [{"conv_kernel_size": 3}, {"pos_att_type": "c2p"}])
def test_another_kind_of_deberta_is_refused(folder, change):
    (folder / "config.json").write_text(json.dumps(DEBERTA | change))
    with pytest.raises(UserError, match=next(iter(change))):
        Judge(str(folder))
