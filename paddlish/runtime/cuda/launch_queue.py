"""Kernels that the host plays in place of those that run on a card: they queue the card's work.

Each launch's arguments, and whatever it reads of the host's buffers, go into a slot of pinned
memory. A flush sends the slot in one copy, on a stream of its own, and then issues the commands.
Heights travel with the arguments, so batches of about the same size give the same commands, and
commands that come again are replayed as a CUDA graph.

    slot:  ... words of launch 2 | words of launch 1 || data 1 | data 2 ...
"""

from typing import NamedTuple

from paddlish.jit.cuda import retarget
from paddlish.jit.cuda.retarget import BLOCK_THREADS, NO_FAULT, WARP
from paddlish.jit.intrinsics import call_c, words_at
from paddlish.jit.language import Array, inline, kernel, subroutine
from paddlish.kernels.rng import stream_key

FUNCTIONS = (
    "memcpy",
    "cuMemcpyHtoDAsync",
    "cuEventRecord",
    "cuEventSynchronize",
    "cuStreamWaitEvent",
    "cuStreamSynchronize",
    "cuLaunchKernel",
    "cuStreamBeginCapture",
    "cuStreamEndCapture",
    "cuGraphInstantiate",
    "cuGraphDestroy",
    "cuGraphLaunch",
    "cuGraphExecDestroy",
    "cublasSgemm",
    "cublasDgemm",
)
COPY, UPLOAD, RECORD, AWAIT, FOLLOW, DRAIN, LAUNCH, BEGIN, END = range(9)
INSTANTIATE, DESTROY, REPLAY, DISCARD, SGEMM, DGEMM = range(9, len(FUNCTIONS))

# The state: the card, and then what is queued.
STREAM, COPY_STREAM, BLAS, FAULT_AT, SCALARS_AT, MOST_WARPS, WAITS, OWN_ADDRESS = range(8)
SLOT, COMMANDS, WORDS_USED, DATA_USED, DATA_ROOM, EPOCH, NOTES, NEEDED = range(8, 16)
ERROR, CULPRIT, SPARE, STATE_WORDS = 16, 17, 18, 22
"""The first call that failed, and four words to pass by address."""
PINNED, ON_CARD, COPIED, DONE, SLOT_WORDS = range(5)
KEY, SIGHTINGS, GRAPH, GRAPH_WORDS = range(4)

# A recipe has a row for each argument: a word as it is, or an array on the card or on the host.
KIND, VALUE, WINDOW_AT, OFFSET, COLUMNS, STRIDE, ITEM, ROW_BYTES, EXTENT_AT, COPY_AT = range(10)
RECIPE_WORDS = 10
WORD, RESIDENT, STAGED = range(3)
# A buffer's latest copy in a slot: when it was made, of which addresses, and where it is.
MADE, LOW, HIGH, PLACE, COPY_WORDS = range(5)
# A launch. There are PER_ROW / UNIT parts for each row, and each may be cut into SPLITS.
# WARPS, unless it is 0, is the size of a team.
FUNCTION, GROUP, ROWS_AT, PER_ROW, MOST_PARTS, SPLITS, NUMBER, JOINS, WARPS, LAUNCH_WORDS = range(
    10
)
UNIT = 1024
# A command is a kernel, its grid, its words and its block; or 0 and the arguments of a product.
LAUNCH_COMMAND_WORDS, COMMAND_WORDS = 7, 13

WORD_ROOM = 1 << 18
"""Bytes."""
ALIGNMENT = 256
"""A copy is aligned as it is within its buffer, since cuBLAS may choose its method by that."""
SIGHTINGS_TO_CAPTURE = 3
SHORTEST_GRAPH = 4
MOST_JOINED_BLOCKS = 4096
THREAD_LOCAL_CAPTURE = 1
STATUS_BITS, NUMBER_BITS = 32, 18
"""A fault is the number of a note, of a call and then the status, so the earliest is the least."""

FAILED, FULL, MUST_CHECK = 1, 2, 3
"""After the last two, the same call is played again."""


class Queue(NamedTuple):
    state: Array
    functions: Array
    slots: Array
    commands: Array
    graphs: Array


@inline
def _call(queue: Queue, function: int, arguments: tuple[int, ...]) -> None:
    error = call_c(queue.functions[function], arguments)
    if error and not queue.state[ERROR]:
        queue.state[ERROR], queue.state[CULPRIT] = error, function


@subroutine
def _issue(queue: Queue) -> None:
    state = queue.state
    spare = state[OWN_ADDRESS] + 8 * SPARE
    for number in range(state[COMMANDS]):
        c = queue.commands[number]
        if c[0]:
            state[SPARE], state[SPARE + 1] = spare + 16, spare + 24
            state[SPARE + 2], state[SPARE + 3] = c[4], state[FAULT_AT]
            shape = c[0], c[1], c[2], c[3], c[5], c[6], 1
            _call(queue, LAUNCH, shape + (0, state[STREAM], spare, 0))  # noqa: RUF005
        else:
            # The scalars are 1 and 0 as float32, and then as float64, a word apart.
            one = state[SCALARS_AT] + (16 if c[1] == DGEMM else 0)
            sizes = state[BLAS], c[2] & 1, c[2] >> 1, c[3], c[4], c[5]
            factors = one, c[6], c[7], c[8], c[9]
            _call(queue, c[1], sizes + factors + (one if c[10] else one + 8, c[11], c[12]))


