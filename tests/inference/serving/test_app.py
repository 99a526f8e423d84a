"""The app, called as uvicorn calls it. Requests that are sent together arrive in one turn."""

import asyncio
import json
import random
import threading
from contextlib import asynccontextmanager

import pytest

import paddlish
from paddlish.inference.serving import app as routes
from paddlish.inference.serving.options import ServerOptions

ROW = {"Plan": "plus", "size": 7.5, "noise": 0.1, "ticket id": "t5"}
ODD_VALUES = [None, "", "7", "x", 7, 7.0, 1e300, True, [], [1], ["Ana", "left"], {}, {"1": 2}]
SAMPLES = {
    "table": [
        ROW,
        list(ROW.values()),
        {x.upper(): y for x, y in ROW.items()},
        *({x: y for x, y in ROW.items() if x != key} for key in ROW),
        *(ROW | {key: x} for key in ("Plan", "size") for x in ODD_VALUES),
    ],
    "text": ["my invoice", *({key: x} for key in ("message", "words") for x in ODD_VALUES)],
    "multilabel": ["courier broken", *({"text": x} for x in ODD_VALUES)],
    "libsvm": ["1:2 5:0.5", {"2": 2}, [[3, 2.0]], *({"features": x} for x in ODD_VALUES)],
    "tagging": ["Ana left Lima.", *({key: x} for key in ("tokens", "words") for x in ODD_VALUES)],
}


@asynccontextmanager
async def client_of(model, **options):
    app, events, replies = routes.create_app(model, ServerOptions(**options)), *queues()
    lifespan = asyncio.create_task(app({"type": "lifespan"}, events.get, replies.put))
    await events.put({"type": "lifespan.startup"})
    await replies.get()

    async def call(body=None, path="/predict", method="POST", chunks=None):
        """`chunks` is a queue of further messages, in place of a whole body."""
        incoming, outgoing = queues()
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        await incoming.put({"type": "http.request", "body": body})
        scope = {"type": "http", "method": method, "path": path, "headers": []}
        await app(scope, (chunks or incoming).get, outgoing.put)
        return (await outgoing.get())["status"], json.loads((await outgoing.get())["body"])

    yield call
    await events.put({"type": "lifespan.shutdown"})
    await lifespan


def queues():
    return asyncio.Queue(), asyncio.Queue()


def answers(model, bodies, together=True, **options):
    async def send():
        async with client_of(model, **options) as call:
            if together:
                return await asyncio.gather(*map(call, bodies))
            return [await call(body) for body in bodies]

    return asyncio.run(send())


def rounded(value):
    return json.loads(json.dumps(value), parse_float=lambda x: pytest.approx(float(x), abs=1e-5))


def watch(model, before=lambda samples: None):
    """The list to which the size of each batch is added."""
    sizes, predict = [], model.predict

    def watched(samples, **options):
        sizes.append(len(samples))
        before(samples)
        return predict(samples, **options)

    model.predict = watched
    return sizes


def test_it_answers_as_predict_does(load):
    model, tagger, texts = load("text"), load("tagging"), ["my invoice", "the courier"]
    layer = model.heads[0].layer.name
    bodies = [
        {"sample": texts[0]},
        {"samples": texts, "top_k": 2, "raw": None},
        {"samples": texts, "layers": layer},
        {"samples": []},
    ]
    assert answers(model, bodies) == [
        (200, model.predict(texts[:1])[0]),
        (200, {"results": model.predict(texts, top_k=2)}),
        (200, {"results": model.predict(texts, layers=layer)}),
        (200, {"results": []}),
    ]
    assert answers(tagger, [{"sample": "Ana left Lima.", "spans": True, "tokens": True}]) == [
        (200, tagger.predict(["Ana left Lima."], spans=True, tokens=True)[0])
    ]


def test_requests_that_arrive_together_share_batches_up_to_the_limit(load):
    model = load("table")
    rows = [ROW | {"size": size} for size in range(10)]
    expected, sizes = [(200, x) for x in model.predict(rows)], watch(model)
    assert answers(model, [{"sample": x} for x in rows], max_batch_size=4) == rounded_all(expected)
    assert sizes == [4, 4, 2]


def rounded_all(replies):
    return [(status, rounded(body)) for status, body in replies]


@pytest.mark.parametrize("kind", SAMPLES)
def test_no_answer_depends_on_the_rest_of_its_batch(load, kind):
    model, bodies = load(kind), [{"sample": x} for x in SAMPLES[kind] + ODD_VALUES]
    alone = answers(model, bodies, together=False)
    assert {status for status, _ in alone} == {200, 422}
    good, rng = [i for i, (status, _) in enumerate(alone) if status == 200], random.Random(0)
    for order in (good, range(len(bodies)), *(rng.sample(good, 3) for _ in range(10))):
        assert answers(model, [bodies[i] for i in order]) == rounded_all(alone[i] for i in order)


