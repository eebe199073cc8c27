"""A program that checks the API from within one job. It prints each check's traceback, or nothing if it passed, in JSON."""

import json
import os
import threading
import time
import traceback
from pathlib import Path

import numpy as np
import pytest

import muster
from muster import Code


@muster.closure
def echo(*args, **kwargs):
    return args, kwargs


@muster.closure
def call(variable, method, *args):
    return getattr(variable, method)(*args)


@muster.closure
def square(piece):
    return piece * piece


@muster.closure
def fail():
    raise KeyError("the record makes no sense")


@muster.closure
def return_a_path():
    return Path()


@muster.closure
def hold(path):
    Path(path).touch()
    wait_until(muster.cancelled)
    Path(path).unlink()


@muster.closure
def touch(path):
    Path(path).touch()


def wait_until(ready):
    deadline = time.monotonic() + 120
    while not ready():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def on_worker(c, variable, method, *args):
    return c.schedule(call, variable, method, *args).fetch()


def raises(code, text=""):
    return pytest.raises(muster.Error, match=text or None, check=lambda error: error.code == code)


def check_arguments_and_results(c):
    table = c.table("t", 2, muster.SGD(1))
    assert c.schedule(echo).fetch() == ((), {})
    assert c.schedule(echo, None, [table], function=2**64 - 1).fetch() == ((None, [table]), {"function": 2**64 - 1})
    large = np.arange(1 << 20)
    remote = c.schedule(echo, large)
    large[:] = 0
    assert remote.fetch()[0][0][-1] == remote.fetch()[0][0][-1] == (1 << 20) - 1
    with pytest.raises(TypeError, match="Thread cannot be sent"):
        c.schedule(echo, threading.Thread())
    with pytest.raises(TypeError, match=r"@muster\.closure"):
        c.schedule(print)
    with pytest.raises(TypeError, match=r"after muster\.main"):
        c.schedule(muster.closure(lambda: 1))
    c.schedule(return_a_path)
    with raises(Code.UNKNOWN, "Path cannot be sent"):
        c.join()


def check_tables(c):
    table = c.table("t", 2, muster.SGD(1), start=muster.Constant(5))
    assert table.pull([[1, 2, 3]]).tolist() == [[[5, 5]] * 3]
    assert table.lookup(np.int32(1)).tolist() == [0, 0]
    assert table.pull([]).shape == (0, 2)
    on_worker(c, table, "push", np.array([-1, 7, -1], np.int32), [[1, 2], [3, 4], [1, 1]])
    kept = table.lookup([2**64 - 1, -1, 7])
    on_worker(c, table, "set", [7, 8, 7], np.arange(6.0).reshape(3, 2))
    assert table.pull([7, 8, 9]).tolist() == [[4, 5], [2, 3], [5, 5]]
    assert kept.dtype == np.float32
    assert kept.tolist() == [[3, 2], [3, 2], [2, 1]]
    assert table.rows() == on_worker(c, table, "rows") == 3
    next(table.scan())
    scanned = {int(key): row.tolist() for ids, rows in table.scan() for key, row in zip(ids, rows, strict=True)}
    assert scanned == {2**64 - 1: [3, 2], 7: [4, 5], 8: [2, 3]}
    c.save_weights()
    on_worker(c, table, "push", [7], [[1, 1]])
    assert on_worker(c, table.saved(), "lookup", [7]).tolist() == [[4, 5]]


def check_admission_counts_repeated_ids(c):
    table = c.table("t", 1, muster.SGD(1), admit_after=2)
    on_worker(c, table, "push", [1, 2, 2], np.ones((3, 1)))
    assert [int(key) for ids, _ in table.scan() for key in ids] == [2]


@muster.closure
def write_and_read(dense, counter):
    return muster.do(dense.pull_op(), dense.push_op(np.ones((2, 3))), counter.add_op(-(2**40)), counter.value_op())


def check_reads_see_the_writes_beside_them(c):
    weights, *rest = c.schedule(write_and_read, c.dense("d", (2, 3), muster.SGD(0.5)), c.counter("n")).fetch()
    assert weights.tolist() == [[-0.5] * 3] * 2
    assert rest == [None, None, -(2**40)]
    assert muster.do() == []


