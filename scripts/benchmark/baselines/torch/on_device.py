"""Trains the PyTorch baseline of a workload on a GPU, with all of its data there.

The models are the CPU baselines, in the forms that suit a GPU: cuDNN's recurrences on packed
batches, and whole-batch reductions. Only the lengths also stay on the host, so no step waits.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from baselines.batching import Ragged, batches, load
from baselines.running import read_arguments, run_passes
from baselines.torch import clicks, images, reviews, sequences
from catalogue import sizes_of
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Batch:
    def __init__(self, on_host: np.ndarray, on_device: Tensor) -> None:
        self.on_host, self.on_device = on_host, on_device

    def __len__(self) -> int:
        return len(self.on_host)


def upload(array: np.ndarray) -> Tensor:
    tensor = torch.from_numpy(np.ascontiguousarray(array)).to(DEVICE)
    return tensor if tensor.is_floating_point() else tensor.long()


def arange(count: int) -> Tensor:
    return torch.arange(count, device=DEVICE)


class Sequences:
    def __init__(self, ragged: Ragged) -> None:
        self.host_lengths = ragged.lengths.astype(np.int64)
        self.values, self.lengths = upload(np.concatenate(ragged.rows)), upload(ragged.lengths)
        self.starts = self.lengths.cumsum(0) - self.lengths

    def joined(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The ids end to end, the sample of each, and where each sample begins."""
        total, lengths = int(self.host_lengths[batch.on_host].sum()), self.lengths[batch.on_device]
        segment_ids = torch.repeat_interleave(lengths, output_size=total)
        offsets = lengths.cumsum(0) - lengths
        shifts = self.starts[batch.on_device] - offsets
        return self.values[arange(total) + shifts[segment_ids]], segment_ids, offsets

    def padded(self, batch: Batch, fill: int = 0) -> Tensor:
        """[step, sample]."""
        steps = arange(int(self.host_lengths[batch.on_host].max()))[:, None]
        positions = (self.starts[batch.on_device] + steps).clamp(max=len(self.values) - 1)
        return torch.where(steps < self.lengths[batch.on_device], self.values[positions], fill)

    def run_rnn(self, batch: Batch, table: Tensor, rnn: torch.nn.Module, fill: float = 0) -> Tensor:
        lengths = torch.from_numpy(self.host_lengths[batch.on_host])
        embedded = F.embedding(self.padded(batch), table)
        packed = pack_padded_sequence(embedded, lengths, enforce_sorted=False)
        return pad_packed_sequence(rnn(packed)[0], padding_value=fill)[0]


class LogisticRegression(reviews.LogisticRegression):
    def forward(self, data, batch):
        ids, segment_ids, _ = data["words"].joined(batch)
        sums = self.bias.new_zeros(2, len(batch))
        sums = sums.index_add(1, segment_ids, self.weight.index_select(1, ids))
        return sums.T + self.bias, data["label"][batch.on_device]


class AverageEmbedding(reviews.AverageEmbedding):
    def forward(self, data, batch):
        ids, _, offsets = data["words"].joined(batch)
        return self.out(self.bag(ids, offsets)), data["label"][batch.on_device]


class TextConvolution(reviews.TextConvolution):
    def forward(self, data, batch):
        ids, segment_ids, _ = data["words"].joined(batch)
        x, joins = self.table.index_select(0, ids), (segment_ids[1:] == segment_ids[:-1])[:, None]
        before, after = F.pad(x[:-1] * joins, (0, 0, 1, 0)), F.pad(x[1:] * joins, (0, 0, 0, 1))
        windows = torch.cat([before, x, after], 1) @ self.window.weight.T
        lengths = data["words"].lengths[batch.on_device]
        maxima = torch.segment_reduce(windows, "max", lengths=lengths, unsafe=True)
        return self.out(torch.tanh(maxima + self.window.bias)), data["label"][batch.on_device]


class PooledLSTM(reviews.PooledLSTM):
    def forward(self, data, batch):
        states = data["words"].run_rnn(batch, self.table, self.lstm, self.FLOOR)
        return self.out(states.max(0).values), data["label"][batch.on_device]


class StackedLSTM(reviews.StackedLSTM):
    def forward(self, data, batch):
        _, (h, _) = self.lstm(F.embedding(data["words"][batch.on_device].T, self.table))
        return self.out(h[-1]), data["label"][batch.on_device]


