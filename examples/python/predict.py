"""Score a file with a Muster model, using only numpy and safetensors.

    python predict.py MODEL_DIR FILE > predictions.csv

It follows docs/model-format.md. FILE is libsvm or libffm if the model was trained on
that, and otherwise a plain CSV: UTF-8, commas, a header, decimal points and ISO dates.
Its points mark decimals even if the training data had decimal commas.
"""

import ast
import csv
import hashlib
import json
import math
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, load_file

Json = dict[str, Any]
Array = NDArray[Any]
# An entry is a field, the text that is hashed, and a value.
Entry = tuple[int, str, float]

MASK = 2**64 - 1
MISSING = {"", "?", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", "\\n"}
BOOLEANS = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y"], "true") | dict.fromkeys(["0", "0.0", "false", "f", "no", "n"], "false")
BLANKS = "".join(map(chr, range(33)))
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
CONSTANT = r"(?i:\.\.\.|true|false|none|null|nan|<na>|-?inf|[-+.]*\d[-+.e\d]*)"


def mix(x: int) -> int:
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def hash64(seed: int, text: str) -> int:
    data = text.encode()
    h = (seed + len(data) * 0x9E3779B97F4A7C15) & MASK
    for i in range(0, max(len(data), 1), 8):
        h = mix(h ^ int.from_bytes(data[i : i + 8], "little"))
    return h


def slog(scale: Json, x: float) -> float:
    return math.copysign(math.log1p(abs(x)), x) if scale.get("log") else x


def standardise(scale: Json, x: float) -> float:
    return float(min(max((slog(scale, x) - scale.get("mean", 0)) / scale["deviation"], -5), 5))


def sparse_value(field: Json, text: str | float) -> float:
    return min(max(slog(field, float(text)), -1000), 1000)


def in_brackets(cell: str) -> list[str] | None:
    """Return the items of a list as Python, numpy, JSON or Postgres writes it, or None if the cell is no such list."""
    if cell == "set()":
        return []
    if cell[:1] + cell[-1:] not in ("[]", "()", "{}"):
        return None
    body = re.sub(rf"np\.\w+\(({QUOTED}|[^)]*)\)", r"\1", cell[1:-1])
    plain = rf"{QUOTED}|{CONSTANT}"
    word = rf"{QUOTED}|(?![\s'\"])[^,{{{re.escape(cell[0] + cell[-1])}]+"
    if cell[0] == "[" and re.fullmatch(rf"[\s\[]*(?:(?:{plain})(?:[\s\]][\s\[\]]*|$))*", body):
        found = re.findall(plain, body)
    elif cell[0] == "(":
        if not re.fullmatch(rf"(?=.*,|$)[\s(]*(?:(?:{plain})[\s)]*(?:,[\s(]*|$))*", body):
            return None
        found = re.findall(plain, body)
    else:
        found = re.findall(word, body)
    if "..." in (text.strip() for text in found):
        sys.exit(f"a list was cut short: {cell}")
    return [unquote(text.strip(BLANKS)) for text in found]


def unquote(text: str) -> str:
    if text[0] in "'\"":
        escaped = text[1:-1].replace("\\/", "/").encode("latin-1", "backslashreplace").decode("unicode_escape")
        return escaped.encode("utf-16", "surrogatepass").decode("utf-16")
    return "NaN" if text.lower() in ("none", "null", "nan", "<na>") else text


def items(field: Json, cell: str) -> list[str]:
    """Return the items of a list or a vector. A null is NaN."""
    found = in_brackets(cell) if "separators" in field else re.split("[|\x1f]", cell)
    if found is None:
        found = cell.split(next((s for s in field["separators"] if s in cell), "\x1f"))
    return [item for text in found if (item := text.strip(BLANKS))]


def map_pairs(cell: str) -> Iterable[Sequence[Any]]:
    """Return the keys and numbers of a map."""
    if cell.startswith("(") and cell.endswith("])"):
        return zip(*ast.literal_eval(cell)[1:], strict=True)
    if cell[:1] + cell[-1:] == "[]":
        found = ast.literal_eval(cell)
        return found if found and isinstance(found[0], list | tuple) else enumerate(found)
    if cell[:1] + cell[-1:] == "{}":
        members = re.findall(rf"\s*({QUOTED}|[^,]+)\s*(?:->|=|:)([^,]+),?", cell[1:-1])
        return [(unquote(key) if key[0] in "'\"" else key, x) for key, x in members]
    return [item.rsplit(":", 1) for item in cell.split("|") if item]


def boolean(field: Json, text: str) -> str | None:
    """Return "true" or "false" for any spelling of them in a field that holds only those, and otherwise None."""
    return BOOLEANS.get(text.lower()) if field.get("booleans") else None


def category(field: Json, text: str) -> str:
    if truth := boolean(field, text):
        return truth
    if field.get("uuids"):
        digits = re.sub("^urn:uuid:|[-{}]", "", text.lower())
        if re.fullmatch("[0-9a-f]{32}", digits):
            return digits
    is_number = field.get("numbers") and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text)
    if is_number and not re.fullmatch(r"-?\d+", text) and abs(float(text)) < 1e15:
        text = np.format_float_positional(float(text), trim="-")
    if field.get("unpadded") and (whole := re.fullmatch(r"([-+]?[0-9]+)(\.0?)?", text)):
        return str(int(whole[1]))
    if field.get("caseless"):
        return text.casefold()
    return text.lower() if text.lower() in ("true", "false") else text


