"""The peer of `muster bench serve`: a saved DeepFM as a PyTorch module, behind kserve's ModelServer.

Its arguments are the model's folder, the addresses for REST and for gRPC, and how many ids a field has.

It is set up to be fast. An id indexes a matrix, with no hash. The user's part of the first layer is computed once for all candidates.
The module is traced and frozen, runs on one thread in the server's own loop, and nothing is logged.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path
from typing import Any

try:
    import grpc
    import kserve
    import numpy as np
    import safetensors.numpy
    import torch
    import uvicorn
    import uvloop
except ImportError:
    sys.exit(3)

IDS = [f"id{i}" for i in range(26)]
NUMBERS = [f"number{i}" for i in range(13)]
# These are the columns of the four matrices in a packed request.
PACKED = {"user_ids": IDS[:13], "item_ids": IDS[13:], "user_numbers": NUMBERS[:7], "item_numbers": NUMBERS[7:]}


def hash64(seed: Any, texts: Any) -> Any:
    """Returns the hash of docs/model-format.md, for texts of up to 8 bytes."""
    x = seed + np.char.str_len(texts).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    x ^= texts.astype("S8").view("<u8")
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)


class Saved:
    """A model's folder."""

    def __init__(self, folder: Path) -> None:
        description = json.loads((folder / "model.json").read_text())
        self.network = description["network"]
        self.fields = {field["name"]: field for field in description["encoding"]["fields"]}
        self.tensors = safetensors.numpy.load_file(folder / "model.safetensors")
        self.orders = {table: np.argsort(self.tensors[table + "/keys"]) for table in ("embedding", "linear")}

    def rows(self, name: str, count: int) -> Any:
        """Returns, for a field's ids or buckets from 0 to `count`, the vector and then the linear weight."""
        keys = hash64(hash64(np.uint64(0), np.array([name.encode()])), np.arange(count).astype("S8"))
        parts = []
        for table, order in self.orders.items():
            stored = self.tensors[table + "/keys"]
            found = order[np.searchsorted(stored, keys, sorter=order) % len(order)]
            parts.append(self.tensors[table + "/rows"][found] * (stored[found] == keys)[:, None])
        field = self.fields[name]
        scale = self.network["value_scale"] if name in IDS else self.network["bucket_scale"] / field.get("damping", 1)
        return np.concatenate(parts, 1) * np.float32(scale)


