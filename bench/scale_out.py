"""Times yoke.ray on a local cluster, with one worker of one thread.

python -m bench.scale_out data examples/digits/digits.onnx --rows 200000
python -m bench.scale_out serve examples/digits/digits.onnx
"""

import argparse
import asyncio
import json
import logging
import socket
import time
from typing import Any

import aiohttp
import numpy as np
import ray
import yoke
import yoke.ray
from numpy.typing import NDArray
from ray import serve

BATCH = 32
CLIENTS = 64
BLOCKS = 20


def samples(model: str, rows: int) -> tuple[str, NDArray[np.float32]]:
    """For a model with one float32 input."""
    (port,) = yoke.Model(model).get_inputs()
    shape = [rows, *(int(size or 1) for size in port.shape[1:])]
    return port.name, np.random.default_rng(0).random(shape, np.float32)


def time_data(model: str, rows: int) -> None:
    name, array = samples(model, rows)
    session = yoke.Session(model, devices="cpu", threads=1)
    session.run(None, {name: array[:BATCH]})
    began = time.perf_counter()
    for begin in range(0, rows, BATCH):
        session.run(None, {name: array[begin : begin + BATCH]})
    print(f"a loop over Session.run: {rows / (time.perf_counter() - began):.0f} rows/s")

    dataset = ray.data.from_numpy(np.array_split(array, BLOCKS))
    began = time.perf_counter()
    scored = yoke.ray.predict(dataset, model, inputs={name: "data"}, devices="cpu", workers=1)
    arrivals = [
        (time.perf_counter(), part.num_rows()) for part in scored.iter_internal_ref_bundles()
    ]
    (first, early), (last, _) = arrivals[0], arrivals[-1]
    print(f"predict: {(rows - early) / (last - first):.0f} rows/s, after {first - began:.1f} s")


async def requests_per_second(url: str, body: bytes, length: int, seconds: float) -> float:
    async def client(session: aiohttp.ClientSession) -> int:
        count = 0
        while time.perf_counter() < began + seconds:
            async with session.post(f"{url}/infer", data=body) as response:
                await response.read()
            count += 1
        return count

    headers = {"Inference-Header-Content-Length": str(length)}
    async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:
        began = time.perf_counter()
        counts = await asyncio.gather(*(client(session) for _ in range(CLIENTS)))
        return sum(counts) / (time.perf_counter() - began)


def time_serve(model: str, seconds: float) -> None:
    name, row = samples(model, 1)
    tensor: dict[str, Any] = {"name": name, "datatype": "FP32", "shape": row.shape}
    tensor["parameters"] = {"binary_data_size": row.nbytes}
    text = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    for batch_size in (1, BATCH):
        url = yoke.ray.serve(model, port=port, batch_size=batch_size, devices="cpu")
        for span in (seconds / 4, seconds):  # the first warms up
            rate = asyncio.run(requests_per_second(url, text + row.tobytes(), len(text), span))
        print(f"batch_size={batch_size}: {rate:.0f} requests/s from {CLIENTS} clients")
    serve.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["data", "serve"])
    parser.add_argument("model")
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--seconds", type=float, default=2)
    arguments = parser.parse_args()
    yoke.ray.start_local(num_cpus=2, logging_level=logging.WARNING, log_to_driver=False)
    if arguments.what == "data":
        time_data(arguments.model, arguments.rows)
    else:
        time_serve(arguments.model, arguments.seconds)


if __name__ == "__main__":
    main()
