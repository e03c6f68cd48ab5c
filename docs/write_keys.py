"""Writes the tables of keys in configs.md from their declarations: python docs/write_keys.py"""

from collections.abc import Iterator
from pathlib import Path

from pg_jax.config import common_keys, registry
from pg_jax.config.keys import Keys
from pg_jax.nn import optimization

PAGE = Path(__file__).with_name("configs.md")
MARK = "<!-- docs/write_keys.py writes the rest. -->\n"


def tables() -> Iterator[str]:
    yield _table("Keys of every method", common_keys.KEYS)
    yield _table("Optimiser keys", optimization.keys())
    for method in ("lm", "mcwgan"):
        yield _table(f"Keys of `{method}`", _own_keys(method))
    shown = {
        name: key.help for method in ("lm", "mcwgan") for name, key in _own_keys(method).items()
    }
    for method in ("judge", "nmt", "residual_lstm", "vae_svg", "adversarial_nmt"):
        own = _own_keys(method)
        new = {name: key for name, key in own.items() if shown.get(name) != key.help}
        others = ", ".join(f"`{name}`" for name in own if name not in new)
        yield (
            _table(f"Keys of `{method}`", new)
            + f"\nIt also takes these keys from above: {others}.\n"
        )
        shown |= {name: key.help for name, key in new.items()}


def page() -> str:
    return PAGE.read_text().partition(MARK)[0] + MARK + "".join(tables())


def _own_keys(method: str) -> Keys:
    common = {name: key.help for name, key in common_keys.KEYS.items()}
    keys = registry.find(method).keys.items()
    return {n: key for n, key in keys if common.get(n) != key.help and "optimizer." not in n}


def _table(title: str, keys: Keys) -> str:
    rows = [f"\n## {title}"] + ["\n| Key | Default | Meaning |\n|---|---|---|"] * bool(keys)
    for name, key in keys.items():
        mark = " ‡" if callable(key.may_change) else " †" * key.may_change
        default = key.default if isinstance(key.default, str) else str(key.default).lower()
        rows.append(f"| `{name}`{mark} | {default and f'`{default}`'} | {key.help} |")
    return "\n".join(rows) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
