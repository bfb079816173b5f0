"""Ray Data and Ray Serve on a local cluster, which all of these share."""

import http.client
import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pytest
import ray
import yoke
import yoke.ray
from ray import serve
from yoke.ray import _serve
from yoke.ray._job import open_in_worker, plan_job

from digits import MODEL
from nets import Net, assert_same, reference

LIMIT = 100_000


@pytest.fixture(scope="module", autouse=True)
def cluster():
    # To count no accelerators is to keep Ray from looking for them.
    yoke.ray.start_local(num_cpus=2, num_gpus=0, resources={"TPU": 0}, object_store_memory=2**28)
    yield
    ray.shutdown()


def table_of(dataset):
    return pa.concat_tables(ray.get(dataset.materialize().to_arrow_refs())).sort_by("id")


def test_every_row_is_answered_once_though_a_worker_is_killed(tmp_path, monkeypatch):
    def kill_once(ids):
        if 250 in ids and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return ids

    yoke.register_operator("test.KillOnce", kernel=kill_once)
    model = yoke.Model(MODEL)
    model.add_input("ticket", np.int64, ["batch"])
    model.add_node(yoke.Node("test.KillOnce", ["ticket"], ["seen"]))
    model.add_output("seen")
    model.save(tmp_path / "model.onnx")
    (tmp_path / "deploy.yaml").write_text("model: model.onnx\ndevices: cpu")

    images = np.random.default_rng(0).random((500, 1, 8, 8), np.float32)
    notes = [None if i % 3 else 2**60 + i for i in range(500)]  # no float holds these
    rows = pa.table(
        {"id": range(500), "ticket": range(500), "pixels": images.tolist(), "note": notes}
    )
    # So that the worker has handed on some rows of its block when it dies.
    monkeypatch.setattr(ray.data.DataContext.get_current(), "target_max_block_size", 1000)
    dataset = yoke.ray.predict(
        ray.data.from_arrow([rows.slice(begin, 100) for begin in range(0, 500, 100)]),
        tmp_path / "deploy.yaml",
        inputs={"image": "pixels"},
        independent_rows=True,
        workers=1,
    )
    (tmp_path / "model.onnx").unlink()  # as on a machine that lacks it
    result = table_of(dataset)

    assert (tmp_path / "killed").exists()
    assert result.column_names == ["id", "note", "probabilities", "seen"]
    assert result["id"].to_pylist() == result["seen"].to_pylist() == list(range(500))
    assert result["note"].to_pylist() == notes
    assert_same(
        [np.stack(result["probabilities"].to_pylist())], reference(MODEL, {"image": images})
    )


def test_rows_of_any_length_that_must_run_alone(caplog):
    net = Net()
    x = net.input(net.random(1, 2), ["batch", "length"], "x")
    peak = net.ReduceMax(x, keepdims=0, name="peak")
    session = yoke.Session(net.bytes(share := net.Div(x, peak), peak), devices="cpu")
    rows = [np.float32([1, 2]), np.float32([2, 8]), np.float32([1, 1, 4])]
    dataset = ray.data.from_items(
        [{"id": i, "x": row} for i, row in enumerate(rows)], override_num_blocks=1
    )
    names = {share: "share", peak: "peak"}
    result = yoke.ray.predict(dataset, session, outputs=names, keep_inputs=True).take_all()
    assert 'Nothing will be batched: node "peak"' in caplog.text
    assert [(row["x"].tolist(), row["share"].tolist(), row["peak"]) for row in result] == [
        (row.tolist(), (row / row.max()).tolist(), row.max()) for row in rows
    ]


def test_a_worker_has_a_thread_for_each_of_its_cpus():
    job = plan_job(MODEL, None, {"devices": "cpu", "threads": 7}, None, 1, False, None)
    assert job.ray_options == {"num_cpus": 7}
    threads = ray.remote(lambda: open_in_worker(job.parcel)._recipe.deployment.threads)
    assert [ray.get(threads.options(num_cpus=cpus).remote()) for cpus in (0.5, 2)] == [1, 2]


def test_a_large_model_is_read_from_its_file_and_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(_serve, "_MOST_CARRIED_BYTES", 1000)
    path = tmp_path / "large.onnx"
    path.write_bytes(MODEL.read_bytes())
    parcel = _serve._lightened(plan_job(path, None, {}, None, 1, False, None)).parcel
    assert yoke.Session._from_parcel(parcel).get_inputs()[0].name == "image"
    path.write_bytes(MODEL.with_name("quantized.onnx").read_bytes())
    with pytest.raises(yoke.ModelError, match="not the model that was deployed"):
        yoke.Session._from_parcel(parcel)
    with pytest.raises(yoke.ModelError, match="give the path"):
        yoke.ray.application(MODEL.read_bytes())