def check_each_optimizer_gets_its_settings(c):
    # These are the weights after two gradients of 2.
    for optimizer, want in {
        muster.SGD(0.5): -2,
        muster.Momentum(0.5, momentum=0.25): -2.25,
        muster.Adagrad(0.5, start=5, epsilon=1): -1 / 4 - 1 / (13**0.5 + 1),
        muster.Adam(0.5, beta1=0.5, beta2=0.75, epsilon=1e-12): -1,
        muster.FTRL(1, beta=2, l1=3, l2=4): -1 / (2 + 8**0.5 + 4),
    }.items():
        dense = c.dense(repr(optimizer), 1, optimizer)
        for _ in range(2):
            on_worker(c, dense, "push", [2])
        assert dense.lookup()[0] == pytest.approx(want, rel=1e-5), optimizer
    # The mean of the squares is 25, which makes the row's sum 36.
    table = c.table("rowwise", 2, muster.RowwiseAdagrad(2, start=11, epsilon=1), start=muster.Constant(0))
    on_worker(c, table, "push", [5], [[1, 7]])
    assert table.lookup([5])[0] == pytest.approx([-2 / 7, -2], rel=1e-5)
    assert 2.9 < abs(c.dense("uniform", 1000, muster.SGD(1), start=muster.Uniform(3)).pull()).max() <= 3
    assert 2.7 < c.dense("normal", 1000, muster.SGD(1), start=muster.Normal(3)).pull().std() < 3.3


def check_misuse_is_named(c):
    table, dense = c.table("t", 2, muster.SGD(1)), c.dense("d", 3, muster.SGD(1))
    for error, complaint, misuse in [
        (TypeError, "ids of table 't' must be integers", lambda: table.pull([1.5])),
        (TypeError, "ids of table 't' must be integers", lambda: table.pull([2**64])),
        (TypeError, "ids of table 't' must be integers", lambda: table.pull(np.array([True]))),
        (ValueError, r"shape \(3, 2\) here, not \(2, 3\)", lambda: table.push([1, 2, 3], np.ones((2, 3)))),
        (ValueError, r"shape \(3,\) here, not \(\)", lambda: dense.push(1)),
        (TypeError, "real numbers", lambda: dense.set(["a", "b", "c"])),
        (TypeError, "takes ops", lambda: muster.do([dense.pull_op()])),
        (TypeError, r"muster\.Adagrad", lambda: c.table("u", 2, "adam")),
        (ValueError, "shape", lambda: c.dense("u", (-1, -1), muster.SGD(1))),
        (ValueError, "pieces must be", lambda: c.run_pass("p", square, pieces=-1)),
        (TypeError, "must return a tuple", lambda: c.run_pass("p", square, pieces=1, args=lambda piece: piece)),
        (muster.Error, "learning rate must be above 0", lambda: c.table("u", 2, muster.SGD(float("nan")))),
        (muster.Error, "size 2, not size 3", lambda: c.table("t", 3, muster.SGD(1))),
        (muster.Error, "only a closure can change", lambda: dense.push([1, 2, 3])),
    ]:
        with pytest.raises(error, match=complaint):
            misuse()
    c.schedule(call, dense, "push", [1, np.inf, 3])
    with raises(Code.OUT_OF_RANGE, "diverged"):
        c.join()


def check_an_error_comes_once_with_its_traceback(c):
    for next_call in (lambda: c.schedule(echo), c.join, c.done):
        failing = c.schedule(fail)
        with raises(Code.UNKNOWN):
            failing.fetch()
        with raises(Code.UNKNOWN, "KeyError: 'the record makes no sense'") as caught:
            next_call()
        assert caught.value.origin.startswith("worker ")
        assert "in fail\n" in caught.value.traceback
        assert c.done()


def check_a_quick_loop_meets_the_error_and_loses_nothing_else(c):
    counter = c.counter("n")
    remotes = [c.schedule(fail)]
    with raises(Code.UNKNOWN, "makes no sense"):
        while True:
            remotes.append(c.schedule(square, 2))
    for remote in remotes[1:][-50:]:
        try:
            assert remote.fetch(timeout=120) == 4
        except muster.Error as error:
            assert error.code == Code.CANCELLED
    for _ in range(2000):
        c.schedule(call, counter, "add", 1)
    c.join()
    assert counter.value() == 2000


def check_the_last_closure_of_a_quick_loop_runs_with_no_further_call(c):
    path = Path(c.folder).parent / "touched"
    for _ in range(20):
        c.schedule(square, 2)
    c.schedule(touch, str(path))
    wait_until(path.exists)


def check_the_queue_is_bounded_and_can_be_cancelled(c):
    paths = [Path(c.folder).parent / f"held-{slot}" for slot in range(c.slots())]
    held = [c.schedule(hold, str(path)) for path in paths]
    wait_until(lambda: all(path.exists() for path in paths))
    assert not c.done()
    with raises(Code.DEADLINE_EXCEEDED):
        held[0].fetch(timeout=0.01)
    queued = []
    filler = threading.Thread(target=lambda: [queued.append(c.schedule(square, 2)) for _ in range(6000)])
    filler.start()
    wait_until(lambda: len(queued) >= 4096)
    with raises(Code.DEADLINE_EXCEEDED):
        c.join(timeout=0.5)
    # Each worker's window holds some that no longer wait.
    assert len(queued) <= 4096 + 256 + 256 * len(paths)
    c.cancel()
    filler.join()
    for remote in (held[0], queued[4000]):
        with raises(Code.CANCELLED):
            remote.fetch()
    wait_until(lambda: not any(path.exists() for path in paths))


