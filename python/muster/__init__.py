"""Muster trains models on parameter servers. Kill anything, and every example still counts exactly once."""

from muster._closure import Closure, closure
from muster._coordinator import Coordinator, Remote, State
from muster._errors import Code, Error
from muster._main import Profile, main
from muster._model import Label, Model, load
from muster._model_process import DataWarning
from muster._settings import FTRL, SGD, Adagrad, Adam, Constant, Momentum, Normal, Optimizer, RowwiseAdagrad, Start, Uniform
from muster._variables import Counter, Dense, Op, Table, do
from muster._worker import Blob, cancelled, resource

__all__ = [
    "FTRL",
    "SGD",
    "Adagrad",
    "Adam",
    "Blob",
    "Closure",
    "Code",
    "Constant",
    "Coordinator",
    "Counter",
    "DataWarning",
    "Dense",
    "Error",
    "Label",
    "Model",
    "Momentum",
    "Normal",
    "Op",
    "Optimizer",
    "Profile",
    "Remote",
    "RowwiseAdagrad",
    "Start",
    "State",
    "Table",
    "Uniform",
    "cancelled",
    "closure",
    "do",
    "load",
    "main",
    "resource",
]
