import asyncio
import json
import threading

import httpx
import numpy as np
import pytest

from mtl.core.objectives.objective import Answer
from mtl.runtime.model import Response
from mtl.serving import batcher
from mtl.serving.app import create_app
from mtl.serving.protocol import Refusal
from support import Constant

PREDICT = "/v1/models/films:predict"


class ManyLabels(Constant):
    def __init__(self):
        super().__init__(*[0.001] * 1000, labels=[str(n) for n in range(1000)])


@pytest.mark.parametrize("form", ["instances", "inputs"])
def test_a_large_answer_is_encoded_in_small_pieces_off_the_event_loop(monkeypatch, form):
    dumps, on_the_loop = json.dumps, []

    def watched(value, **options):
        text = dumps(value, **options)
        on_the_loop.append(len(text) * (threading.current_thread() is threading.main_thread()))
        return text

    async def ask():
        transport = httpx.ASGITransport(create_app({"films": {1: ManyLabels()}}))
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as opened:
            return await opened.post(PREDICT, content=dumps({form: ["a"] * 200}))

    monkeypatch.setattr(json, "dumps", watched)
    answer = asyncio.run(ask()).json()
    prob = answer["outputs"]["prob"] if "outputs" in answer else answer["predictions"]
    assert (len(prob), sum(on_the_loop)) == (200, 0)


def test_a_long_request_lets_a_short_one_pass():
    async def race():
        queue = batcher.Batcher(ManyLabels())
        long = asyncio.create_task(queue.predict([("a",)] * 1000))
        await asyncio.sleep(0)
        await queue.predict([("b",)])
        return long.done(), len((await long).answers[0].prob)

    assert asyncio.run(race()) == (False, 1000)


def test_waiting_requests_share_a_batch_and_a_full_queue_refuses(monkeypatch):
    class Counting:
        quick = False

        def respond(self, rows):
            return Response([Answer(np.full(len(rows), len(rows)), np.zeros(len(rows)))], None)

    async def five():
        queue = batcher.Batcher(Counting())
        return await asyncio.gather(
            *(queue.predict([("a",)]) for _ in range(5)), return_exceptions=True
        )

    monkeypatch.setattr(batcher, "MOST_WAITING_CHARACTERS", 350)
    *answered, refused = asyncio.run(five())
    assert [each.answers[0].prob.tolist() for each in answered] == [[4]] * 4
    assert isinstance(refused, Refusal)
    assert refused.status == 429