TABLE = np.arange(200, dtype=np.float32).reshape(100, 2)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """Of a model that looks rows up, and waits for eight of them."""
    folder = tmp_path_factory.mktemp("served")
    net = Net()
    net.save(folder / "table.onnx", net.Gather(TABLE, net.input([[0]], ["batch", "length"], "ids")))
    (folder / "deploy.yaml").write_text("model: table.onnx\ndevices: cpu")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    options = {"batch_size": 8, "batch_wait": 120, "body_limit": LIMIT}
    yield urlsplit(yoke.ray.serve(folder / "deploy.yaml", port=port, **options))
    serve.shutdown()


def call(url, method, path, body=None, headers=()):
    connection = http.client.HTTPConnection(url.netloc, timeout=300)
    try:
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def infer_at_once(url, batches):
    def infer(ids):
        tensor = {"name": "ids", "datatype": "INT64", "shape": np.shape(ids), "data": ids}
        body = json.dumps({"id": str(ids), "inputs": [tensor]})
        return call(url, "POST", f"{url.path}/infer", body)

    with ThreadPoolExecutor(len(batches)) as pool:
        return list(pool.map(infer, batches))


def assert_answers(reply, ids):
    status, content = reply
    (output,) = content["outputs"]
    assert (status, content["id"], content["model_name"]) == (200, str(ids), "table")
    assert np.reshape(output["data"], output["shape"]).tolist() == TABLE[np.array(ids)].tolist()


def test_requests_are_merged_and_each_gets_its_own_answer(url):
    batches = [[[1]], [[2], [3]], [[4]], [[5]], [[6]], [[7, 8]], [[9, 10]], [[11, 12, 13]]]
    replies = infer_at_once(url, batches)
    for reply, ids in zip(replies, batches, strict=True):
        assert_answers(reply, ids)
    merged = [content["parameters"]["merged_requests"] for _, content in replies]
    assert merged == [5, 5, 5, 5, 5, 2, 2, 1]


def test_a_bad_request_harms_no_neighbour(url):
    batches = [[[100]], [3], *([[i]] for i in range(6))]
    out_of_range, misshapen, *replies = infer_at_once(url, batches)
    assert out_of_range[0] == 400 and "out of range" in out_of_range[1]["error"]
    assert misshapen[0] == 400 and "expected int64[batch,length]" in misshapen[1]["error"]
    for reply, ids in zip(replies, batches[2:], strict=True):
        assert_answers(reply, ids)


@pytest.mark.parametrize(
    ("method", "path", "body", "headers", "status", "cause"),
    [
        ("POST", "table/infer", "{", {}, 400, "not JSON"),
        ("POST", "table/infer", " " * (LIMIT + 1), {}, 413, f"limit of {LIMIT} bytes"),
        ("POST", "table/infer", [b" " * LIMIT, b" "], {}, 413, "limit"),  # in chunks
        ("POST", "table/infer", "{}", {"Content-Encoding": "gzip"}, 415, "gzip"),
        ("POST", "other/infer", "{}", {}, 404, "POST to /v2/models/table/infer"),
        ("GET", "table/infer", None, {}, 405, "expected POST"),
    ],
    ids=["json", "large", "chunks", "encoding", "model", "method"],
)
def test_a_refusal_names_its_cause(url, method, path, body, headers, status, cause):
    given, content = call(url, method, f"/v2/models/{path}", body, headers)
    assert given == status and cause in content["error"]


def test_health_and_metadata(url):
    for path in ("/v2", "/v2/health/live", "/v2/health/ready", f"{url.path}/ready"):
        assert call(url, "GET", path)[0] == 200
    inputs = call(url, "GET", url.path)[1]["inputs"]
    assert inputs == [{"name": "ids", "datatype": "INT64", "shape": [-1, -1]}]


def test_the_endpoint_and_the_cluster_listen_only_on_loopback(url):
    import psutil  # Ray brings it, and has put it on the path

    ours = {process.pid for process in psutil.Process().children(recursive=True)} | {os.getpid()}
    listening = [
        found.laddr
        for found in psutil.net_connections("tcp")
        if found.pid in ours and found.status == psutil.CONN_LISTEN
    ]
    assert url.port in [address.port for address in listening]
    assert {address.ip for address in listening} <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_another_address_than_serves_own_is_an_error(url):
    with pytest.raises(yoke.ConfigError, match=f"already listens on 127.0.0.1, port {url.port}"):
        yoke.ray.serve(MODEL, port=url.port - 1)