@inline
def _graph(queue: Queue) -> int:
    """The graph of the queued commands, once they have come often enough to repay it."""
    state, key = queue.state, 0
    for number in range(state[COMMANDS]):
        c = queue.commands[number]
        for at in range(LAUNCH_COMMAND_WORDS if c[0] else COMMAND_WORDS):
            key = stream_key(key, at, c[at])
    known = queue.graphs[key & (len(queue.graphs) - 1)]
    if known[KEY] != key:
        if known[GRAPH]:
            _call(queue, DISCARD, (known[GRAPH],))
        known[KEY], known[SIGHTINGS], known[GRAPH] = key, 0, 0
    known[SIGHTINGS] += 1
    if known[SIGHTINGS] == SIGHTINGS_TO_CAPTURE:
        spare = state[OWN_ADDRESS] + 8 * SPARE
        _call(queue, BEGIN, (state[STREAM], THREAD_LOCAL_CAPTURE))
        _issue(queue)
        _call(queue, END, (state[STREAM], spare))
        if not state[ERROR]:
            _call(queue, INSTANTIATE, (spare + 8, state[SPARE], 0))
            _call(queue, DESTROY, (state[SPARE],))
            known[GRAPH] = 0 if state[ERROR] else state[SPARE + 1]
    return known[GRAPH]  # type: ignore[no-any-return]


@kernel
def flush(queue: Queue) -> int:
    """Start the queued work. It waits only if the card is still at work on the next slot."""
    state = queue.state
    if state[COMMANDS]:
        slot, first = queue.slots[state[SLOT]], WORD_ROOM - state[WORDS_USED]
        size = state[WORDS_USED] + state[DATA_USED]
        if size:
            copy = slot[ON_CARD] + first, slot[PINNED] + first, size, state[COPY_STREAM]
            _call(queue, UPLOAD, copy)
            _call(queue, RECORD, (slot[COPIED], state[COPY_STREAM]))
            _call(queue, FOLLOW, (state[STREAM], slot[COPIED], 0))
        graph = _graph(queue) if state[COMMANDS] >= SHORTEST_GRAPH else 0
        if graph:
            _call(queue, REPLAY, (graph, state[STREAM]))
        else:
            _issue(queue)
        _call(queue, RECORD, (slot[DONE], state[STREAM]))
        state[SLOT] = (state[SLOT] + 1) % len(queue.slots)
        _call(queue, AWAIT, (queue.slots[state[SLOT], DONE],))
    state[COMMANDS] = state[WORDS_USED] = state[DATA_USED] = 0
    state[EPOCH] += 1
    return FAILED if state[ERROR] else 0


@inline
def _reach(array: Array) -> tuple[int, int, int]:
    """The address and the rows of a view, and the address of its end."""
    base, window = words_at(array[VALUE], 1)[0], words_at(array[WINDOW_AT], 2)
    first = base + (array[OFFSET] + window[0] * array[STRIDE]) * array[ITEM]
    numbers = (window[1] - 1) * array[STRIDE] + array[COLUMNS] if window[1] else 0
    extent = words_at(array[EXTENT_AT], 3)
    end = base + max(extent[1], extent[2]) * array[ROW_BYTES]
    return first, window[1], max(first, min(first + numbers * array[ITEM], end))


@inline
def _is_staged(queue: Queue, array: Array, first: int, end: int) -> bool:
    copy = words_at(array[COPY_AT], COPY_WORDS)
    return bool(copy[MADE] == queue.state[EPOCH] and copy[LOW] <= first and end <= copy[HIGH])


@subroutine
def _make_room(queue: Queue, recipe: Array, words: int) -> int:
    state, most, missing = queue.state, 0, 0
    for at in range(len(recipe)):
        if recipe[at, KIND] == STAGED:
            first, _, end = _reach(recipe[at])
            most += end - first + 2 * ALIGNMENT
            missing += 0 if _is_staged(queue, recipe[at], first, end) else 1
    if most > state[DATA_ROOM]:
        state[NEEDED] = most
        return FULL
    is_full = state[COMMANDS] == len(queue.commands) or state[WORDS_USED] + 8 * words > WORD_ROOM
    # One array of a launch can displace another's copy, so anything missing needs room for all.
    if is_full or (missing and state[DATA_USED] + most > state[DATA_ROOM]):
        return flush(queue)
    return 0