class Side(torch.nn.Module):
    """The fields of the user, or those of the item."""

    def __init__(self, saved: Saved, ids: list[str], numbers: list[str], vocabulary: int) -> None:
        super().__init__()
        fields = [saved.fields[name] for name in numbers]
        most = max(len(field["edges"]) for field in fields)
        counts = [vocabulary] * len(ids) + [most + 1] * len(numbers)
        rows = torch.from_numpy(np.concatenate([saved.rows(name, count) for name, count in zip(ids + numbers, counts, strict=True)]))
        self.vectors, self.weights = rows[:, :-1].contiguous(), rows[:, -1].contiguous()
        self.starts = torch.tensor([0, *counts[:-1]]).cumsum(0)
        self.edges = torch.tensor([field["edges"] + [np.inf] * (most - len(field["edges"])) for field in fields])
        self.mean = torch.tensor([field.get("mean", 0.0) for field in fields])
        self.deviation = torch.tensor([field["deviation"] for field in fields])

        # The saved tensors have the fields in the encoding's order.
        order, dim = list(saved.fields), saved.network["dim"]
        self.places = [order.index(name) for name in ids + numbers]
        dense = [[name for name in order if name in NUMBERS].index(name) for name in numbers]
        inputs = [place * dim + i for place in self.places for i in range(dim)] + [len(order) * dim + i for i in dense]
        self.first_layer = torch.from_numpy(saved.tensors["deep.0.weight"][inputs])
        self.numeric = torch.from_numpy(saved.tensors["numeric"][dense, 0])

    def forward(self, ids: torch.Tensor, numbers: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Returns the vectors, and the side's parts of the linear term and of the first layer."""
        buckets = torch.searchsorted(self.edges, numbers.t().contiguous(), right=True).t()
        index = torch.cat([ids, buckets], 1) + self.starts
        vectors = torch.nn.functional.embedding(index, self.vectors)
        dense = ((numbers - self.mean) / self.deviation).clamp(-5, 5)
        linear = self.weights.take(index).sum(1) + dense @ self.numeric
        return vectors, linear, torch.cat([vectors.flatten(1), dense], 1) @ self.first_layer


class DeepFM(torch.nn.Module):
    """Scores one user against some items."""

    def __init__(self, saved: Saved, vocabulary: int) -> None:
        super().__init__()
        self.user = Side(saved, PACKED["user_ids"], PACKED["user_numbers"], vocabulary)
        self.item = Side(saved, PACKED["item_ids"], PACKED["item_numbers"], vocabulary)
        self.bias = float(saved.tensors["bias"][0])
        self.layers = [[torch.from_numpy(saved.tensors[f"deep.{i}.{part}"]) for part in ("weight", "bias")] for i in range(3)]
        paired = np.array(saved.network["pair_fields"])
        later, earlier = np.tril_indices(len(paired), -1)
        pairs = torch.zeros(len(saved.fields), len(saved.fields))
        pairs[paired[later], paired[earlier]] = torch.from_numpy(1 + saved.tensors.get("pairs.weights", np.zeros(len(later), np.float32)))
        pairs = pairs + pairs.t()
        self.user_pairs = pairs[self.user.places][:, self.user.places] / 2
        self.item_pairs = pairs[self.item.places][:, self.item.places] / 2
        self.cross_pairs = pairs[self.item.places][:, self.user.places]

    def forward(
        self, user_ids: torch.Tensor, item_ids: torch.Tensor, user_numbers: torch.Tensor, item_numbers: torch.Tensor
    ) -> torch.Tensor:
        """Returns each item's probability."""
        user, user_linear, user_hidden = self.user(user_ids, user_numbers)
        item, item_linear, item_hidden = self.item(item_ids, item_numbers)
        pairs = (user * (self.user_pairs @ user)).sum() + (item * (self.item_pairs @ item + self.cross_pairs @ user)).sum((1, 2))
        hidden = item_hidden + (user_hidden + self.layers[0][1])
        for weight, bias in self.layers[1:]:
            hidden = torch.addmm(bias, hidden.relu_(), weight)
        return torch.sigmoid(hidden[:, 0] + item_linear + pairs + user_linear + self.bias)


class Served(kserve.Model):  # type: ignore[misc]
    """Takes an input for each column, or the four packed ones."""

    def __init__(self, module: DeepFM) -> None:
        super().__init__("deepfm")
        example = [torch.zeros(2 if "item" in name else 1, len(columns)) for name, columns in PACKED.items()]
        traced = torch.jit.trace(module.eval(), (example[0].long(), example[1].long(), *example[2:]))  # type: ignore[no-untyped-call]
        self.module = torch.jit.freeze(traced)
        self.ready = True

    def predict(self, payload: Any, headers: Any = None) -> Any:
        """Replies in raw form over gRPC."""
        given = {tensor.name: tensor.as_numpy() for tensor in payload.inputs}
        matrices = [given[name] if name in given else np.array([given[c] for c in columns]).T for name, columns in PACKED.items()]
        with torch.inference_mode():
            probabilities = self.module(*map(torch.from_numpy, matrices)).numpy()
        output = kserve.InferOutput("probability", list(probabilities.shape), "FP32")
        output.set_data_from_numpy(probabilities, binary_data=payload.from_grpc)
        return kserve.InferResponse(payload.id or "", self.name, [output])


def listen_only_at(rest: str, grpc_address: str) -> None:
    """Keeps the ModelServer off the network, as it has no setting for that and would listen on every interface."""
    configure, make_server = uvicorn.Config, grpc.aio.server

    def config(*args: Any, **options: Any) -> Any:
        return configure(*args, **{**options, "host": rest.rpartition(":")[0], "access_log": False})

    def server(*args: Any, **options: Any) -> Any:
        made = make_server(*args, **options)
        add_port = made.add_insecure_port
        made.add_insecure_port = lambda _: add_port(grpc_address)
        return made

    uvicorn.Config, grpc.aio.server = config, server


def main() -> None:
    folder, rest, grpc_address, vocabulary = sys.argv[1:]
    torch.set_num_threads(1)
    logging.disable(logging.INFO)
    listen_only_at(rest, grpc_address)
    model = Served(DeepFM(Saved(Path(folder)), int(vocabulary)))
    uvloop.install()
    asyncio.set_event_loop(asyncio.new_event_loop())
    kserve.ModelServer(http_port=int(rest.rpartition(":")[2]), enable_latency_logging=False).start([model])


if __name__ == "__main__":
    main()