@pytest.mark.parametrize(
    ("body", "status", "problem"),
    [
        (b'{"sample": ', 400, "the body is not JSON"),
        (b'{"sample": "\xff"}', 400, "the body is not JSON"),
        (b"[" * 5000, 400, "the body is not JSON"),
        ([ROW], 422, 'the body is an object such as {"sample"'),
        (ROW, 422, "got the fields ['Plan', "),
        ({"samples": ROW}, 422, "samples must be a list"),
        ({"sample": ROW, "samples": []}, 422, "but not both"),
        ({"sample": ROW, "topk": 1}, 422, "no field 'topk'; did you mean 'top_k'?"),
        ({"sample": ROW, "top_k": True}, 422, "top_k must be an integer of at least 1"),
        ({"sample": ROW, "spans": 1}, 422, "spans must be true or false"),
        ({"sample": ROW, "spans": True}, 422, "spans needs a CRF"),
        ({"sample": ROW, "layers": [1]}, 422, "layers must be a layer's name"),
        ({"sample": ROW, "layers": "none"}, 422, "no layer called 'none'"),
        ({"samples": [ROW, ROW | {"size": "big"}]}, 422, "sample 2, column 'size'"),
        ({"sample": {"Plan": "plus", "noise": 1, "ticket id": 1}}, 422, "no column 'size'"),
        ({"samples": [ROW] * 5}, 413, "samples has 5 items, and the limit is 4"),
        ({"sample": "x" * 9000}, 413, "the body is over 8192 bytes"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_bad_request_is_refused_alone(load, body, status, problem):
    model, good = load("table"), {"sample": ROW}
    first, bad, last = answers(model, [good, body, good], max_batch_size=4, max_body_size="8K")
    assert bad[0] == status
    assert problem in bad[1]["error"]
    assert first == last == (200, rounded(model.predict([ROW])[0]))


def test_a_crash_fails_only_its_own_request(load, caplog):
    model = load("text")
    watch(model, lambda samples: 1 / ("crash" not in samples))
    replies = answers(model, [{"sample": x} for x in ("a", "crash", "b")])
    assert [status for status, _ in replies] == [200, 500, 200]
    assert "ZeroDivisionError" in caplog.text


def test_while_a_batch_is_slow_it_is_healthy_and_refuses_what_the_queue_cannot_hold(load):
    model, release, body = load("text"), threading.Event(), {"sample": "invoice"}
    sizes = watch(model, lambda samples: release.wait(60))

    async def send():
        async with client_of(model, max_queue_size=3) as call:
            waiting = []
            for _ in range(3):
                waiting.append(asyncio.create_task(call(body)))
                await asyncio.sleep(0.01)
            assert await call(path="/health", method="GET") == (200, {"status": "ok"})
            assert (await call(body))[0] == 503
            release.set()
            assert [status for status, _ in await asyncio.gather(*waiting)] == [200] * 3
            assert (await call(body))[0] == 200

    asyncio.run(send())
    assert sizes == [1, 2, 1]


def test_a_body_in_parts_has_a_place_in_the_queue_a_size_and_a_deadline(load, monkeypatch):
    monkeypatch.setattr(routes, "BODY_SECONDS", 0.05)

    def parts(*bodies, ends=False):
        chunks = asyncio.Queue()
        for number, body in enumerate(bodies, 1):
            chunks.put_nowait({"body": body, "more_body": number < len(bodies) or not ends})
        return chunks

    async def send():
        async with client_of(load("text"), max_queue_size=1, max_body_size="1K") as call:
            stalled, other = await asyncio.gather(call(chunks=parts(b"{")), call({"sample": ""}))
            assert (stalled[0], other[0]) == (408, 503)
            assert (await call(chunks=parts(b" " * 600, b" " * 600)))[0] == 413
            whole = await call(chunks=parts(b'{"sample": "inv', b'oice"}', ends=True))
            assert whole[1]["label"] == "billing"

    asyncio.run(send())


def test_the_other_routes(load, project):
    async def get(model, *paths):
        async with client_of(model) as call:
            return [await call(path=path, method="GET") for path in paths]

    table, unknown, wrong = asyncio.run(get(load("table"), "/model", "/other", "/predict"))
    assert (table[1]["columns"], sorted(table[1]["labels"])) == (list(ROW), ["high", "low"])
    assert (unknown[0], wrong[0]) == (404, 405)
    assert "POST /predict" in wrong[1]["error"]

    project.run()
    model = paddlish.load(project.folder / "out/best")
    ((_, own),) = asyncio.run(get(model, "/model"))
    assert (own["columns"], own["slots"]) == (None, {"x": "dense_vector(3)"})
    good, bad = answers(model, [{"sample": {"x": [1, 2, 3]}}, {"sample": {"x": [1, 2]}}])
    assert good == (200, model.predict([[[1, 2, 3]]])[0])
    assert bad[0] == 422
    assert "'x'" in bad[1]["error"]


def test_a_sample_that_lacks_a_column_is_refused_beside_a_whole_one(load):
    misspelt = {key.replace("size", "sise"): x for key, x in ROW.items()}
    bodies = [{"samples": [ROW, misspelt]}, {"samples": [ROW, ROW | {"size": None, "more": 1}]}]
    (status, refusal), (other, _) = answers(load("table"), bodies)
    assert (status, other) == (422, 200)
    assert "samples[1]" in refusal["error"]
    assert "'size'" in refusal["error"]