@muster.closure
def usually_quick(slow):
    if slow:
        wait_until(muster.cancelled)


def check_a_result_does_not_wait_for_a_slow_closure_behind_it(c):
    for _ in range(5):
        for _ in range(100):
            c.schedule(usually_quick, False)
        c.join()
        quick = [c.schedule(usually_quick, False) for _ in range(3)]
        c.schedule(usually_quick, True)
        for remote in quick:
            remote.fetch(timeout=60)
        c.cancel()


@muster.closure
def descend(dense):
    dense.push(dense.pull() + 1)


def check_rounds_and_rates(c):
    dense = c.dense("d", 1, muster.SGD(0.125))
    c.run_pass("p", descend, pieces=4, round=2, rate=lambda piece: 1 + piece, args=lambda _: (dense,))
    assert dense.pull().tolist() == [-0.25 - 3 * 0.125 * 2 * 0.75]
    with raises(Code.ALREADY_EXISTS):
        c.run_pass("p", square, pieces=1)
    with raises(Code.INVALID_ARGUMENT, "rate of piece 0"):
        c.run_pass("p", square, epoch=1, pieces=1, rate=lambda _: float("nan"))


def check_a_passes_functions_may_call_the_coordinator(c):
    merged, seen = [], {}
    c.gather(
        "outer",
        square,
        pieces=30,
        args=lambda piece: (c.schedule(square, piece).fetch(),),
        merge=lambda piece, result: merged.append((piece, result, c.workers())),
    )
    assert merged == [(piece, piece**4, 2) for piece in range(30)]
    c.run_pass("bundled", square, pieces=12, seen=seen.__setitem__, bundle=lambda piece: str(piece // 4))
    assert seen == {piece: piece**2 for piece in range(12)}
    for epoch, option in enumerate(["args", "rate", "bundle", "seen"]):
        with pytest.raises(ZeroDivisionError):
            c.run_pass("failing", square, epoch=epoch, pieces=100, **{option: lambda *_: 1 / 0})


def check_groups_and_state(c):
    c.state("best").store({"loss": np.float32(0.5)})
    with c.group("trial") as trial:
        assert trial.state("best").load("none") == "none"
        trial.state("best").store(None)
        assert trial.state("best").load("none") is None
        trial.kept("outcome").store(7)
        on_worker(trial, trial.counter("n"), "add", 1)
        assert c.counter("n").value() == 0
    with raises(Code.FAILED_PRECONDITION, "group has ended"):
        trial.schedule(echo)
    with raises(Code.UNKNOWN, "makes no sense"), c.group("trial") as trial:
        assert trial.counter("n").value() == 0
        trial.schedule(fail)
    with pytest.raises(ZeroDivisionError), c.group("trial"):
        _ = 1 / 0
    assert (c.state("best").load(), c.kept("outcome").load()) == ({"loss": 0.5}, 7)


closed = []


class Connection:
    def __init__(self, number):
        self.number = number

    def close(self):
        closed.append(self.number)


connect = muster.resource(Connection)


@muster.resource
def vocabulary(blob):
    return blob.fetch().split()


@muster.closure
def use_resources(blob):
    assert vocabulary(blob) is vocabulary(blob)
    connections = [connect(number) for number in range(70)]
    return os.getpid(), vocabulary(blob)[-1], list(closed), len(connections)


def check_resources_and_broadcasts(c):
    blob = c.broadcast(b"word " * 100_000 + b"last")
    closings = {}
    for _ in range(c.slots() + 1):
        pid, word, closed_before, _ = c.schedule(use_resources, blob).fetch()
        assert word == b"last"
        closings.setdefault(pid, []).append(closed_before)
    assert max(closings.values(), key=len)[:2] == [[], list(range(7))]


def check_the_job(c):
    assert (c.seed, c.resumed, c.workers(), c.slots()) == (2**64 - 1, "", 2, 2)
    c.record("train/loss", np.int64(3), np.float32(0.25))
    c.report({"auc": 0.75, "undefined": float("nan")}, examples_total=9)
    c.report(examples_applied=4)
    assert c.schedule(square.using(profile="nowhere"), 3).fetch() == 9
    assert c.schedule(square.using(profile="idle"), 3).fetch() == 9


CHECKS = {name.removeprefix("check_"): check for name, check in globals().items() if name.startswith("check_")}


def program(c):
    wait_until(lambda: c.workers() == 2)
    outcomes = {}
    for name, check in CHECKS.items():
        try:
            with c.group(name) as group:
                check(group)
            outcomes[name] = ""
        except (Exception, pytest.fail.Exception):
            outcomes[name] = traceback.format_exc()
    print(json.dumps(outcomes))


if __name__ == "__main__":
    muster.main(
        program,
        defaults={"workers": 2, "slots": 1, "seed": 2**64 - 1, "lost_after": "1m"},
        profiles={"nowhere": muster.Profile(labels={"zone": "none"}), "idle": muster.Profile(load=1)},
    )
