"""The PyTorch baselines of the testing and the beam search that inference.py times."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace as Sizes

import timing
import torch
import torch.nn.functional as F
from baselines.batching import batches, load
from baselines.torch.__main__ import BASELINES
from baselines.torch.microbench_server import serve
from catalogue import sizes_of
from torch import Tensor, nn


def testing(workload: str, data: str, changes: dict[str, int]) -> timing.Work:
    sizes = sizes_of(workload, changes)
    columns, baseline = load(workload, Path(data), "test", sizes), BASELINES[workload](sizes)
    baseline.initialize()
    indices = batches(columns, sizes.batch_size)
    return lambda: sum(baseline.errors(columns, index).sum() for index in indices)


class Generator(nn.Module):
    """No path ends early, so all of a batch's paths stay in one tensor and nothing is masked."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes, n = sizes, sizes.hidden
        self.source, self.words = (nn.Embedding(sizes.vocab, n) for _ in range(2))
        self.encoder = nn.GRU(n, n, batch_first=True, bidirectional=True)
        self.keys, self.boot = nn.Linear(2 * n, n, bias=False), nn.Linear(2 * n, n)
        self.query, self.energy = nn.Linear(n, n, bias=False), torch.randn(n) * n**-0.5
        self.cell, self.out = nn.GRUCell(3 * n, n), nn.Linear(n, sizes.vocab)

    def forward(self, ids: Tensor) -> Tensor:
        count, beam, vocab = len(ids), self.sizes.beam, self.sizes.vocab
        encoded = self.encoder(self.source(ids))[0]
        keys, state = self.keys(encoded)[:, None], self.boot(encoded[:, :1]).tanh_()
        tokens, scores = torch.zeros(count, 1, dtype=torch.long), torch.zeros(count, 1)
        samples, history = torch.arange(count)[:, None], []
        for _ in range(self.sizes.length):
            energies = (keys + self.query(state)[:, :, None]).tanh_() @ self.energy
            given = torch.cat([energies.softmax(2) @ encoded, self.words(tokens)], 2)
            state = self.cell(given.flatten(0, 1), state.flatten(0, 1)).view(state.shape)
            totals = F.log_softmax(self.out(state), 2).add_(scores[:, :, None])
            scores, best = totals.flatten(1).topk(beam)
            parents, tokens = best // vocab, best % vocab
            state = state[samples, parents]
            history.append((parents, tokens))
        path, at = [], torch.arange(beam).expand(count, beam)
        for parents, tokens in reversed(history):
            path.append(tokens.gather(1, at))
            at = parents.gather(1, at)
        return torch.stack(path[::-1], 2)


def searching(sizes: dict[str, int], count: int) -> timing.Work:
    ids = torch.randint(sizes["vocab"], (count, sizes["length"]))
    return partial(Generator(Sizes(**sizes)), ids)


def works_of(job: str, arguments: list) -> list[timing.Work]:
    return [{"testing": testing, "searching": searching}[job](*arguments)]


if __name__ == "__main__":
    with torch.inference_mode():
        serve(works_of)
