"""Has TensorFlow's twin of `ctr` score the rows that Muster holds out, which the file in MUSTER_HELD_OUT has.

Python runs this file as it starts, if its folder is on PYTHONPATH. The twin is left as it is, but for the batch that it draws outside
a graph, which is the one that it scores.
"""

import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any


def replace_held_out(folder: Path) -> None:
    sys.path.insert(0, str(folder))
    peer = importlib.import_module("tf_peer")
    # TensorFlow reads its variables when it is imported, so they are set first.
    peer.configure(peer.parse_flags())
    twins = importlib.import_module("tf_speed")
    tf, draw = twins.tf, twins.ctr_batches
    rows = json.loads(Path(os.environ["MUSTER_HELD_OUT"]).read_text())

    def batches() -> Any:
        if not tf.executing_eagerly():
            return draw()
        by_example = (len(rows["clicks"]), -1)
        ids = tf.reshape(tf.constant(rows["ids"], tf.int32), by_example)
        numbers = tf.reshape(tf.constant(rows["numbers"], tf.float32), by_example)
        return [(ids, numbers, tf.constant(rows["clicks"], tf.float32))]

    vars(twins)["ctr_batches"] = batches


# The twin's servers start with the same variables, and are left alone.
if Path(sys.argv[0]).name == "tf_peer.py":
    try:
        replace_held_out(Path(sys.argv[0]).parent)
    except Exception as error:
        # Python would go on after any other exception, and the twin would score rows of its own.
        raise SystemExit(f"the twin cannot be given Muster's rows: {error!r}") from error
