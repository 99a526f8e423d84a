"""What `init` decided and wrote, for a program or for a person."""

from dataclasses import dataclass
from pathlib import Path

from paddlish.messages import show
from paddlish.providers.columns import Key

_MAX_SHOWN = 30
_OBJECTIVES = {"multilabel": "several labels"}


@dataclass(frozen=True)
class Project:
    task: str
    """The kind of model: `text`, `tabular`, `click` or `tagging`."""
    objective: str
    """What it predicts: `classification`, `multilabel`, `regression` or `tagging`."""
    folder: str
    files: dict[str, str]
    """The names of its `config`, and of its `train` and `test` data."""
    columns: dict[str, list[Key]]
    """By type."""
    notes: dict[Key, str]
    """Why a column is skipped, or what else is worth knowing of it."""
    classes: list[str]
    new_classes: dict[str, int]
    """The labels of the test data that the training data lacks, with their counts."""
    split: str
    recipe: str
    """What the model is, and why."""
    samples: dict[str, int]
    """How many are in `train` and in `test`, and how many were left out as `unlabelled`."""
    commands: list[str]
    hint: str = ""
    """Of a flag that would probably give a better model."""

    @property
    def config(self) -> Path:
        return Path(self.folder, self.files["config"])

    def __str__(self) -> str:
        files, samples = "{config}, {train} and {test}".format_map(self.files), self.samples
        objective = f" for {_OBJECTIVES.get(self.objective, self.objective)}"
        lines = [f"Wrote a {self.task} project{objective * (self.task != 'tagging')}: {files}."]
        lines += [f"  {name}: {_listed(x)}" for name, x in self.columns.items() if name != "skip"]
        by_note: dict[tuple[str, str], list[Key]] = {}
        skipped = set(self.columns.get("skip", ()))
        for key, note in self.notes.items():
            by_note.setdefault(("skip" if key in skipped else "note", note), []).append(key)
        lines += [
            f"  {kind}: {_listed(x)} ({note})"
            for (kind, note), x in [*by_note.items()][:_MAX_SHOWN]
        ]
        if self.classes:
            lines.append(f"  {len(self.classes)} classes: {show(self.classes)}")
        lines.append(
            f"  {samples['train']:,} samples to train on, and {samples['test']:,} to test on "
            f"({self.split})"
        )
        if samples["unlabelled"]:
            lines.append(f"  {samples['unlabelled']:,} left out, as they have no label")
        if self.new_classes:
            lines.append(
                f"  {sum(self.new_classes.values()):,} test label(s) will count as errors, as the "
                f"training data lacks them: {show(list(self.new_classes))}"
            )
        lines.append(f"  model: {self.recipe}")
        lines += [f"  hint: {self.hint}"] * bool(self.hint)
        return "\n".join([*lines, "Next:", *(f"  {command}" for command in self.commands)])


def _listed(keys: list[Key]) -> str:
    more = f" and {len(keys) - _MAX_SHOWN:,} more" if len(keys) > _MAX_SHOWN else ""
    return ", ".join(map(repr, keys[:_MAX_SHOWN])) + more
