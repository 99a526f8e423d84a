"""The training or the test data of a run, as passes of batches."""

import logging
import sys
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from paddlish.data.chunks import PassBuffer, Table, grouped, join, sliced, until_over
from paddlish.data.collate.blocks import block_tables, blocks_of
from paddlish.data.collate.collator import Packer, Rules, held_to_dim
from paddlish.data.loader.batching import Batcher, in_turn
from paddlish.data.loader.prefetch import LOADER, Generators, Reading, patiently
from paddlish.data.loader.sample_stream import Feed, Mixing
from paddlish.data.locating import find_entries, find_provider
from paddlish.data.packed import Batches
from paddlish.data.provider import CacheType
from paddlish.data.shuffle.keys import Dealer, departure_keys, draws, piece_size, random_keys
from paddlish.data.shuffle.spill_buffer import Pile, Waiting
from paddlish.data.shuffle.spill_file import Space
from paddlish.errors import DataError
from paddlish.graph.settings import DataSource
from paddlish.graph.slots import InputType, Slot

if TYPE_CHECKING:
    from paddlish.data.loader.workers import Workers

log = logging.getLogger("paddlish")

T = TypeVar("T")
Runs = Generator[Batches, None, None]
_Loaded = Table | list[Waiting]
"""A whole pass: in memory, or dealt into hands on the disk."""

_RUNS_AHEAD = 4
_BUDGET_FOR_LONG_CHUNKS = 1 << 26
_ROOMS_FOR_PASS = 4
"""Shares of the budget: the run in training, the next one, and two for the next pass."""
_ROOMS_FOR_POOL = _RUNS_AHEAD + 6
"""Those ahead, the pool before and after a draw, and what was drawn on its way to training."""
_LEAST_OPEN_POOL = 16
"""In batches: the pool of a provider that sets only a small `min_pool_size`."""
_LONGEST_BURST = 16
_BURSTS_IN_POOL = 256


@dataclass(frozen=True)
class _Pass:
    """Everything but the data that decides what a pass holds."""

    slots: tuple[Slot, ...]
    seed: int
    number: int
    is_train: bool

    def seeds(self) -> list[int]:
        """For the provider's own random numbers, for mixing its entries, and for shuffling."""
        entropy = [self.seed % 2**64, self.number % 2**64, self.is_train]
        return list(map(int, np.random.SeedSequence(entropy).generate_state(3)))


