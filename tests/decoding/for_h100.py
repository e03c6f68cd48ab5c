"""Compiles each program of one token for eight H100s, and prints what they hold.

It needs the GPU compiler on its path, so a test runs it as a script.
"""

import json
import re
import sys

import jax
import jax.numpy as jnp

from pg_jax import config, methods
from pg_jax.decoding.sampling import Sampling
from pg_jax.decoding.search import Search
from pg_jax.decoding.steering import Guide, Lexicon, Penalty
from pg_jax.decoding.stepping import Prompts, Stepper
from pg_jax.method import pair_shapes
from pg_jax.parallel import sharding
from pg_jax.training import stand_ins
from pg_jax.training.planning import hlo, slices

ROWS, WORDS, TOKENS = 64, 8192, 16
_SORT = re.compile(r"(\d+)\]\S* sort\(")


def main(ways):
    sizes = {"model.layers": 1, "tokenizer.vocab_size": WORDS, "data.max_tokens": TOKENS}
    settings = config.load("lm:tiny", {key: str(value) for key, value in sizes.items()})
    method = methods.build(settings, stand_ins.tokenizer(settings))
    mesh = slices.mesh(slices.parse("h100-8"), settings.train)
    rows, whole, programs = sharding.by_row(mesh), sharding.replicated(mesh), []

    def placed(tree, where):
        return jax.tree.map(lambda x: x.update(sharding=where), tree)

    def only_traced(function, **options):
        def call(*arguments):
            programs.append(jax.jit(function, out_shardings=rows, **options).trace(*arguments))
            return placed(programs[-1].out_info, rows)

        return call

    def shape(*sizes, dtype=jnp.int32):
        return jax.ShapeDtypeStruct(sizes, dtype)

    stepper = Stepper(method.decoder, Search(TOKENS + 1, 1, (0,)), only_traced)
    params, hashes = placed(method.state_shapes.params, whole), shape(WORDS, dtype=jnp.uint32)
    steering = Penalty(placed(Lexicon(shape(WORDS, dtype=bool), hashes, hashes), whole), 0.1)
    places = shape(ROWS, TOKENS)
    guides = Guide(places.update(dtype=jnp.uint32), shape(ROWS, TOKENS, 4), places, places)
    sources = stepper.decoder.read(params, placed(pair_shapes(ROWS, TOKENS), rows))
    prompts = Prompts(sources, *placed((shape(ROWS, dtype=jnp.uint32), guides), rows))
    for beams, top_k, top_p in ways:
        how = steering, Sampling(0.6, top_p, top_k), beams
        batch = stepper.begin(params, prompts, *how)
        programs.clear()
        stepper.step(params, batch, *how)
        texts = [p.lower().compile(slices.GPU_OPTIONS).as_text() for p in programs]
        kernels = [kernel for text in texts for kernel, _ in hlo.kernels(text)]
        found = {
            "programs": len(texts),
            "collectives": [found.kind for text in texts for found in hlo.collectives(text)],
            "widest_sort": max(map(int, _SORT.findall("".join(texts))), default=0),
            "top_k_kernels": sum("TopK" in kernel.attributes for kernel in kernels),
        }
        print(json.dumps(found))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
