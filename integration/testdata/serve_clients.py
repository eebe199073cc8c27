"""Asks muster serve through a real client, and compares each answer with that of muster predict.

Its arguments are kserve or tritonclient, the address, the token, the file of rows, and predict's output. The two packages define the same
protobuf messages, so each needs a process of its own.
"""

import asyncio
import csv
import sys

import numpy as np

package, address, token, rows_path, scores_path = sys.argv[1:]
HEADERS = {"authorization": "Bearer " + token}


def read(path):
    with open(path) as file:
        return list(csv.DictReader(file))


ROWS, SCORES = read(rows_path), read(scores_path)
WANT = np.array([float(row["probability_yes"]) for row in SCORES])
CLASSES = [row["class"] for row in SCORES]


def text(cells):
    return np.array(cells, dtype=object)


def forms():
    """Yields the same rows with typed columns, with every column as text, and with the one user sent once."""
    typed = {
        "user": ("INT64", np.array([int(row["user"]) for row in ROWS])),
        "site": ("BYTES", text([[row["site"]] for row in ROWS])),
        "price": ("FP32", np.array([float(row["price"] or "nan") for row in ROWS], np.float32)),
        "tags": ("BYTES", text([row["tags"].split("|") for row in ROWS])),
        "new": ("BOOL", np.array([row["new"] == "true" for row in ROWS])),
    }
    yield typed
    yield {name: ("BYTES", text([row[name] for row in ROWS])) for name in typed}
    yield {**typed, "user": ("UINT64", typed["user"][1][:1].astype(np.uint64))}


def bad_form():
    return {**next(forms()), "price": ("BYTES", text(["1", "4O"] + ["1"] * (len(ROWS) - 2)))}


def check(probabilities, classes):
    np.testing.assert_allclose(probabilities, WANT, atol=1e-5, strict=True)
    assert [c.decode() if isinstance(c, bytes) else c for c in classes] == CLASSES, classes


def fails(call, *parts):
    try:
        call()
    except Exception as error:
        assert all(part in str(error) for part in parts), error
    else:
        raise AssertionError(f"no error with {parts}")


def triton(api, rest):
    client = api.InferenceServerClient(address)
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("job") and client.is_model_ready("job", "1")
    assert not client.is_model_ready("job", "2") and not client.is_model_ready("other")
    as_json = {} if rest else {"as_json": True}
    assert "binary_tensor_data" in client.get_server_metadata(headers=dict(HEADERS), **as_json)["extensions"]
    metadata = client.get_model_metadata("job", headers=dict(HEADERS), **as_json)
    assert [i["name"] for i in metadata["inputs"]] == list(next(forms())) and metadata["versions"] == ["1"], metadata

    def inputs(form, **how):
        return [api.InferInput(name, list(x.shape), kind).set_data_from_numpy(x, **how) for name, (kind, x) in form.items()]

    def ask(tensors, **options):
        result = client.infer("job", tensors, headers=dict(HEADERS), request_id="mine", **options)
        check(result.as_numpy("probability_yes"), result.as_numpy("class"))
        response = result.get_response(**as_json)
        assert (response["model_version"], response["id"]) == ("1", "mine"), response
        return response["outputs"]

    for form in forms():
        outputs = ask(inputs(form))
        assert len(outputs) == 4 and not any("data" in output for output in outputs), outputs
        if rest:
            mixed = [api.InferRequestedOutput("probability_yes", binary_data=False), api.InferRequestedOutput("class")]
            assert ["data" in output for output in ask(inputs(form, binary_data=False), outputs=mixed)] == [True, False]
            for algorithm in ("gzip", "deflate"):
                ask(inputs(form), request_compression_algorithm=algorithm, response_compression_algorithm=algorithm)
        else:
            some = [api.InferRequestedOutput("probability_yes"), api.InferRequestedOutput("class")]
            assert len(ask(inputs(form), outputs=some, model_version="1", compression_algorithm="gzip")) == 2
    fails(lambda: ask(inputs(bad_form())), "400" if rest else "INVALID_ARGUMENT", "row 2", "price", "4O")
    fails(lambda: ask(inputs(next(forms())), model_version="2"), "404" if rest else "NOT_FOUND")
    fails(lambda: ask(inputs(next(forms())), parameters={"top": 3}), "only a retrieval model")
    fails(lambda: client.infer("job", inputs(next(forms()))), "needs its token")


def kserve_clients():
    import kserve

    run = asyncio.new_event_loop().run_until_complete

    def request(form, binary):
        inputs = []
        for name, (kind, x) in form.items():
            inputs.append(kserve.InferInput(name, list(x.shape), kind))
            inputs[-1].set_data_from_numpy(x, binary_data=binary)
        return kserve.InferRequest("job", inputs, request_id="mine")

    async def connect():
        return kserve.InferenceGRPCClient(address)

    url = "http://" + address
    rest, grpc = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2", retries=0)), run(connect())
    assert run(rest.is_server_live(url)) and run(rest.is_server_ready(url)) and run(rest.is_model_ready(url, "job"))
    assert run(grpc.is_server_live()) and run(grpc.is_server_ready()) and run(grpc.is_model_ready("job"))
    for ask in (
        lambda r: run(rest.infer(url, r, model_name="job", headers=dict(HEADERS))),
        lambda r: run(grpc.infer(r, headers=list(HEADERS.items()))),
    ):
        for form in forms():
            for binary in (False, True):
                response = ask(request(form, binary))
                check(*(response.get_output_by_name(name).as_numpy() for name in ("probability_yes", "class")))
                # The REST client does not pass the version on.
                assert response.id == "mine" and (response.model_version == "1" or not response.from_grpc), response
        fails(lambda ask=ask: ask(request(bad_form(), False)), "row 2", "price", "4O")


if package == "kserve":
    kserve_clients()
else:
    import tritonclient.grpc
    import tritonclient.http

    triton(tritonclient.http, rest=True)
    triton(tritonclient.grpc, rest=False)
print("all answers agree")
