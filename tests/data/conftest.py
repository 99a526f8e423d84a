import pytest

from paddlish.data.loader.data_loader import DataLoader
from paddlish.graph.settings import DataSource
from paddlish.trainer.PyDataProvider2 import provider


@pytest.fixture
def make_loader(tmp_path):
    """Make a `DataLoader` from a list of samples, a dict of such lists by entry, or a function."""
    made = []

    def make(data, types, entries=("train.txt",), is_train=True, never_shuffle=False, **options):
        process = data
        if not callable(data):
            by_entry = data if isinstance(data, dict) else dict.fromkeys(entries, data)
            entries = tuple(by_entry)

            def process(settings, entry):
                return by_entry[entry]

        spec = DataSource(entries, None, provider(types, **options)(process))
        kwargs = {"is_train": is_train, "folders": [tmp_path], "never_shuffle": never_shuffle}
        made.append(DataLoader(spec, list(types), **kwargs))
        return made[-1]

    yield make
    for each in made:
        each.close()