@subroutine
def _locate(queue: Queue, array: Array) -> tuple[int, int]:
    """Where the card finds a view, and its rows. One on the host is copied to the slot."""
    first, rows, end = _reach(array)
    if array[KIND] == RESIDENT:
        return first, rows
    state, copy = queue.state, words_at(array[COPY_AT], COPY_WORDS)
    if not _is_staged(queue, array, first, end):
        skip = (first - words_at(array[VALUE], 1)[0]) % ALIGNMENT
        slot, at = queue.slots[state[SLOT]], WORD_ROOM + state[DATA_USED] + skip
        call_c(queue.functions[COPY], (slot[PINNED] + at, first, end - first))
        state[DATA_USED] += (skip + end - first + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
        copy[MADE], copy[PLACE] = state[EPOCH], slot[ON_CARD] + at
        copy[LOW], copy[HIGH] = first, end
    return copy[PLACE] + first - copy[LOW], rows


@inline
def _finish(queue: Queue) -> int:
    """A profile waits for each command, to time it."""
    if queue.state[WAITS]:
        flush(queue)
        _call(queue, DRAIN, (queue.state[STREAM],))
    return FAILED if queue.state[ERROR] else 0


@kernel
def launch(queue: Queue, how: Array, recipe: Array, size: int) -> int:
    """Queue a kernel that takes `size` words."""
    status = _make_room(queue, recipe, size)
    if status:
        return status
    state = queue.state
    state[WORDS_USED] += 8 * size
    slot, first = queue.slots[state[SLOT]], WORD_ROOM - state[WORDS_USED]
    words, at = words_at(slot[PINNED] + first, size), retarget.HEADER
    for argument in range(len(recipe)):
        array = recipe[argument]
        if array[KIND] == WORD:
            words[at] = array[VALUE]
            at += 1
        else:
            words[at + retarget.ADDRESS], words[at + retarget.ROWS] = _locate(queue, array)
            words[at + retarget.COLUMNS], words[at + retarget.STRIDE] = (
                array[COLUMNS],
                array[STRIDE],
            )
            at += retarget.ARRAY_WORDS

    wanted = (words_at(how[ROWS_AT], 1)[0] * how[PER_ROW] + UNIT - 1) // UNIT
    parts = max(1, min(wanted, how[MOST_PARTS], state[MOST_WARPS] * WARP // how[GROUP]))
    ticket = (((state[NOTES] - 1) << NUMBER_BITS) + how[NUMBER]) << STATUS_BITS
    words[retarget.PARTS], words[retarget.TICKET] = parts, NO_FAULT if how[NUMBER] < 0 else ticket
    blocks, threads = 1, WARP if how[WARPS] else BLOCK_THREADS
    while blocks * threads < parts * how[GROUP]:
        blocks *= 2
    splits = max(1, min(how[SPLITS], 2 * state[MOST_WARPS] * WARP // (blocks * BLOCK_THREADS)))

    last = queue.commands[max(state[COMMANDS] - 1, 0)]
    if (
        how[JOINS]
        and state[COMMANDS]
        and last[2] == splits
        and max(last[1], blocks) * splits * last[3] < MOST_JOINED_BLOCKS
    ):
        last[1], last[3] = max(last[1], blocks), last[3] + 1
    else:
        c = queue.commands[state[COMMANDS]]
        c[0], c[1], c[2], c[3], c[4] = how[FUNCTION], blocks, splits, 1, slot[ON_CARD] + first
        c[5], c[6] = threads, max(how[WARPS], 1)
        state[COMMANDS] += 1
    return _finish(queue)


@kernel
def multiply(queue: Queue, recipe: Array, a_transposed: bool, b_transposed: bool, add: bool) -> int:
    """Queue c (+)= a @ b, unless it has no terms. The recipe is of c, a and b.

    cuBLAS sees every matrix transposed, so it is asked for b.T @ a.T.
    """
    height, depth = _reach(recipe[0])[1], recipe[1, COLUMNS]
    depth = _reach(recipe[1])[1] if a_transposed else depth
    if height == 0 or depth == 0 or recipe[0, COLUMNS] == 0:
        return 0
    status = _make_room(queue, recipe, 0)
    if status:
        return status
    c = queue.commands[queue.state[COMMANDS]]
    queue.state[COMMANDS] += 1
    c[0], c[1] = 0, DGEMM if recipe[0, ITEM] == 8 else SGEMM
    c[2] = (1 if b_transposed else 0) + (2 if a_transposed else 0)
    c[3], c[4], c[5] = recipe[0, COLUMNS], height, depth
    c[6], c[7] = _locate(queue, recipe[2])[0], recipe[2, STRIDE]
    c[8], c[9] = _locate(queue, recipe[1])[0], recipe[1, STRIDE]
    c[10], c[11], c[12] = add, _locate(queue, recipe[0])[0], recipe[0, STRIDE]
    return _finish(queue)


@kernel
def forget(copy: Array) -> None:
    """The host is about to change a buffer."""
    copy[MADE] = -1


@kernel
def note(state: Array, notes: Array, addresses: Array) -> int:
    """Keep the host's place in the run, to go back to if the next launches turn out to fail."""
    if state[NOTES] == len(notes):
        return MUST_CHECK
    for at in range(len(addresses)):
        notes[state[NOTES], at] = words_at(addresses[at], 1)[0]
    state[NOTES] += 1
    return 0
