"""The twin of workloads/encoder.py, on the model of `transformers`."""

import argparse
from pathlib import Path

import torch
from baselines.running import keep_freed_memory, run_passes
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer


class Classifier(nn.Module):
    def __init__(self, name: str, is_packed: bool = False) -> None:
        super().__init__()
        self.encoder, self.is_packed = AutoModel.from_pretrained(name), is_packed
        self.head = nn.Linear(self.encoder.config.hidden_size, 2)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def optimizer(self) -> torch.optim.Optimizer:
        matrices, vectors = ([x for x in self.parameters() if x.dim() == n] for n in (2, 1))
        groups = [{"params": matrices}, {"params": vectors, "weight_decay": 0}]
        return torch.optim.AdamW(groups, 1e-4, weight_decay=0.01, fused=True)

    def forward(self, texts: list[Tensor]) -> Tensor:
        scores: Tensor = self.head(self.pooled(texts))
        return scores.float()

    def pooled(self, texts: list[Tensor]) -> Tensor:
        padding = self.encoder.config.pad_token_id
        ids = nn.utils.rnn.pad_sequence(texts, batch_first=True, padding_value=padding)
        mask = ids != padding
        rows = self._unpadded(ids, mask) if self.is_packed else self.encoder(ids, mask)[0]
        return (rows * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

    def _unpadded(self, ids: Tensor, mask: Tensor) -> Tensor:
        """BERT's layers, with padding only inside attention."""
        config, slots = self.encoder.config, mask.view(-1).nonzero().view(-1)

        def padded(rows: Tensor) -> Tensor:
            full = rows.new_zeros(mask.numel(), config.hidden_size)
            return full.index_copy_(0, slots, rows).unflatten(0, mask.shape)

        positions = slots % mask.shape[1]
        x = self.encoder.embeddings(ids.take(slots)[None], position_ids=positions[None])[0]
        for block in self.encoder.encoder.layer:
            projections = (getattr(block.attention.self, n) for n in ("query", "key", "value"))
            heads = (
                padded(f(x)).unflatten(2, (config.num_attention_heads, -1)) for f in projections
            )
            attended = functional.scaled_dot_product_attention(
                *(each.transpose(1, 2) for each in heads),
                attn_mask=mask[:, None, None],
                dropout_p=config.attention_probs_dropout_prob if self.training else 0,
            )
            rows = attended.transpose(1, 2).reshape(mask.numel(), -1).index_select(0, slots)
            x = block.feed_forward_chunk(block.attention.output(rows, x))
        return padded(x)


def read(path: Path, model: str, max_length: int = 256) -> tuple[list[Tensor], Tensor]:
    lines = path.read_text("utf-8").split("\n")[:-1]
    labels, texts = zip(*(line.split("\t", 1) for line in lines), strict=True)
    found = AutoTokenizer.from_pretrained(model)(texts, truncation=True, max_length=max_length)
    return list(map(torch.tensor, found.input_ids)), torch.tensor(list(map(int, labels)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "test"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    for name in ("batch_size", "threads", "passes"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--form", choices=["padded", "packed"], required=True)
    parser.add_argument("--precision", choices=["float32", "bfloat16"], required=True)
    args = parser.parse_args(namespace=argparse.Namespace(save_dir=None))
    keep_freed_memory()
    torch.set_num_threads(args.threads)
    model = Classifier(args.model, args.form == "packed")
    optimizer, (texts, labels) = model.optimizer(), read(args.train, args.model)
    test_texts, test_labels = read(args.test, args.model)
    scores = torch.autocast("cpu", enabled=args.precision == "bfloat16")(model.forward)

    def train(_: int) -> None:
        model.train()
        for batch in torch.randperm(len(texts)).split(args.batch_size):
            optimizer.zero_grad()
            functional.cross_entropy(scores([texts[i] for i in batch]), labels[batch]).backward()
            optimizer.step()

    @torch.no_grad()
    def test() -> tuple[int, float]:
        model.eval()
        return len(test_texts), float((scores(test_texts).argmax(1) != test_labels).float().mean())

    run_passes(args, train, test, print)


if __name__ == "__main__":
    main()