def encode_cell(field: Json, cell: str) -> tuple[list[str], float]:
    """Return the texts that are hashed, and the dense feature."""
    kind = field["kind"]
    if "held" in field:
        if kind not in ("weekday", "hour"):
            return ([""], 0) if kind == "categorical" else encode_number(field, field["held"])
        cell = datetime.fromtimestamp(field["held"], UTC).isoformat()
    if cell == "" or cell in field.get("missing", []):
        return [""], 0
    if kind == "categorical":
        return [category(field, cell)], 0
    if kind == "list":
        return [category(field, item) for item in items(field, cell) if item != "NaN" or "separators" not in field] or [""], 0
    if kind == "numeric":
        truth = boolean(field, cell)
        x = float(truth == "true") if truth else float(cell.replace(field.get("unit", ""), "", 1))
    else:
        time = datetime.fromisoformat(cell)
        time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        if kind != "time":
            return [str(time.weekday() if kind == "weekday" else time.hour)], 0
        x = math.floor(time.timestamp())
    return encode_number(field, x)


def encode_number(field: Json, x: float) -> tuple[list[str], float]:
    is_common = "common" in field and abs(x - field["common"]) <= field.get("common_margin", 0)
    bucket = "common" if is_common else np.searchsorted(field.get("edges", []), x, side="right")
    return [str(bucket)], standardise(field, x)


def read_csv(encoding: Json, file: TextIO) -> Iterator[tuple[list[Entry], list[float]]]:
    """Yield each row's entries, as (field, text, value), and its dense features."""

    def clean(cell: str, field: Json) -> str:
        cell = unicodedata.normalize("NFC", re.sub("[\xa0\u202f\ufeff]", " ", cell)).strip(BLANKS)
        fold = str.lower if field.get("caseless") else str
        is_value = fold(cell) in map(fold, field.get("words", []))
        return "" if (cell.lower() in MISSING and not is_value) or cell in encoding.get("missing", []) else cell

    def fold_name(name: str) -> str:
        return re.sub("[ _]", "", name.lower())

    names = [column["name"] for column in encoding["columns"]]
    reader = csv.DictReader(file, names if encoding.get("unnamed") else None)
    header = reader.fieldnames or []
    folded = {fold_name(name): name for name in header}
    names = [name if name in header else folded.get(fold_name(name), name) for name in names]
    for row in reader:
        entries, dense = [], []
        for i, field in enumerate(encoding["fields"] or []):
            cell = "" if "held" in field else clean(row[names[field["column"]]], field)
            if field["kind"] == "map":
                entries += [(i, str(key).strip(BLANKS), sparse_value(field, x)) for key, x in map_pairs(cell) if float(x)] or [(i, "", 1)]
                continue
            texts, x = encode_cell(field, cell)
            entries += [(i, text, len(texts) ** -0.5) for text in texts]
            dense += [x] * (field["kind"] in ("numeric", "time"))
        for vector in encoding.get("vectors", []):
            cell = clean(row[names[vector["column"]]], {})
            dense += [standardise(vector, float(x)) if clean(x, {}) else 0 for x in items(vector, cell)] or [0] * vector["width"]
        yield entries, dense


