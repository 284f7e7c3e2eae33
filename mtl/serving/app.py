"""The server's routes."""

import asyncio
import hmac
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from mtl.core.task import Cells
from mtl.errors import some
from mtl.runtime.familiarity import UNFAMILIAR
from mtl.runtime.model import Model
from mtl.serving import protocol
from mtl.serving.batcher import Batcher
from mtl.serving.monitoring import Monitor, Visit, given_labels
from mtl.serving.protocol import Bars, Refusal
from mtl.serving.versions import Versions

_SMALL_BYTES = 100_000  # a smaller body is parsed on the event loop
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}}
_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'"
)


def create_app(
    models: Mapping[str, Versions],
    token: str | None = None,
    threshold: float = 0,
    request_log: Path | None = None,
    min_familiarity: float = 0,
) -> FastAPI:
    """Return the web app that serves `models`, which has each task's models by version.

    With a `token`, every route but the page and the health check requires it. No label is given
    below the probability `threshold`, nor to a row below `min_familiarity`. Each request for
    predictions adds a line to `request_log`.
    """
    for versions in models.values():
        for model in versions.values():
            model.check_familiarity(min_familiarity)
    routes = _Routes(models, token, Bars(threshold, min_familiarity), Monitor(request_log))
    app = FastAPI(openapi_url=None)
    for path in ("/v1/models/{name}", "/v1/models/{name}/versions/{version}"):
        app.add_route(f"{path}:predict", routes.predict, ["POST"])
        app.add_route(f"{path}/metadata", routes.metadata, ["GET"])
        app.add_route(path, routes.status, ["GET"])
    app.add_route("/v1/models", routes.listing, ["GET"])
    app.add_route("/health", routes.health, ["GET"])
    app.add_route("/metrics", routes.metrics, ["GET"])
    app.add_route("/", routes.home, ["GET"])

    @app.exception_handler(Refusal)
    async def refused(request: Request, error: Refusal) -> Response:
        headers = _HEADERS_BY_STATUS.get(error.status)
        return JSONResponse({"error": error.message}, error.status, headers)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        message = f"{error.detail}. To predict, POST to /v1/models/NAME:predict."
        return JSONResponse({"error": message}, error.status_code, error.headers)

    return app


class _Addressed(NamedTuple):
    """The model that a request's path names."""

    name: str
    version: str
    batcher: Batcher


