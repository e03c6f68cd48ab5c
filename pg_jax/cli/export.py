"""Write a model to a folder of its own, for pg-jax or for transformers."""

import argparse

from pg_jax import storage
from pg_jax.errors import UserError


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, help="a work directory, DIR/best, an export, or ready:NAME")
    add("--output", required=True, metavar="DIR", help="a new folder")
    add("--format", choices=["pg-jax", "huggingface"], default="pg-jax")
    add("--include-judge", action="store_true", help="copy its judge in too, for use offline")
    add("--adapter-only", action="store_true", help="name a LoRA model's base, and leave it out")
    add("--dtype", choices=["float32", "bfloat16"], default="float32", help="of the weights")


def run(arguments: argparse.Namespace) -> None:
    from pg_jax.saved.huggingface import folder as huggingface
    from pg_jax.saved.model import export, open_model

    own_format = arguments.format == "pg-jax"
    if not own_format and (arguments.include_judge or arguments.adapter_only):
        raise UserError("--include-judge and --adapter-only are for --format=pg-jax.")
    model = open_model(arguments.model)
    if arguments.adapter_only and not model.config.model.get("lora_rank"):
        raise UserError(f"{arguments.model} has no adapter. See config.model.lora_rank.")
    folder = storage.path(arguments.output)
    if own_format:
        written = model if arguments.adapter_only else model.merged()
        export(written, folder, arguments.include_judge, arguments.dtype)
    else:
        huggingface.export(model, folder, arguments.dtype)
    print(folder)
