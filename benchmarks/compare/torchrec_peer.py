"""The workloads `sparse` and `ctr` in one process, with the table in TorchRec's CPU kernels. It prints one JSON line.

The table is FBGEMM's table-batched embedding, which TorchRec's fused collections wrap, and which applies Adagrad within the backward pass.
The module and the data are those of `muster bench torch`. It needs torch and fbgemm-gpu-cpu:

    PYTHONPATH=python python benchmarks/compare/torchrec_peer.py ctr

If MUSTER_HELD_OUT names a file from `muster bench ctr --held-out`, then `ctr` is scored on those rows.
"""

import argparse
import itertools
import json
import os
import runpy
import statistics
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation
from fbgemm_gpu.split_table_batched_embeddings_ops_training import ComputeDevice, SplitTableBatchedEmbeddingBagsCodegen

ctr = types.SimpleNamespace(**runpy.run_path(str(Path(__file__).resolve().parents[2] / "cmd/internal/bench/python_torch.py")))

ROWS = 1_000_000
POOL = ctr.POOLS * ctr.POOL_BATCHES
# The kernels take only widths that are multiples of 4.
PADDED_WIDTH = 20
# In `sparse` the gradient is this share of the weights.
GRADIENT_SHARE = 0.01

Figures = dict[str, float]


class FusedTable(torch.nn.Module):
    """Looks up each key as a bag of one."""

    def __init__(self, width: int, optimizer: EmbOptimType) -> None:
        super().__init__()
        self.bags = SplitTableBatchedEmbeddingBagsCodegen(
            [(ROWS + 1, width, EmbeddingLocation.HOST, ComputeDevice.CPU)],
            optimizer=optimizer,
            learning_rate=ctr.ADAGRAD_RATE,
        )
        self.bags.split_embedding_weights()[0].normal_(std=0.01)
        self.bags.split_optimizer_states()[0][0].fill_(ctr.ADAGRAD_START)
        self.offsets = torch.arange(ctr.BATCH * ctr.FIELDS + 1)

    def forward(self, keys: torch.Tensor) -> torch.Tensor:
        rows: torch.Tensor = self.bags(keys.flatten(), self.offsets)
        return rows.view(*keys.shape, -1)


def steps_per_second(step: Callable[[], None], steps: int) -> float:
    start = time.perf_counter()
    for _ in range(steps):
        step()
    return steps / (time.perf_counter() - start)


def sparse(seed: int, fused: EmbOptimType) -> Callable[[], Figures]:
    """Warms up, and returns what makes a timed run."""
    table = FusedTable(ctr.VECTOR, fused)
    random = torch.Generator().manual_seed(seed)
    sums = torch.arange(1, ROWS + 1, dtype=torch.float64).pow(-ctr.ZIPF_EXPONENT).cumsum(0)
    draws = torch.rand(POOL, ctr.BATCH, ctr.FIELDS, dtype=torch.float64, generator=random) * sums[-1]
    batches = itertools.cycle(ctr.key_of(torch.searchsorted(sums, draws), ROWS))

    def step() -> None:
        rows = table(next(batches))
        rows.backward(GRADIENT_SHARE * rows.detach())

    steps_per_second(step, 160)
    return lambda: {"steps_per_s": steps_per_second(step, 1600)}


def held_out_rows(seed: int) -> Any:
    if "MUSTER_HELD_OUT" not in os.environ:
        return ctr.draw((seed, 1), 1, ROWS)[0]
    rows = json.loads(Path(os.environ["MUSTER_HELD_OUT"]).read_text())
    keys = torch.tensor(rows["ids"]).view(ctr.BATCH, -1) + 1
    return ctr.Clicks(keys, torch.tensor(rows["numbers"]).view(ctr.BATCH, -1), torch.tensor(rows["clicks"]).float())


def deepfm(seed: int, fused: EmbOptimType) -> Callable[[], Figures]:
    """Warms up, and returns what makes a timed run."""
    model = ctr.DeepFM(FusedTable(PADDED_WIDTH, fused))
    # The layers start as those of `ctr` do, so that the losses can be compared.
    for layer in model.network[::2]:
        torch.nn.init.xavier_uniform_(layer.weight)
        torch.nn.init.zeros_(layer.bias)
    optimizer = torch.optim.Adagrad(model.network.parameters(), ctr.ADAGRAD_RATE, initial_accumulator_value=ctr.ADAGRAD_START, fused=True)
    batches, held_out = itertools.cycle(ctr.draw((seed, 0), POOL, ROWS)), held_out_rows(seed)

    def step() -> None:
        optimizer.zero_grad()
        model(next(batches)).backward()
        optimizer.step()

    def timed_run() -> Figures:
        rate = ctr.BATCH * steps_per_second(step, 400)
        with torch.no_grad():
            return {"examples_per_s": rate, "held_out_log_loss": model(held_out).item()}

    steps_per_second(step, 80)
    return timed_run


def main() -> None:
    workloads = {"sparse": sparse, "ctr": deepfm}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("--repeats", type=int, default=3, help="the timed runs, whose median is reported")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--row-wise", action="store_true", help="keep one sum a row, for which FBGEMM has a much faster kernel")
    flags = parser.parse_args()
    torch.set_num_threads(flags.threads)
    fused = EmbOptimType.EXACT_ROWWISE_ADAGRAD if flags.row_wise else EmbOptimType.EXACT_ADAGRAD
    timed_run = workloads[flags.workload](flags.seed, fused)
    runs = [timed_run() for _ in range(flags.repeats)]
    medians = {name: round(statistics.median(run[name] for run in runs), 4) for name in runs[0]}
    print(json.dumps({"workload": flags.workload, **medians}))


if __name__ == "__main__":
    main()
