"""The workload torch of `muster bench`: `ctr` as a PyTorch module. Its twin in Go is in ctr.go and deepfm.go."""

import itertools
import json
import os
import sys
import time
from typing import Any, NamedTuple

import numpy as np
import torch

import muster
import muster.torch

FIELDS = 26
NUMBERS = 13
VECTOR = 16
# A row is a vector and then a linear weight.
WIDTH = VECTOR + 1
BATCH = 1024
ZIPF_EXPONENT = 1.1
ADAGRAD_RATE = 0.01
ADAGRAD_START = 0.1
# Each of the two streams of `ctr` cycles through a pool of batches.
POOLS = 2
POOL_BATCHES = 64


class Clicks(NamedTuple):
    """One batch."""

    keys: torch.Tensor
    numbers: torch.Tensor
    clicked: torch.Tensor


def key_of(ranks: Any, rows: int) -> Any:
    """Spreads an array or a tensor of ranks over the keys."""
    return ranks * 2_654_435_761 % rows + 1


def draw(seed: tuple[int, int], count: int, rows: int) -> list[Clicks]:
    """Returns batches whose keys are from 1 to `rows`, as 0 is padding, and whose clicks depend on the first number and the first field."""
    random = np.random.default_rng(seed)
    sums = np.cumsum(np.arange(1, rows + 1, dtype=np.float64) ** -ZIPF_EXPONENT)
    batches = []
    for _ in range(count):
        ranks = np.searchsorted(sums, random.uniform(0, sums[-1], (BATCH, FIELDS)))
        keys = key_of(ranks + rows // FIELDS * np.arange(FIELDS), rows)
        numbers = random.standard_normal((BATCH, NUMBERS), np.float32)
        odds = numbers[:, 0] + ranks[:, 0] % 2 - 1
        clicked = random.random(BATCH) < 1 / (1 + np.exp(-odds))
        batches.append(Clicks(torch.from_numpy(keys), torch.from_numpy(numbers), torch.from_numpy(clicked).float()))
    return batches


class DeepFM(torch.nn.Module):
    """Adds up linear weights, the products of all pairs of vectors, and a network's output."""

    def __init__(self, table: torch.nn.Module | None = None) -> None:
        super().__init__()
        self.table = table or muster.torch.Embedding(WIDTH)
        self.network = torch.nn.Sequential(
            torch.nn.Linear(FIELDS * VECTOR + NUMBERS, 256),
            torch.nn.ReLU(),
            torch.nn.Linear(256, 128),
            torch.nn.ReLU(),
            torch.nn.Linear(128, 1),
        )

    def forward(self, batch: Clicks) -> torch.Tensor:
        """Returns the batch's mean log loss."""
        rows = self.table(batch.keys)
        # A peer may have to pad its rows, and the padding is left out.
        vectors, linear, _ = rows.split([VECTOR, 1, rows.shape[2] - WIDTH], dim=2)
        side_by_side = vectors.flatten(1)
        pairs = (vectors.sum(1).square().sum(1) - side_by_side.square().sum(1)) / 2
        deep = self.network(torch.cat([side_by_side, batch.numbers], 1))
        return torch.nn.functional.binary_cross_entropy_with_logits(linear.sum((1, 2)) + pairs + deep[:, 0], batch.clicked)


class Data(NamedTuple):
    """What the batches are drawn from."""

    seed: int
    rows: int


@muster.resource
def pools(data: Data) -> list[Clicks]:
    return draw((data.seed, 0), POOLS * POOL_BATCHES, data.rows)


@muster.closure
def fill(table: muster.Table, rows: int) -> None:
    """Stores every row, since a peer's table is full from the start."""
    for keys in np.array_split(np.arange(1, rows + 1), 50):
        table.push(keys, np.zeros((len(keys), WIDTH), np.float32))


@muster.closure
def train(net: muster.torch.Variables, data: Data, stream: int, first: int, steps: int) -> int:
    pool = pools(data)[stream % POOLS * POOL_BATCHES :]
    with net.training(seed=(stream, first)) as (model, step):
        for number in range(first, first + steps):
            with step():
                model(pool[number % POOL_BATCHES]).backward()
    return os.getpid()


def program(c: muster.Coordinator) -> None:
    options = json.loads(sys.argv[1])
    workers, steps = options["workers"], options["steps_per_closure"]
    data = Data(options["seed"], options["rows"])
    net = muster.torch.declare(c, "deepfm", DeepFM, muster.Adagrad(ADAGRAD_RATE, ADAGRAD_START, 0))
    table = net.tables["table.weight"]
    c.schedule(fill, table, data.rows).fetch()
    (held_out,) = draw((data.seed, 1), 1, data.rows)
    turns = itertools.count()

    def run(closures: int) -> set[int]:
        """Returns the interpreters that have trained."""
        numbers = itertools.islice(turns, closures)
        remotes = [c.schedule(train, net, data, turn % workers, turn // workers * steps, steps) for turn in numbers]
        return {remote.fetch() for remote in remotes}

    # No interpreter starts or draws its data on the clock.
    warm: set[int] = set()
    while len(warm) < c.slots():
        warm |= run(4 * c.slots())
    for _ in range(options["repeats"]):
        start = time.perf_counter()
        run(options["closures"])
        rate = options["closures"] / (time.perf_counter() - start)
        if table.rows() != data.rows:
            raise RuntimeError(f"the table stores {table.rows()} rows, not {data.rows}")
        figures = {"closures_per_s": rate, "steps_per_s": rate * steps, "examples_per_s": rate * steps * BATCH}
        print(json.dumps({**figures, "held_out_log_loss": net.read()(held_out).item()}))


if __name__ == "__main__":
    muster.main(program)