class Source:
    """A provider that has been found and started, with its file list."""

    def __init__(
        self,
        spec: DataSource,
        slot_names: Sequence[str],
        *,
        is_train: bool,
        folders: Sequence[Path],
        never_shuffle: bool = False,
        workers: int = 0,
    ) -> None:
        """`folders` are searched for the list. `never_shuffle` is for a job that only tests."""
        self._provider = find_provider(spec, folders)
        self._entries = find_entries(spec, folders)
        self._settings = self._provider.start(self._entries, slot_names, spec.args, is_train)
        self._list_name = repr(spec.files) if isinstance(spec.files, str) else "its file list"
        self._is_train = is_train
        self._may_be_empty = not is_train and not never_shuffle
        self._shuffles = bool(self._settings.should_shuffle) and not never_shuffle
        self._caches = self._settings.cache == CacheType.CACHE_PASS_IN_MEM
        self._cache: tuple[_Pass, Table | Pile] | None = None
        self._read_ahead: tuple[_Pass, Reading[_Loaded]] | None = None
        self._generators: list[Generators] = []
        self._spares: list[Space] = []
        self.budget = sys.maxsize
        """The bytes of samples to hold in memory. It has no effect on the batches."""
        self.types: dict[str, InputType] = self._provider.types(self._settings, slot_names)
        self.known_size: int | None = None
        """The total size of the batches of the last pass that was read to its end."""
        self._shares: dict[tuple[int, int], Source] = {}
        self._is_share = False
        self._process = partial(self._provider.process, self._settings)
        self._workers = self._fork(min(workers, len(self._entries))) if workers else None

    def read(
        self,
        slots: Mapping[str, Slot],
        batch_size: int,
        seed: int,
        pass_id: int,
        another_follows: bool = False,
    ) -> Runs:
        """One pass, in runs of at least one batch.

        `another_follows` promises a read of the next pass with the same seed, which may then start
        early. A test between passes may have no samples; any other empty pass is an error.
        """
        bound = (replace(slots.get(name, Slot(name, kind))) for name, kind in self.types.items())
        this = _Pass(tuple(bound), seed, pass_id, self._is_train)
        batcher = self.batcher(batch_size)
        pool = self._pool(batch_size)
        if self._caches or pool is None:
            runs = self._whole_pass(this, batcher, another_follows)
        else:
            runs = self._stream(this, batcher, pool)
        size = 0
        with closing(runs):
            for batches in runs:
                size += int(batches.sizes.sum())
                yield batches
        self.known_size = size

    def head(self, slots: Mapping[str, Slot], seed: int, count: int) -> Table:
        """The first `count` samples, as the provider gives them."""

        def collect(tables: Iterator[Table]) -> Table:
            taken, left = [], count
            while left and (table := next(tables, None)) is not None:
                taken.append(table.take(slice(0, min(left, len(table)))))
                left -= len(taken[-1])
            return join(taken)

        this = _Pass(tuple(slots.values()), seed, 0, self._is_train)
        return _result(self._start(this, None, collect))

    @property
    def holds_samples(self) -> bool:
        """Whether it has any use for a `budget`."""
        return self._caches or self._shuffles

    @property
    def has_drawn(self) -> bool:
        """Whether the provider has been seen to use `random` or `numpy.random`."""
        if self._workers is not None:
            return self._workers.have_drawn
        sources = self, *self._shares.values()
        return any(generators.are_used for each in sources for generators in each._generators)

    @property
    def shuffles(self) -> bool:
        return self._shuffles

    @property
    def entries(self) -> Sequence[str]:
        return self._entries

    def batcher(self, batch_size: int) -> Batcher:
        return Batcher(batch_size, self._settings.can_over_batch_size, self._feed().describe)

    def share(self, number: int, count: int, budget: int) -> "Source":
        """The same provider on every `count`th entry. It may have no samples."""
        if (number, count) not in self._shares:
            self._shares[number, count] = part = copy(self)
            part._entries, part._is_share, part.budget = self._entries[number::count], True, budget
            part._cache, part._read_ahead, part._shares = None, None, {}
            part._generators, part._spares = [], []
        return self._shares[number, count]

    def end_shared_pass(self, size: int) -> None:
        """The shares of all readers have given batches of this total size."""
        if not size:
            self._note_empty(f"no entry of {self._list_name} has any, or all failed the check")
        self.known_size = size

    def forget(self) -> None:
        """Let go of the samples that are held for later passes."""
        for part in self._shares.values():
            part.forget()
        self._stop_reading_ahead()
        self._cache, self._shares = None, {}
        self._spares.clear()

    def close(self) -> None:
        self.forget()
        if self._workers is not None:
            self._workers.close()

    def _fork(self, count: int) -> "Workers":
        from paddlish.data.loader import (
            parcels,
            workers,  # Most runs need not wait for multiprocessing.
        )

        if self._settings.bulk:
            return workers.Workers(count, partial(parcels.block_parcels, self._process))
        slots = [Slot(name, kind) for name, kind in self.types.items()]
        return workers.Workers(count, partial(parcels.sample_parcels, self._process, slots))

    def _stop_reading_ahead(self) -> None:
        if self._read_ahead:
            self._read_ahead[1].close()
            self._read_ahead = None

    def _pool(self, batch_size: int) -> int | None:
        """The weight to shuffle over: 0 keeps the order, and None is the whole pass."""
        if not self._shuffles:
            return 0
        if self._settings.pool_size >= 0:
            return max(self._settings.pool_size, batch_size)
        if self._settings.min_pool_size >= 0:
            return max(self._settings.min_pool_size, _LEAST_OPEN_POOL * batch_size)
        return None

    def _whole_pass(self, this: _Pass, batcher: Batcher, another_follows: bool) -> Runs:
        cache = self._cached(this) if self._caches else None
        if isinstance(cache, Pile) and not self._shuffles:
            yield from _one_ahead(batcher.runs(map(Pile, cache)))
            return
        if isinstance(cache, Table):
            yield from self._runs(cache, this, batcher)
            return
        runs = self._runs(self._load(this, cache), this, batcher)
        if another_follows:
            following = replace(this, number=this.number + 1)
            # The engine holds the pass before this one until it is given a batch of this one.
            yield from _after_first_batch(runs, partial(self._read_early, following, cache))
        yield from runs

    def _runs(self, samples: _Loaded, this: _Pass, batcher: Batcher) -> Runs:
        dealer = self._dealer(this)
        if isinstance(samples, list):
            yield from _one_ahead(batcher.runs(dealer.fitting(samples), dealer.keys))
        elif len(samples):
            yield batcher.whole(samples, dealer.keys if self._shuffles else None)

    def _dealer(self, this: _Pass) -> Dealer:
        return Dealer(partial(random_keys, this.seeds()[2]), self.budget // _ROOMS_FOR_PASS)

    def _cached(self, this: _Pass) -> Table | Pile:
        # A run that starts at a later pass must cache the same samples as one that starts at 0.
        first = replace(this, number=0)
        if self._cache is None or self._cache[0].slots != first.slots:
            self._cache = None
            self._cache = first, _result(self._start(first, None, self._keep))
        return self._cache[1]

    def _keep(self, tables: Iterator[Table]) -> Table | Pile:
        piece = piece_size(self.budget // _ROOMS_FOR_PASS)
        held = _held(tables, self.budget, piece)
        if isinstance(held, Table):
            return held
        pile = Pile(limit=0)
        for table in grouped(held, piece):
            pile.add(table)
            del table  # Or it would be held while the next is gathered.
        return pile

    def _load(self, this: _Pass, cache: Pile | None) -> _Loaded:
        if self._read_ahead and self._read_ahead[0] == this:
            reading = self._read_ahead[1]
            self._read_ahead = None
        else:
            self._stop_reading_ahead()
            reading = self._start_loading(this, cache)
        return _result(reading)

    def _read_early(self, following: _Pass, cache: Pile | None) -> None:
        self._read_ahead = following, self._start_loading(following, cache)

    def _start_loading(self, this: _Pass, cache: Pile | None) -> Reading[_Loaded]:
        dealer = self._dealer(this)

        def load(tables: Iterator[Table]) -> _Loaded:
            if cache:
                return dealer.deal(tables, cache.footprint, spares=self._spares)
            # The other half of the budget belongs to the pass that is training.
            held = _held(tables, self.budget // 2, piece_size(dealer.room))
            return held if isinstance(held, Table) else dealer.deal(held, spares=self._spares)

        return self._start(this, cache, load)

    def _start(
        self, this: _Pass, cache: Pile | None, collect: Callable[[Iterator[Table]], T]
    ) -> Reading[T]:
        """Go through a pass, of the cache or else of the provider, in one step."""

        def produce(reading: Reading[T]) -> Generator[T, None, None]:
            is_roomy = self.budget >= _BUDGET_FOR_LONG_CHUNKS
            with closing(self._chunks(this, self._feed(), long_chunks=is_roomy)) as chunks:
                collected = collect(reading.while_open(cache or chunks))
            yield collected

        return self._noted(Reading(produce, this.seeds()[0], ahead=2))  # the result, and the end

    def _noted(self, reading: Reading[T]) -> Reading[T]:
        """Keep the generators of the pass in training, of the next, and of one that was used."""
        used = [each for each in self._generators if each.are_used]
        self._generators = used[:1] or [*self._generators[-1:], reading.generators]
        return reading

    def _stream(self, this: _Pass, batcher: Batcher, pool: int) -> Runs:
        provider_seed, mixing_seed, shuffle_seed = this.seeds()
        burst = min(pool // _BURSTS_IN_POOL + 1, _LONGEST_BURST)
        feed = self._feed(Mixing(mixing_seed, burst) if pool else None)
        dealer = Dealer(departure_keys, self.budget // _ROOMS_FOR_POOL)

        def produce(reading: Reading[Pile]) -> Generator[Pile, None, None]:
            # Other providers take their turns between chunks, so the budget must not move those.
            with closing(self._chunks(this, feed, long_chunks=not pool)) as chunks:
                tables = reading.while_open(chunks)
                if pool:
                    rng = np.random.default_rng(shuffle_seed)
                    yield from draws(tables, pool, batcher.batch_size, dealer.room, rng)
                else:
                    yield from in_turn(tables, batcher.batch_size)

        with closing(self._noted(Reading(produce, provider_seed, _RUNS_AHEAD))) as piles:
            if pool:
                fitting = (part for pile in piles for part in dealer.fitting([pile]))
                yield from batcher.runs(fitting, dealer.keys)
            else:
                yield from batcher.runs(piles)

    def _feed(self, mixing: Mixing | None = None) -> Feed:
        return Feed(self._entries, self._process, mixing)

    def _chunks(
        self, this: _Pass, feed: Feed, *, long_chunks: bool
    ) -> Generator[Table, None, None]:
        settings = self._settings
        drop_bad = settings.check and settings.check_fail_continue
        rules = Rules(True, settings.check, drop_bad, settings.calc_batch_size)
        packer = Packer(this.slots, feed, rules, long_chunks=long_chunks)
        with ExitStack() as stack:
            if self._workers is not None:
                fetching = self._workers.start(self._entries, feed.order, this.seeds()[0])
                stack.callback(fetching.close)
                feed.process = lambda _: fetching.next_entry()
            stack.callback(feed.close)
            if not settings.bulk:
                yield from packer.chunks()
            else:
                slots = list(map(held_to_dim, this.slots)) if settings.check else this.slots
                read = partial(blocks_of, feed.process)
                for table in block_tables(self._entries, feed.order, read, slots):
                    packer.kept += len(table)
                    yield table
        if not packer.kept and not self._is_share:
            self._note_empty(self._why_empty(packer))

    def _note_empty(self, reason: str) -> None:
        problem = f"provider {self._provider.name!r} gave no samples: {reason}"
        if not self._may_be_empty:
            raise DataError(problem)
        log.warning("There is nothing to test, as %s", problem)

    def _why_empty(self, packer: Packer) -> str:
        if packer.dropped:
            return f"all {packer.dropped} failed the check"
        if not self._entries:
            return f"{self._list_name} has no entries"
        return (
            f"it yielded nothing for any entry of {self._list_name}, such as {self._entries[0]!r}. "
            "Look for an empty file, a test that skips every line, or a file or iterator that "
            "an earlier pass used up."
        )


def _after_first_batch(runs: Iterator[Batches], action: Callable[[], object]) -> Runs:
    """The first of `runs`, with `action` done once its first batch has been used."""
    for first in islice(runs, 1):
        yield first.between(0, 1)
        action()
        if len(first) > 1:
            yield first.between(1, len(first))


def _one_ahead(runs: Iterator[Batches]) -> Runs:
    """Read each run from the disk while the one before it trains."""
    coming = []

    def load() -> None:
        coming.append(LOADER.submit(partial(next, runs, None)))

    load()
    while (run := patiently(coming.pop())) is not None:
        # The engine holds the run before until it is given a batch of this one.
        yield from _after_first_batch(iter([run]), load)


def _result(reading: Reading[T]) -> T:
    with closing(reading):
        (result,) = reading
    return result


def _held(tables: Iterator[Table], size: int, piece: int) -> Table | Iterator[Table]:
    """All the samples as one table if they fit in `size`, or else a piece at a time."""
    head = join(until_over(tables, size), PassBuffer)
    following = next(tables, None)
    return head if following is None else chain(sliced(head, piece), [following], tables)
