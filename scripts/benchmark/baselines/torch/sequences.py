"""The tagger and the encoder-decoder."""

import numpy as np
import torch
import torch.nn.functional as F
from baselines.batching import round_up
from baselines.torch.base import Baseline, table
from catalogue import LETTERS, PHONEMES, TAGS, Sizes
from samples import Columns
from torch import Tensor, from_numpy, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class BiGRU(nn.Module):
    """Ids [step, sample] to states [step, sample, 2 * hidden]."""

    def __init__(self, vocab: int, sizes: Sizes) -> None:
        super().__init__()
        self.table = table(vocab, sizes.embedding)
        self.gru = nn.GRU(sizes.embedding, sizes.hidden, bidirectional=True)

    def forward(self, ids: Tensor, lengths: np.ndarray) -> Tensor:
        packed = pack_padded_sequence(
            F.embedding(ids, self.table), from_numpy(lengths), enforce_sorted=False
        )
        return pad_packed_sequence(self.gru(packed)[0])[0]


class Tagger(Baseline):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.encoder = BiGRU(sizes.vocab, sizes)
        self.out = nn.Linear(2 * sizes.hidden, TAGS)
        self.crf = table(TAGS + 2, TAGS)  # Start scores, end scores, transitions.

    def forward(self, data: Columns, index: np.ndarray) -> tuple[Tensor, Tensor]:
        states = self.encoder(from_numpy(data["words"].padded(index)), data["words"].lengths[index])
        return self.out(states), from_numpy(data["tags"].padded(index, fill=-1))

    def cost(self, data: Columns, index: np.ndarray) -> Tensor:
        """The forward algorithm on rescaled probabilities: a matmul per step, not a logsumexp."""
        scores, tags = self(data, index)
        start, end, transitions = self.crf[0], self.crf[1], self.crf[2:]
        mask = tags >= 0
        last = (mask.sum(0) - 1, torch.arange(len(index)))
        scores = scores.log_softmax(2)
        first, *rest = scores.exp()
        transition_weights = transitions.exp()
        alphas, scales = [first * start.exp()], []
        for emission in rest:
            scales.append(alphas[-1].detach().sum(1, keepdim=True))
            alphas.append(alphas[-1] @ transition_weights * (emission / scales[-1]))
        total = (torch.stack(alphas)[last] @ end.exp()).log().sum() + torch.stack(scales).log()[
            mask[1:]
        ].sum()
        gold = (
            start[tags[0]].sum()
            + end[tags[last]].sum()
            + transitions[tags[:-1], tags[1:]][mask[1:]].sum()
        )
        return (
            total
            - gold
            + F.nll_loss(scores.flatten(0, 1), tags.flatten(), reduction="sum", ignore_index=-1)
        )

    def errors(self, data: Columns, index: np.ndarray) -> Tensor:
        scores, tags = self(data, index)
        mask = tags >= 0
        best, pointers = scores[0] + self.crf[0], []
        for score, alive in zip(scores[1:], mask[1:, :, None], strict=True):
            top, source = (best[:, :, None] + self.crf[2:]).max(1)
            best = torch.where(alive, top + score, best)
            pointers.append(torch.where(alive, source, torch.arange(TAGS)))
        path = [(best + self.crf[1]).argmax(1)]
        for pointer in reversed(pointers):
            path.append(pointer.gather(1, path[-1][:, None])[:, 0])
        return (torch.stack(path[::-1]) != tags)[mask]


class Pronouncer(Baseline):
    """Finished words leave the decoder's batch, sixteen at a time."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.encoder = BiGRU(LETTERS, sizes)
        self.table = table(PHONEMES, sizes.embedding)
        self.keys = nn.Linear(2 * sizes.hidden, sizes.hidden, bias=False)
        self.boot = nn.Linear(2 * sizes.hidden, sizes.hidden)
        self.query = nn.Linear(sizes.hidden, sizes.hidden, bias=False)
        self.energy = table(sizes.hidden, 1)
        self.cell = nn.GRUCell(2 * sizes.hidden + sizes.embedding, sizes.hidden)
        self.out = nn.Linear(sizes.hidden, PHONEMES)

    def decode(
        self, state: Tensor, phoneme: Tensor, encoded: Tensor, keys: Tensor, mask: Tensor
    ) -> Tensor:
        energies = torch.tanh(keys + self.query(state)[:, None]) @ self.energy + mask
        context = (energies.softmax(1) * encoded).sum(1)
        return self.cell(torch.cat([context, phoneme], 1), state)

    def forward(self, data: Columns, index: np.ndarray) -> tuple[Tensor, Tensor]:
        index = data["label"].longest_first(index)
        lengths = data["letters"].lengths[index]
        encoded = (
            self.encoder(from_numpy(data["letters"].padded(index)), lengths)
            .transpose(0, 1)
            .contiguous()
        )
        mask = from_numpy(np.arange(encoded.shape[1]) >= lengths[:, None])[..., None] * -1e30
        keys, state = self.keys(encoded), torch.tanh(self.boot(encoded[:, 0]))
        label = from_numpy(data["label"].padded(index, fill=-1))
        states, targets = [], []
        previous = F.embedding(from_numpy(data["previous"].padded(index)), self.table)
        for phoneme, target in zip(previous, label, strict=True):
            n = round_up(int((target >= 0).sum()), 16)
            if n < len(state):
                state, encoded, keys, mask = state[:n], encoded[:n], keys[:n], mask[:n]
            state = self.decode(state, phoneme[:n], encoded, keys, mask)
            states.append(state)
            targets.append(target[:n])
        return self.out(torch.cat(states)), torch.cat(targets)
