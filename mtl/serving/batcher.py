"""Requests that arrive while the model is busy go through it together.

No request is held back to wait for others.
"""

import asyncio
from typing import NamedTuple

from mtl.core.task import Cells
from mtl.runtime.model import Model, Response, batches
from mtl.serving.protocol import Refusal

MOST_WAITING_CHARACTERS = 200_000_000  # while more are waiting, new requests are refused
QUICK_CHARACTERS = 20_000  # a quick model answers up to this many on the event loop


def _size(rows: list[Cells]) -> int:
    """Return the rows' length in characters, with 100 more for each text's overhead."""
    return sum(100 + len(text) for row in rows for text in row)


class _Waiting(NamedTuple):
    """Rows in the queue, and the future that will get their answers."""

    rows: list[Cells]
    future: asyncio.Future[Response]


class Batcher:
    """The queue in front of one model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._waiting: list[_Waiting] = []
        self._characters = 0
        self._worker: asyncio.Task[None] | None = None

    async def predict(self, rows: list[Cells]) -> Response:
        """Return the model's answers for `rows`, or refuse them if the queue is full."""
        if self._characters > MOST_WAITING_CHARACTERS:
            raise Refusal(429, "Too many requests are waiting. Try again shortly.")
        size = _size(rows)
        self._characters += size
        try:
            # A long request queues again for each part, so that others get their turn.
            parts = batches(rows, texts_of=lambda row: row)
            return Response.joined([await self._queued(part) for part in parts])
        finally:
            self._characters -= size

    def _queued(self, rows: list[Cells]) -> asyncio.Future[Response]:
        """Queue `rows`, start the worker if it is idle, and return the future of their answer."""
        future = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(rows, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return future

    async def _answer(self, rows: list[Cells]) -> Response:
        if self.model.quick and _size(rows) <= QUICK_CHARACTERS:
            return self.model.respond(rows)
        return await asyncio.to_thread(self.model.respond, rows)

    async def _work(self) -> None:
        """Predict all the rows that are waiting as one batch, until none are left."""
        while self._waiting:
            taken = self._waiting
            self._waiting = []
            joined = [row for waiting in taken for row in waiting.rows]
            # As a task, the prediction hands a failure to each request instead of ending the loop.
            job = asyncio.create_task(self._answer(joined))
            await asyncio.wait([job])
            _hand_out(job, taken)


def _hand_out(job: asyncio.Task[Response], taken: list[_Waiting]) -> None:
    """Give each request its own rows of the finished job's result, or the job's error."""
    end = 0
    for rows, future in taken:
        start = end
        end = start + len(rows)
        if future.cancelled():
            continue
        if error := job.exception():
            future.set_exception(error)
        else:
            future.set_result(job.result().where(slice(start, end)))
