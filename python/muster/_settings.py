"""What a variable is declared with: its optimizer, and how its weights start."""

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """How the servers apply a variable's gradients. A table keeps its state by row, and touches only the rows that are pushed."""

    rate: float


@dataclasses.dataclass(frozen=True)
class SGD(Optimizer):
    """Plain gradient descent: w -= rate*g."""


@dataclasses.dataclass(frozen=True)
class Momentum(Optimizer):
    """The heavy ball: v = momentum*v + g, and w -= rate*v."""

    momentum: float = 0.9


@dataclasses.dataclass(frozen=True)
class Adagrad(Optimizer):
    """Keeps s, from `start`: s += g*g, and w -= rate*g/(sqrt(s) + epsilon)."""

    start: float = 0.1
    epsilon: float = 1e-7


@dataclasses.dataclass(frozen=True)
class RowwiseAdagrad(Optimizer):
    """Adagrad with one s for a whole row: s += mean(g*g). It nearly halves a table's memory. A dense variable refuses it."""

    start: float = 0.1
    epsilon: float = 1e-7


@dataclasses.dataclass(frozen=True)
class Adam(Optimizer):
    """Adam with bias correction. Each row of a table counts its own steps."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-7


@dataclasses.dataclass(frozen=True)
class FTRL(Optimizer):
    """FTRL-Proximal, with a rate per coordinate of rate/(beta + sqrt(n))."""

    beta: float = 1.0
    l1: float = 0.0
    l2: float = 0.0


@dataclasses.dataclass(frozen=True)
class Start:
    """How a variable's weights start. They follow from the job's seed, the variable's name and a row's id."""


@dataclasses.dataclass(frozen=True)
class Constant(Start):
    """Starts every weight at one value."""

    value: float


@dataclasses.dataclass(frozen=True)
class Uniform(Start):
    """Starts weights evenly between -limit and limit."""

    limit: float


@dataclasses.dataclass(frozen=True)
class Normal(Start):
    """Starts weights around 0 in a bell shape, within 3.5 deviations."""

    deviation: float


OPTIMIZERS = (SGD, Momentum, Adagrad, RowwiseAdagrad, Adam, FTRL)
STARTS = (Constant, Uniform, Normal)


def describe(what: str, setting: Optimizer | Start, choices: tuple[type, ...]) -> dict[str, Any]:
    """Returns a setting as Go takes it. Numbers travel as text, so that Go can refuse one that is not finite."""
    if type(setting) not in choices:
        names = ", ".join(f"muster.{choice.__name__}(...)" for choice in choices)
        raise TypeError(f"{what} must be one of {names}, not {setting!r}")
    return {"kind": type(setting).__name__.lower(), "numbers": [str(float(number)) for number in dataclasses.astuple(setting)]}
