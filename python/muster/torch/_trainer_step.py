"""One step of a module, on arrays that it shares with its node."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn.modules.batchnorm import _BatchNorm

from muster._errors import Code, Error
from muster._link import Link
from muster._memory import Memory, Span
from muster.torch import _source, _state
from muster.torch._batch import Batch, Shape
from muster.torch._device import download, upload
from muster.torch._source import bad_module
from muster.torch._table import tables_of
from muster.torch._trainer_retrieval import Side, sampled_softmax, vectors_of


def batch_of(memory: Memory, shape: Shape, shared: dict[str, Any]) -> Batch:
    """Returns the batch that the node has put in shared memory, without a copy."""
    rows = shared["rows"]

    def matrix(span: Span, dtype: type[np.generic]) -> torch.Tensor:
        return torch.from_numpy(memory.view(span, dtype).reshape(rows, span["len"] // rows))

    batch = Batch(shape, matrix(shared["keys"], np.int64), matrix(shared["numbers"], np.float32), {})
    for name, spans in zip(shape.lists, shared.get("lists", ()), strict=True):
        batch.lists[name] = matrix(spans["keys"], np.int64)
        batch.values[name] = matrix(spans["values"], np.float32)
    if "labels" in shared:
        batch.labels = matrix(shared["labels"], np.float32)
        batch.weights = matrix(shared["weights"], np.float32).view(-1)
    return batch


def scores_of(module: torch.nn.Module, batch: Batch) -> torch.Tensor:
    """Runs a module, and returns its scores as they are: [rows, outputs], or [rows] if there is one output."""
    wanted = (len(batch), batch.shape.outputs)
    scores = module(batch)
    if not isinstance(scores, torch.Tensor) or not scores.is_floating_point():
        given = scores.dtype if isinstance(scores, torch.Tensor) else f"a {type(scores).__name__}"
        raise bad_module(f"{type(module).__name__}.forward must return its scores as one tensor of floats, and returned {given}")
    if wanted in (scores.shape, (*scores.shape, 1)):
        return scores
    raise bad_module(
        f"{type(module).__name__}.forward returned scores of the shape {list(scores.shape)}, "
        f"and must return [rows, shape.outputs], which is {list(wanted)}"
    )


def _share(memory: Memory, tensor: torch.Tensor, dtype: type[np.generic]) -> Span:
    array, span = memory.allocate(tensor.numel(), dtype)
    torch.from_numpy(array).view(tensor.shape).copy_(download(tensor))
    return span


class _NodeRows:
    """The rows of a table, which the node reads and whose gradients it sums."""

    def __init__(self, link: Link, tensor: int, width: int, gradients: list[dict[str, Any]]) -> None:
        self._link = link
        self._tensor = tensor
        self._width = width
        self._gradients = gradients

    def read(self, keys: torch.Tensor, training: bool) -> torch.Tensor:
        # The node knows whether this is a step of training, whatever mode the layer has been put in.
        memory = self._link.memory
        rows, span = memory.allocate(len(keys) * self._width, np.float32)
        self._link.call("rows", {"tensor": self._tensor, "keys": _share(memory, keys, np.int64), "rows": span})
        return torch.from_numpy(rows.reshape(len(keys), self._width))

    def add_gradient(self, keys: torch.Tensor, gradient: torch.Tensor) -> None:
        memory = self._link.memory
        self._gradients.append(
            {"tensor": self._tensor, "keys": _share(memory, keys, np.int64), "rows": _share(memory, gradient, np.float32)}
        )


class Stepper:
    """A module whose weights are in the node's arrays. Tensors are known by their places in its description."""

    def __init__(
        self, link: Link, description: _source.Description, values: list[Span], gradients: list[Span], device: torch.device
    ) -> None:
        self._link = link
        self._device = device
        self._shape = _source.shape_of(description["shape"])
        self._own_loss = description.get("own_loss", False)
        self._width = description.get("vector_width")
        _state.seed(description["seed"])
        self._module = _source.build(description).to(device)
        _state.check_entries(self._module, description["tensors"])
        self._row_gradients: list[dict[str, Any]] = []
        self._own_scores: Span | None = None
        self._dense: dict[int, _state.Dense] = {}
        self._gradients: dict[int, torch.Tensor] = {}
        tables = tables_of(self._module)
        for i, entry in enumerate(description["tensors"]):
            if entry["kind"] == "table":
                tables[entry["name"]].rows = _NodeRows(link, i, entry["shape"][0], self._row_gradients)
                continue
            self._dense[i] = _state.Dense(self._module, entry, link.memory.view(values[i], np.float32))
            if self._dense[i].trained:
                self._gradients[i] = torch.from_numpy(link.memory.view(gradients[i], np.float32)).view(entry["shape"])

    def score(self, call: dict[str, Any]) -> Span:
        """Returns the place of a batch's scores."""
        batch = self._begin(call, training=False)
        with torch.no_grad():
            return _share(self._link.memory, scores_of(self._module, batch), np.float32)

    def vectors(self, call: dict[str, Any], side: Side) -> Span:
        """Returns the place of the vectors of a batch of users, or of items."""
        batch = self._begin(call, training=False)
        with torch.no_grad():
            return _share(self._link.memory, vectors_of(self._module, side, batch, self._width), np.float32)

    def train(self, call: dict[str, Any]) -> dict[str, Any]:
        """Returns which dense tensors have a gradient or have changed, the gradients of rows, and an own loss with its scores."""
        batch = self._begin(call, training=True)
        self._row_gradients.clear()
        self._own_scores = None
        with self._normalising(len(batch)):
            loss = self._retrieve(batch, call) if "candidates" in call else self._backward(batch, call)
        stepped, changed = [], []
        for i, dense in self._dense.items():
            gradient = dense.gradient()
            if gradient is not None:
                self._gradients[i].copy_(gradient)
                stepped.append(i)
            elif not dense.trained and dense.store():
                changed.append(i)
        return {"stepped": stepped, "changed": changed, "rows": self._row_gradients, "loss": loss, "scores": self._own_scores}

    def _begin(self, call: dict[str, Any], training: bool) -> Batch:
        # A closure either trains or evaluates. Its modes and buffers must not depend on what an earlier one has left here.
        if call["first"]:
            self._module.train(training)
        for dense in self._dense.values():
            if dense.trained or call["first"]:
                dense.begin_step()
        _state.seed(call["seed"], self._device)
        return batch_of(self._link.memory, self._shape, call["batch"]).to(self._device)

    def _backward(self, batch: Batch, call: dict[str, Any]) -> float:
        """Computes the gradients. It returns the loss if that is the module's own, as the node knows any other."""
        scores = scores_of(self._module, batch)
        if self._own_loss:
            self._own_scores = _share(self._link.memory, scores, np.float32)
            loss = self._loss_of(scores + call["offset"] if call["offset"] else scores, batch)
            if loss.requires_grad:
                torch.autograd.backward(loss * call["share"])
            return self._finite(loss, scores)
        span = _share(self._link.memory, scores, np.float32)
        if not np.isfinite(self._link.memory.view(span, np.float32)).all():
            raise self._not_finite("scores are")
        # The node replaces the scores by the loss's gradient.
        self._link.call("loss", span)
        if scores.requires_grad:
            gradient = torch.from_numpy(self._link.memory.view(span, np.float32)).view(scores.shape)
            torch.autograd.backward(scores, upload(gradient, scores.device).to(scores.dtype))
        elif len(batch) > 1:
            raise bad_module(f"the scores of {type(self._module).__name__}.forward depend on no parameter that takes a gradient")
        return 0.0

    def _retrieve(self, users: Batch, call: dict[str, Any]) -> float:
        """Computes the gradients of a step of retrieval, and returns its loss."""
        memory = self._link.memory
        items = batch_of(memory, self._shape, call["candidates"]["batch"]).to(self._device)
        user_vectors = vectors_of(self._module, "user_vectors", users, self._width)
        scores = user_vectors @ vectors_of(self._module, "item_vectors", items, self._width).T
        users.log_chances = upload(torch.from_numpy(memory.view(call["candidates"]["log_chances"], np.float32)), scores.device)
        loss = self._loss_of(scores, users) if self._own_loss else sampled_softmax(scores, users)
        if loss.requires_grad:
            torch.autograd.backward(loss * call["share"])
        elif not self._own_loss and len(users) > 1:
            raise bad_module(f"the vectors of {type(self._module).__name__} depend on no parameter that takes a gradient")
        return self._finite(loss, scores)

    def _finite(self, loss: torch.Tensor, scores: torch.Tensor) -> float:
        """Returns a loss as a number, unless it is not finite."""
        value = loss.item()
        if not math.isfinite(value):
            raise self._not_finite("loss is" if scores.isfinite().all() else "scores are")
        return value

    def _not_finite(self, subject: str) -> Error:
        return Error(
            Code.OUT_OF_RANGE,
            f"{type(self._module).__name__}'s {subject} not finite. The usual causes are attention or a mean over an empty list, "
            "the logarithm of 0, a missing label in its own loss, and too high a train.learning_rate",
            reason="diverged",
        )

    def _loss_of(self, scores: torch.Tensor, batch: Batch) -> torch.Tensor:
        module: Any = self._module
        loss = module.loss(scores, batch)
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            given = f"the shape {list(loss.shape)}" if isinstance(loss, torch.Tensor) else f"a {type(loss).__name__}"
            raise bad_module(f"{type(module).__name__}.loss must return the batch's mean as a tensor of one number, and returned {given}")
        return loss

    @contextlib.contextmanager
    def _normalising(self, rows: int) -> Iterator[None]:
        """One row has no variance, and may not be dropped. So BatchNorm uses its running statistics for it."""
        layers = [layer for layer in self._module.modules() if isinstance(layer, _BatchNorm) and layer.training] if rows == 1 else []
        for layer in layers:
            layer.training = False
        try:
            yield
        finally:
            for layer in layers:
                layer.training = True
