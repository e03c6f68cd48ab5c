"""The one way in to TensorFlow: without its start-up messages, and off the accelerators."""

import functools
import os
from typing import Any


@functools.cache
def import_tensorflow() -> Any:
    # Importing JAX sets the level to 1, so only 0 can be told apart as a user's wish for the logs.
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "0":
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Its notice ignores the log level.
    import tensorflow as tf

    for kind in ("GPU", "TPU"):  # TensorFlow would take the memory that JAX needs.
        tf.config.set_visible_devices([], kind)
    return tf