def read_sparse(encoding: Json, file: TextIO) -> Iterator[tuple[list[Entry], list[float]]]:
    fields = {field["column"]: i for i, field in enumerate(encoding["fields"])}
    for line in filter(str.strip, file):
        entries = []
        for *group, index, value in (word.split(":") for word in line.split() if ":" in word):
            if (i := fields.get(int(group[0]) if group else 0)) is not None:
                entries.append((i, index, sparse_value(encoding["fields"][i], value)))
        yield entries, []


def load_weights(folder: str, description: Json) -> dict[str, Array]:
    """Return the tensors by name. Those of a table's shards are joined in the order of the list."""
    if description["version"] == 1:
        return dict(load_file(f"{folder}/model.safetensors"))
    parts: dict[str, list[Array]] = {}
    for shard in description["shards"]:
        with open(f"{folder}/{shard['file']}", "rb") as file:
            content = file.read()
        if hashlib.sha256(content).hexdigest() != shard["sha256"]:
            sys.exit(f"{shard['file']} is damaged, or is another model's")
        for name, tensor in load(content).items():
            parts.setdefault(name, []).append(tensor)
    return {name: np.concatenate(tensors) for name, tensors in parts.items()}


class Model:
    def __init__(self, folder: str) -> None:
        with open(f"{folder}/model.json", encoding="utf-8") as file:
            description = json.load(file)
        if "module" in description.get("network", {}):
            sys.exit("this model is a PyTorch module: score it with muster predict, or with muster.load in Python")
        if description["version"] not in (1, 2) or description["encoding"]["version"] not in (1, 2, 3):
            sys.exit("this script reads versions 1 and 2 of the format, and 1 to 3 of the encoding")
        self.network, self.encoding = description["network"], description["encoding"]
        if self.network["type"] not in ("linear", "fm", "mf", "mlp", "deepfm", "towers"):
            sys.exit("this script knows only the built-in models")
        self.weights = load_weights(folder, description)
        self.seeds = [hash64(0, field.get("space", field["name"])) for field in self.encoding["fields"] or []]
        self.missing_keys = [hash64(hash64(0, field["name"]), "") for field in self.encoding["fields"] or []]
        self.scales = [
            self.network["bucket_scale" if field["kind"] in ("numeric", "time") else "value_scale"] / field.get("damping", 1)
            for field in self.encoding["fields"] or []
        ]
        self.places = {
            name.removesuffix("/keys"): {key: i for i, key in enumerate(keys.tolist())}
            for name, keys in self.weights.items()
            if name.endswith("/keys")
        }

    def rows(self, table: str, entries: list[Entry]) -> Array:
        """Return each entry's row times its value. An absent row is zeros."""
        rows = self.weights[f"{table}/rows"]
        out = np.zeros((len(entries), rows.shape[1]))
        for e, (field, text, value) in enumerate(entries):
            key = hash64(self.seeds[field], text) if text else self.missing_keys[field]
            if (place := self.places[table].get(key)) is not None:
                out[e] = rows[place] * value * self.scales[field]
        return out

    def layers(self, name: str, x: Array, i: int = 0) -> Array:
        x = x @ self.weights[f"{name}.{i}.weight"] + self.weights[f"{name}.{i}.bias"]
        return self.layers(name, np.maximum(x, 0), i + 1) if f"{name}.{i + 1}.weight" in self.weights else x

    def pooled(self, name: str, fields: Iterable[int], entries: list[Entry]) -> list[Array]:
        """Return the vector of each of some fields. A list's items count by their places, if the model has NAME.places."""
        vectors = []
        lists: Iterator[Array] = iter(self.weights.get(f"{name}.places", []))
        for i in fields:
            rows = self.rows("embedding", [entry for entry in entries if entry[0] == i])
            if self.encoding["fields"][i]["kind"] == "list" and self.network.get("ordered_lists"):
                from_start, from_end = next(lists)
                ranks = [d if d < 8 else min(4 + d.bit_length(), 15) for d in range(len(rows))]
                rows *= (1 + from_start[ranks] + from_end[ranks[::-1]])[:, None]
            vectors.append(rows.sum(0))
        return vectors

    def tower(self, name: str, entries: list[Entry], dense: list[float]) -> tuple[Array, list[int]]:
        """Return the user's or the item's vector, and the fields that it reads."""
        w, all_fields = self.weights, self.encoding["fields"]
        own = [(c.get("entity") == "item" or c.get("of_item", False)) == (name == "item") for c in self.encoding["columns"]]
        fields = [i for i, field in enumerate(all_fields) if own[field["column"]]]
        columns = [field["column"] for field in all_fields if field["kind"] in ("numeric", "time")]
        columns += [vector["column"] for vector in self.encoding.get("vectors", []) for _ in range(vector["width"])]
        numbers = np.array([x for x, column in zip(dense, columns, strict=True) if own[column]], float)
        vectors = self.pooled(name, fields, entries)
        x = w[f"{name}.bias"] + sum(vectors)
        if f"{name}.linear" in w:
            shared = [vector for i, vector in zip(fields, vectors, strict=True) if "space" in all_fields[i]]
            x += np.concatenate([*shared, numbers]) @ w[f"{name}.linear"]
        if f"{name}.0.weight" in w:
            x += self.layers(name, np.concatenate([*vectors, numbers]))
        return x / math.sqrt(1 + x @ x), fields

    def pair_score(self, entries: list[Entry], dense: list[float]) -> Array:
        user, _ = self.tower("user", entries, dense)
        item, fields = self.tower("item", entries, dense)
        bias = self.rows("linear", [entry for entry in entries if entry[0] in fields]).sum(0)
        return np.asarray(user @ item / self.network["temperature"] + bias)

    def linear(self, entries: list[Entry]) -> Array:
        """Return the sum of the keys' weights. Each field that shares another's keys has a slot of its own in a row."""
        sharing = [i for i, field in enumerate(self.encoding["fields"]) if "space" in field]
        slots = np.split(self.rows("linear", entries), 1 + len(sharing), axis=1)
        return np.asarray(sum(slots[sharing.index(field) + 1 if field in sharing else 0][e] for e, (field, _, _) in enumerate(entries)))

    def pairs(self, entries: list[Entry]) -> Array:
        """Return the sum of the products of pairs, element by element."""
        fields = self.network["pair_fields"]
        vectors, weights = self.pooled("embedding", fields, entries), 1 + self.weights.get("pairs.weights", np.zeros(len(fields) ** 2))
        pairs = [(a, b) for a in range(len(fields)) for b in range(a)]
        total = sum((weights[p] * vectors[a] * vectors[b] for p, (a, b) in enumerate(pairs)), np.zeros(self.network["dim"]))
        for i in fields:
            if self.encoding["fields"][i]["kind"] != "list" or not self.network.get("ordered_lists"):
                rows = self.rows("embedding", [entry for entry in entries if entry[0] == i])
                total += (rows.sum(0) ** 2 - (rows**2).sum(0)) / 2
        return total

    def scores(self, entries: list[Entry], dense: list[float]) -> Array:
        w, numbers = self.weights, np.array(dense, float)
        scores = w["bias"].astype(float) if "bias" in w else 0
        if "numeric" in w:
            scores += numbers @ w["numeric"]
        if "linear" in self.places:
            scores += self.linear(entries)
        if "pair_fields" in self.network:
            pairs = self.pairs(entries)
            scores += self.layers("pairs", pairs) if "pairs.0.weight" in w else pairs.sum()
        if "deep.0.weight" in w:
            vectors = self.pooled("embedding", range(len(self.seeds)), entries)
            scores += self.layers("deep", np.concatenate([*vectors, numbers]))
        return np.asarray(scores)

    def predict(self, entries: list[Entry], dense: list[float]) -> Array:
        """Return the estimate, the probability of the positive class, that of each class, or a pair's score.

        Those of several labels follow each other.
        """
        if self.encoding["task"] == "retrieval":
            return self.pair_score(entries, dense)
        scores = self.scores(entries, dense) + self.network.get("offset", 0)
        heads = self.encoding.get("labels", [self.encoding])
        return np.concatenate([predict_label(head, scores[head.get("first_score", 0) :]) for head in heads])


def predict_label(head: Json, scores: Array) -> Array:
    """Return one label's prediction, from scores that begin with its own."""
    if head["task"] == "regression":
        return np.asarray(head.get("target_mean", 0) + head.get("target_deviation", 1) * scores[:1])
    if head["task"] == "binary":
        return np.exp(-np.logaddexp(0, -scores[:1]))
    scores = scores[: len(head["classes"])]
    return np.asarray(np.exp(scores - np.logaddexp.reduce(scores)))


if __name__ == "__main__":
    model = Model(sys.argv[1])
    sparse = any(field["kind"] == "sparse" for field in model.encoding["fields"] or [])
    with open(sys.argv[2], encoding="utf-8-sig", newline="") as file:
        for row in (read_sparse if sparse else read_csv)(model.encoding, file):
            print(*model.predict(*row), sep=",")