class Perceptron(images.Perceptron):
    def forward(self, data, batch):
        return self.net(data["pixels"][batch.on_device]), data["label"][batch.on_device]


class ConvNet(Perceptron):
    build = images.ConvNet.build


class Clicks(clicks.Clicks):
    def scores(self, data, batch, ids, values):
        lengths = data["bag_lengths"][batch.on_device].flatten()
        bags = F.embedding_bag(ids, values, lengths.cumsum(0) - lengths, mode="sum")
        return self.net(bags.view(len(batch), -1)), data["label"][batch.on_device]

    def forward(self, data, batch):
        return self.scores(data, batch, data["ids"].joined(batch)[0], self.table)

    def train_step(self, data, batch, optimizer):
        """Finding the unique rows waits for the GPU, as optim.Adagrad's sparse path does."""
        rows, slots = data["ids"].joined(batch)[0].unique(return_inverse=True)
        values = self.table.index_select(0, rows).requires_grad_()
        F.cross_entropy(*self.scores(data, batch, slots, values), reduction="sum").backward()
        self.step(optimizer, rows, values)


class Tagger(sequences.Tagger):
    def forward(self, data, batch):
        states = data["words"].run_rnn(batch, self.encoder.table, self.encoder.gru)
        return self.out(states), data["tags"].padded(batch, fill=-1)


class Pronouncer(sequences.Pronouncer):
    def forward(self, data, batch):
        encoded = (
            data["letters"].run_rnn(batch, self.encoder.table, self.encoder.gru).transpose(0, 1)
        )
        ended = arange(encoded.shape[1]) >= data["letters"].lengths[batch.on_device, None]
        keys, state = self.keys(encoded), torch.tanh(self.boot(encoded[:, 0]))
        mask, states = ended[..., None] * -1e30, []
        for phoneme in F.embedding(data["previous"].padded(batch), self.table):
            state = self.decode(state, phoneme, encoded, keys, mask)
            states.append(state)
        return self.out(torch.cat(states)), data["label"].padded(batch, fill=-1).flatten()


BASELINES = {
    "lr": LogisticRegression,
    "emb": AverageEmbedding,
    "cnn": TextConvolution,
    "lstm": PooledLSTM,
    "lstm2": StackedLSTM,
    "mlp": Perceptron,
    "convnet": ConvNet,
    "ctr": Clicks,
    "tagger": Tagger,
    "g2p": Pronouncer,
}


class Split:
    """The training or the test samples."""

    def __init__(self, args: argparse.Namespace, name: str) -> None:
        sizes = sizes_of(args.workload, args.sizes)
        self._columns, self._size = load(args.workload, args.data, name, sizes), sizes.batch_size
        self.data = {
            name: Sequences(column) if isinstance(column, Ragged) else upload(column)
            for name, column in self._columns.items()
        }

    def batches(self, seed: int | None = None) -> list[Batch]:
        indices = batches(self._columns, self._size, seed)
        return list(map(Batch, indices, upload(np.concatenate(indices)).split(self._size)))


def main() -> None:
    args = read_arguments(__doc__, BASELINES)
    torch.backends.cudnn.allow_tf32 = False  # Both sides keep to float32.
    torch.backends.cudnn.benchmark = True
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    train_split, test_split = Split(args, "train"), Split(args, "test")
    with torch.device(DEVICE):
        baseline = BASELINES[args.workload](sizes_of(args.workload, args.sizes))
    baseline.initialize()
    optimizer = baseline.optimizer()

    def train(number: int) -> None:
        for batch in train_split.batches(number):
            baseline.train_step(train_split.data, batch, optimizer)
        torch.ones(1, device=DEVICE).item()  # The pass ends when the GPU has finished.

    @torch.no_grad()
    def test() -> tuple[int, float]:
        chosen = test_split.batches()
        with torch.device(DEVICE):
            errors = torch.cat([baseline.errors(test_split.data, batch) for batch in chosen])
        return sum(map(len, chosen)), errors.float().mean().item()

    def save(folder: Path) -> None:
        torch.save(baseline.state_dict(), folder / "parameters.pt")

    run_passes(args, train, test, save)


if __name__ == "__main__":
    main()
