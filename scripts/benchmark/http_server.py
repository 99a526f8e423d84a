"""Compares `paddlish serve` with Starlette and onnxruntime on the same text model, under wrk.

Both run on uvicorn with uvloop and httptools, on loopback. It needs Linux, and wrk on the PATH.
"""

import argparse
import json
import re
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from serving import OnnxBaseline, prepare

import paddlish

CONNECTIONS = 64
MODELS = ["bag", "cnn", "lstm"]

# wrk cannot pair an answer with its request unless each of its threads has one connection.
LUA = """
local threads, requests, at = {}, {}, 0
function setup(thread) table.insert(threads, thread); thread:set("id", #threads) end
function init()
  at, wrong = id * 17, 0
  for i, text in ipairs(TEXTS) do
    requests[i] = wrk.format("POST", "/predict", nil, '{"sample": "' .. text .. '"}')
  end
end
function request() at = at % #TEXTS + 1; return requests[at] end
if CHECKS then
  function response(status, headers, body)
    local label, probability = body:match('"label":"(.-)","probability":([^}]+)')
    if label ~= LABELS[at] or math.abs(probability - PROBABILITIES[at]) > 1e-5 then
      wrong = wrong + 1
    end
  end
end
function done(summary, latency)
  local e, bad = summary.errors, 0
  for _, thread in ipairs(threads) do bad = bad + thread:get("wrong") end
  print(string.format('{"requests": %d, "seconds": %f, "p99_ms": %f, "wrong": %d, "lost": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e3, bad,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


def serve_baseline(model: str) -> None:
    """What a user of the export would write, with uvicorn's quickest options."""
    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    baseline = OnnxBaseline(paddlish.load(model), threads=1)

    async def predict(request):
        return JSONResponse(baseline.predict([(await request.json())["sample"]])[0])

    app = Starlette(routes=[Route("/predict", predict, methods=["POST"])])
    off = dict.fromkeys(("access_log", "proxy_headers", "server_header", "date_header"), False)
    config = uvicorn.Config(app, loop="uvloop", http="httptools", log_level="warning", **off)
    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(config).run([listener])


@contextmanager
def running(*arguments: str) -> Iterator[tuple[str, int]]:
    """A server's URL and process id."""
    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True) as child:
        try:
            urls = (x[0] for line in child.stderr if (x := re.search(r"http://[\d.:]+", line)))
            yield next(urls, None) or sys.exit(f"{arguments} did not start"), child.pid
        finally:
            child.terminate()


def write_scripts(folder: Path, model: Path, texts: list[str]) -> dict[bool, Path]:
    """By whether it checks each answer."""
    answers = paddlish.load(model).predict(texts)
    tables = {
        "TEXTS": texts,
        "LABELS": [x["label"] for x in answers],
        "PROBABILITIES": [x["probability"] for x in answers],
    }
    head = "".join(f"{name} = {{{json.dumps(x)[1:-1]}}}\n" for name, x in tables.items())
    scripts = {checks: folder / f"wrk-{checks}.lua" for checks in (False, True)}
    for checks, path in scripts.items():
        path.write_text(f"{head}CHECKS = {str(checks).lower()}{LUA}")
    return scripts


def wrk(url: str, script: Path, seconds: int, threads: int = 1, connections: int = CONNECTIONS):
    flags = f"-t{threads}", f"-c{connections}", f"-d{seconds}s", f"-s{script}"
    result = json.loads(subprocess.check_output(["wrk", *flags, url]).splitlines()[-1])
    return result | {"rate": result["requests"] / result["seconds"]}


def resident_mib(pid: int) -> float:
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def soak(url: str, pid: int, script: Path, requests: int) -> None:
    print("\n| Requests | Wrong | Lost | Resident MiB |\n|--:|--:|--:|--:|")
    totals = dict.fromkeys(("requests", "wrong", "lost"), 0)
    while totals["requests"] < requests:
        result = wrk(url, script, 5, threads=CONNECTIONS)
        totals = {name: total + result[name] for name, total in totals.items()}
        print("| {:,} | {} | {} | {:.1f} |".format(*totals.values(), resident_mib(pid)), flush=True)
        if not result["requests"]:
            sys.exit("the server has stopped answering")


def compare(name: str, folder: Path, options: argparse.Namespace) -> None:
    model, _, texts = prepare(name, folder)
    scripts = write_scripts(folder, model, texts)
    with running("-m", "paddlish", "serve", f"--model={model}", "--port=0") as (ours, pid):
        if options.soak:
            soak(ours, pid, scripts[True], options.soak)
            return
        with running(__file__, f"--baseline={model}") as (theirs, _):
            checked = [wrk(url, scripts[True], 1, threads=CONNECTIONS) for url in (ours, theirs)]
            rounds = [
                [wrk(url, scripts[False], options.seconds) for url in (ours, theirs)]
                for _ in range(options.rounds)
            ]
            alone = [1e6 / wrk(x, scripts[False], 1, connections=1)["rate"] for x in (ours, theirs)]
    faults = sum(x["wrong"] + x["lost"] for pair in (checked, *rounds) for x in pair)
    a, b = (max(side, key=lambda x: x["rate"]) for side in zip(*rounds, strict=True))
    print(
        f"| {name} | {a['rate']:,.0f} | {b['rate']:,.0f} | {a['rate'] / b['rate']:.2f} "
        f"| {a['p99_ms']:.1f} / {b['p99_ms']:.1f} | {alone[0]:.0f} / {alone[1]:.0f} | {faults} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--seconds", type=int, default=3, help="of each round, for each side")
    parser.add_argument("--rounds", type=int, default=3, help="each side counts its fastest")
    parser.add_argument("--soak", type=int, metavar="N", help="check N answers, and watch memory")
    parser.add_argument("--baseline", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.baseline:
        serve_baseline(options.baseline)
        return
    if not options.soak:
        print("| Model | Requests/s | Baseline | Speed-up | p99, ms | Alone, µs | Wrong or lost |")
        print("|---|--:|--:|--:|--:|--:|--:|")
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, Path(folder), options)


if __name__ == "__main__":
    main()
