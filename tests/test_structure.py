import re
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "pg_jax"
LAYERS = [
    "cli",
    "experiment",
    "run_setup",
    "planning",
    "evaluation",
    "paraphrasing",
    "training",
    "methods",
]


def test_imports_go_one_way():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if layer in ("__init__", "__main__"):
            continue
        above = LAYERS[: LAYERS.index(layer)] if layer in LAYERS else LAYERS
        if layer == "data":
            above = [*above, "models", "decoding"]
        for module, names in re.findall(r"from pg_jax\.?(\w*)\S* import (.+)", path.read_text()):
            upward += [(path.name, name) for name in (module or names).split(", ") if name in above]
    assert upward == []
