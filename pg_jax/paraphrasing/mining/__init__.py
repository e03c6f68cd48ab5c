"""Makes same-language pairs from translations: `pg-jax data mine`."""
