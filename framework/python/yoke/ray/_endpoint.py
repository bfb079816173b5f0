"""A replica of Ray Serve, which answers the HTTP routes of the Open Inference Protocol."""

from __future__ import annotations

import asyncio
import json
import logging
import re
from collections.abc import Mapping

from ray import serve
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from .._native import Error, InputError, version
from . import _protocol
from ._job import Job, open_in_worker
from ._local import confine_replica
from ._merging import Answer, Feed, Merger

# The DeviceError for an index out of range and its like. That of a device which is lost, or out of
# memory, says so before "failed".
_FAULT_IN_VALUES = re.compile(r'device "[^"]*" failed to (run|prepare for these shapes): ')


def _reply(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")


class Endpoint:
    def __init__(self, job: Job, name: str, batch_wait: float, body_limit: int) -> None:
        confine_replica()
        outputs = [port.name for port in job.outputs]
        self._merger = Merger(open_in_worker(job.parcel), outputs, job.batch_size)
        self._name = name
        self._body_limit = body_limit
        self._run_merged.set_max_batch_size(job.batch_size)
        self._run_merged.set_batch_wait_timeout_s(batch_wait)

        model = f"/v2/models/{name}"
        self._infer_path = f"{model}/infer"
        self._pages: dict[str, object] = {
            "/v2": {"name": "yoke", "version": version, "extensions": ["binary_tensor_data"]},
            "/v2/health/live": {"live": True},
            "/v2/health/ready": {"ready": True},
            f"{model}/ready": {"name": name, "ready": True},
            model: {
                "name": name,
                "platform": "onnx_onnxv1",
                "inputs": [_protocol.describe_tensor(port) for port in job.inputs],
                "outputs": [_protocol.describe_tensor(port) for port in job.outputs],
            },
        }

    async def __call__(self, request: Request) -> Response:
        try:
            return await self._route(request)
        except HTTPException as error:
            return _reply({"error": error.detail}, error.status_code, error.headers)
        except Error as error:
            if isinstance(error, InputError) or _FAULT_IN_VALUES.match(str(error)):
                return _reply({"error": str(error)}, 400)
            logging.getLogger("ray.serve").error("%s: %s", self._name, error)
            return _reply({"error": str(error)}, 500)

    async def _route(self, request: Request) -> Response:
        path = request.scope["path"].removeprefix(request.scope.get("root_path", "")).rstrip("/")
        if path != self._infer_path and path not in self._pages:
            raise HTTPException(404, f"there is no {path:.200}. POST to {self._infer_path}.")
        method = "POST" if path == self._infer_path else "GET"
        if request.method != method:
            raise HTTPException(405, f"expected {method}, got {request.method}", {"Allow": method})
        return await self._infer(request) if method == "POST" else _reply(self._pages[path])

    async def _infer(self, request: Request) -> Response:
        outputs = self._merger.outputs
        body = await self._read_body(request)
        asked = _protocol.read_request(body, request.headers.get(_protocol.JSON_LENGTH), outputs)
        answer = await self._run(asked.feed)
        fields = {"model_name": self._name, "parameters": {"merged_requests": answer.feeds}}
        arrays = dict(zip(outputs, answer.arrays, strict=True))
        content, json_length = _protocol.write_response(asked, fields, arrays)
        if json_length is None:
            return Response(content, media_type="application/json")
        headers = {_protocol.JSON_LENGTH: str(json_length)}
        return Response(content, headers=headers, media_type="application/octet-stream")

    async def _read_body(self, request: Request) -> bytes:
        encoding = request.headers.get("content-encoding", "identity")
        if encoding.lower() != "identity":
            raise HTTPException(415, f"Content-Encoding: {encoding:.60} is not supported")
        too_large = HTTPException(413, f"the body is over the limit of {self._body_limit} bytes")
        if int(request.headers.get("content-length", 0)) > self._body_limit:
            raise too_large
        pieces, size = [], 0
        async for piece in request.stream():
            size += len(piece)
            if size > self._body_limit:
                raise too_large
            pieces.append(piece)
        return b"".join(pieces)

    async def _run(self, feed: Feed) -> Answer:
        if self._merger.batch_size == 1:
            return Answer(await self._merger.session.run_async(self._merger.outputs, feed), 1)
        answer: Answer | Error = await self._run_merged(feed)
        if isinstance(answer, Error):
            raise answer
        return answer

    @serve.batch  # type: ignore[untyped-decorator]
    async def _run_merged(self, feeds: list[Feed]) -> list[Answer | Error]:
        """On another thread, so that the next batch gathers meanwhile."""
        return await asyncio.to_thread(self._merger.run, feeds)
