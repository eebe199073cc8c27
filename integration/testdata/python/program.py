"""A program whose closures push twice. It fails unless each push counted once, and its last line is a digest of its weights."""

import argparse
import hashlib

import gate
import numpy as np

import muster

PIECES = 31


@muster.closure
def step(visits, weights, seen, piece):
    # The gradient depends on the weights, so a round that read the wrong ones shows in the digest.
    gradient = np.sin(weights.pull() + piece)
    muster.do(visits.push_op([piece], [[-1, 0]]), seen.add_op(1))
    gate.arrive()
    muster.do(visits.push_op([piece], [[0, -1]]), weights.push_op(gradient))


def program(c, options):
    visits = c.table("visits", 2, muster.SGD(1), start=muster.Constant(0))
    # The weights are many enough to travel in shared memory.
    weights, seen = c.dense("weights", 3000, muster.Adam(0.01)), c.counter("seen")
    for epoch in range(options.epochs):
        c.run_pass("train", step, epoch=epoch, pieces=PIECES, round=options.round, args=lambda piece: (visits, weights, seen, piece))
        c.report(examples_applied=seen.value(), examples_total=PIECES * options.epochs)
    counts = visits.lookup(np.arange(PIECES))
    assert (counts == options.epochs).all() and seen.value() == PIECES * options.epochs, (counts, seen.value())
    print(hashlib.sha256(weights.lookup().tobytes()).hexdigest())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--round", type=int, default=0)
    muster.main(program, parser=parser)