class _Routes:
    """The handlers of the routes, and the state that they share."""

    def __init__(
        self, models: Mapping[str, Versions], token: str | None, bars: Bars, monitor: Monitor
    ) -> None:
        self._token = token
        self._bars = bars
        self._monitor = monitor
        self._batchers = {  # by name and version, with the newest version first
            name: {str(n): Batcher(versions[n]) for n in sorted(versions, reverse=True)}
            for name, versions in models.items()
        }
        page = resources.files("mtl.serving").joinpath("page.html")
        self._page = page.read_text(encoding="utf-8")

    async def home(self, request: Request) -> Response:
        """Return the page on which a person can try the models."""
        return HTMLResponse(self._page, headers={"Content-Security-Policy": _PAGE_POLICY})

    async def health(self, request: Request) -> Response:
        """Answer that the server is up."""
        return JSONResponse({"status": "ok"})

    async def listing(self, request: Request) -> Response:
        """Return each model's name and versions, with the labels and input of its newest one."""
        self._authorize(request)
        listed = []
        for name, versions in self._batchers.items():
            newest = next(iter(versions.values())).model
            listed.append(
                {
                    "name": name,
                    "labels": newest.labels,
                    "pair": newest.pair,
                    "versions": list(versions),
                }
                | protocol.columns(newest)
            )
        return JSONResponse({"models": listed})

    async def metrics(self, request: Request) -> Response:
        """Return the server's metrics in Prometheus's format."""
        self._authorize(request)
        return Response(generate_latest(self._monitor.registry), media_type=CONTENT_TYPE_LATEST)

    async def status(self, request: Request) -> Response:
        """Return the status of the version that the path names, or else of every version."""
        self._authorize(request)
        addressed = self._addressed(request)
        if "version" in request.path_params:
            versions = [addressed.version]
        else:
            versions = list(self._batchers[addressed.name])
        return JSONResponse(protocol.status(versions))

    async def metadata(self, request: Request) -> Response:
        """Return the signature of the model that the path names."""
        self._authorize(request)
        addressed = self._addressed(request)
        return JSONResponse(protocol.metadata(addressed.batcher.model, addressed.version))

    async def predict(self, request: Request) -> Response:
        """Return the predictions for the request's rows, and record the request however it ends."""
        visit = Visit()
        try:
            self._authorize(request)
            addressed = self._addressed(request)
            visit.model = addressed.name
            visit.version = addressed.version
            return await self._answer(request, addressed.batcher, visit)
        except Refusal as refusal:
            visit.status = refusal.status
            raise
        finally:
            self._monitor.record(visit)

    async def _answer(self, request: Request, batcher: Batcher, visit: Visit) -> Response:
        """Predict the request's rows, note the outcome in `visit`, and return the response."""
        model = batcher.model
        rows, columnar = await _parsed(request, model)
        response = await batcher.predict(rows)
        visit.status = 200
        visit.rows = len(rows)
        if response.familiarity is not None:
            visit.unfamiliar = int(response.below(UNFAMILIAR).sum())
        withheld = response.below(self._bars.min_familiarity)
        for output, answer in zip(model.outputs, response.answers, strict=True):
            visit.labels.update(given_labels(output, answer, self._bars.threshold, withheld))
        pieces = protocol.response_body(response, model, self._bars, columnar)
        if sum(answer.prob.size for answer in response.answers) <= protocol.PIECE_NUMBERS:
            return Response("".join(pieces), media_type="application/json")
        return StreamingResponse(pieces, media_type="application/json")

    def _authorize(self, request: Request) -> None:
        """Refuse the request if the server has a token and the request does not bear it."""
        if not self._token:
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.encode("latin-1"), self._token.encode())
        if not matches or scheme.lower() != "bearer":
            raise Refusal(
                401, "Send the server's token in the header `Authorization: Bearer TOKEN`."
            )

    def _addressed(self, request: Request) -> _Addressed:
        """Return the model that the path names. A path without a version means the newest."""
        name = request.path_params["name"]
        if name not in self._batchers:
            raise Refusal(
                404, f"There is no model {name!r:.80}. This server has {some(self._batchers, 25)}."
            )
        versions = self._batchers[name]
        version = request.path_params.get("version") or next(iter(versions))
        if version not in versions:
            raise Refusal(404, f"{name!r} has no such version, only {', '.join(versions)}.")
        return _Addressed(name, version, versions[version])


async def _parsed(request: Request, model: Model) -> tuple[list[Cells], bool]:
    """Return the request's rows, and whether they came in the columnar form."""
    body = await _body(request)
    encoding = request.headers.get("content-encoding", "")

    def parse() -> tuple[list[Cells], bool]:
        return protocol.parse_request(protocol.unpacked(body, encoding), model)

    # Only small jobs run on the event loop, where they hold up every other request.
    if len(body) < _SMALL_BYTES and not encoding:
        return parse()
    return await asyncio.to_thread(parse)


async def _body(request: Request) -> bytes:
    """Return the request's body, or refuse one that is too large, too slow or cut short."""
    body = bytearray()
    try:
        async with asyncio.timeout(protocol.MOST_SECONDS):
            async for chunk in request.stream():
                body += chunk
                protocol.check_size(body)
    except TimeoutError:
        raise Refusal(
            408, f"The body must arrive within {protocol.MOST_SECONDS} seconds."
        ) from None
    except ClientDisconnect:
        raise Refusal(400, "The body was cut short.") from None
    return bytes(body)
