import sys

from pg_jax.cli import main

sys.exit(main())
