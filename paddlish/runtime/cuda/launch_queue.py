"""The launch queue: host kernels that enqueue GPU work in place of the device's calls.

Each launch's arguments, and whatever it reads of the host's buffers, are staged in one slot of a
ring of pinned buffers. A flush uploads the slot in one copy, on its own stream, and then issues the
commands. Row counts are passed with the arguments, so batches of similar size give the same
commands, and command lists that repeat are replayed as a CUDA graph.

    slot:  ... arguments of launch 2 | arguments of launch 1 || data 1 | data 2 ...
"""

from typing import NamedTuple

from paddlish.jit.cuda import retarget
from paddlish.jit.cuda.retarget import BLOCK_THREADS, NO_FAULT, WARP
from paddlish.jit.intrinsics import call_c, words_at
from paddlish.jit.language import Array, Mutable, Out, inline, kernel, subroutine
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
(
    MEMCPY,
    UPLOAD,
    RECORD_EVENT,
    SYNC_EVENT,
    WAIT_EVENT,
    SYNC_STREAM,
    LAUNCH,
    BEGIN_CAPTURE,
    END_CAPTURE,
) = range(9)
INSTANTIATE, DESTROY_GRAPH, LAUNCH_GRAPH, DESTROY_GRAPH_EXEC, SGEMM, DGEMM = range(
    9, len(FUNCTIONS)
)

# The queue's state: first the device's handles and settings, and then what is queued.
STREAM, COPY_STREAM, BLAS, FAULT_AT, SCALARS_AT, MAX_WARPS, SYNCHRONOUS, STATE_AT = range(8)
SLOT, COMMANDS, ARGUMENTS_USED, DATA_USED, DATA_CAPACITY, GENERATION, SNAPSHOTS, NEEDED = range(
    8, 16
)
ERROR, FAILED_FUNCTION, SCRATCH, STATE_WORDS = 16, 17, 18, 22
"""The first failed driver call, and four scratch words to pass by address."""
# A staging slot: its two addresses, and the events of its upload and of its last command.
HOST_ADDRESS, DEVICE_ADDRESS, COPIED, DONE, SLOT_WORDS = range(5)
# An entry of the direct-mapped cache of CUDA graphs, keyed by a hash of the commands.
KEY, HITS, GRAPH, GRAPH_WORDS = range(4)

# An argument's descriptor: a literal word, or an array on the device or staged from the host.
KIND, VALUE, WINDOW_AT, OFFSET, COLUMNS, STRIDE, ITEM_SIZE, ROW_BYTES, EXTENT_AT, COPY_AT = range(
    10
)
DESCRIPTOR_WORDS = 10
WORD, RESIDENT, STAGED = range(3)
# A buffer's latest staged copy: its generation, its range of host addresses, its device address.
COPY_GENERATION, LOW, HIGH, COPY_ADDRESS, COPY_WORDS = range(5)
# A launch configuration. There are PARTS_PER_ROW / FIXED_POINT_ONE parts for each row, and the
# columns of each may be divided among SPLITS blocks.
# WARPS, unless it is 0, is the size of a cooperative block.
(
    KERNEL_HANDLE,
    GROUP_SIZE,
    ROWS_AT,
    PARTS_PER_ROW,
    MAX_PARTS,
    SPLITS,
    CALL_NUMBER,
    MERGES,
    WARPS,
    LAUNCH_WORDS,
) = range(10)
FIXED_POINT_ONE = 1024
# A command is a kernel, its grid, its arguments and its block; or 0 and the arguments of a GEMM.
LAUNCH_COMMAND_WORDS, COMMAND_WORDS = 7, 13

ARGUMENT_CAPACITY = 1 << 18
"""Bytes."""
ALIGNMENT = 256
"""A copy keeps its alignment within its buffer, since cuBLAS may choose its algorithm by it."""
HITS_TO_CAPTURE = 3
MIN_GRAPH_COMMANDS = 4
MAX_MERGED_BLOCKS = 4096
THREAD_LOCAL_CAPTURE = 1
STATUS_BITS, CALL_NUMBER_BITS = 32, 18
"""A fault packs a snapshot's number, a call's and the status, so the earliest is the least."""

FAILED, FULL, MUST_CHECK = 1, 2, 3
"""After the last two, the same call is retried."""


class Queue(NamedTuple):
    state: Out
    functions: Array
    slots: Array
    commands: Out
    graphs: Out


@inline
def _call(queue: Queue, function: int, arguments: tuple[int, ...]) -> None:
    error = call_c(queue.functions[function], arguments)
    if error and not queue.state[ERROR]:
        queue.state[ERROR], queue.state[FAILED_FUNCTION] = error, function


@subroutine
def _issue(queue: Mutable[Queue]) -> None:
    state = queue.state
    scratch = state[STATE_AT] + 8 * SCRATCH
    for number in range(state[COMMANDS]):
        c = queue.commands[number]
        if c[0]:
            state[SCRATCH], state[SCRATCH + 1] = scratch + 16, scratch + 24
            state[SCRATCH + 2], state[SCRATCH + 3] = c[4], state[FAULT_AT]
            shape = c[0], c[1], c[2], c[3], c[5], c[6], 1
            _call(queue, LAUNCH, shape + (0, state[STREAM], scratch, 0))  # noqa: RUF005
        else:
            # The scalars are 1 and 0 as float32, and then as float64, a word apart.
            one = state[SCALARS_AT] + (16 if c[1] == DGEMM else 0)
            sizes = state[BLAS], c[2] & 1, c[2] >> 1, c[3], c[4], c[5]
            operands = one, c[6], c[7], c[8], c[9]
            _call(queue, c[1], sizes + operands + (one if c[10] else one + 8, c[11], c[12]))


@inline
def _graph(queue: Queue) -> int:
    """The CUDA graph of the queued commands, or 0 until they repeat enough to repay a capture."""
    state, key = queue.state, 0
    for number in range(state[COMMANDS]):
        c = queue.commands[number]
        for at in range(LAUNCH_COMMAND_WORDS if c[0] else COMMAND_WORDS):
            key = stream_key(key, at, c[at])
    entry = queue.graphs[key & (len(queue.graphs) - 1)]
    if entry[KEY] != key:
        if entry[GRAPH]:
            _call(queue, DESTROY_GRAPH_EXEC, (entry[GRAPH],))
        entry[KEY], entry[HITS], entry[GRAPH] = key, 0, 0
    entry[HITS] += 1
    if entry[HITS] == HITS_TO_CAPTURE:
        scratch = state[STATE_AT] + 8 * SCRATCH
        _call(queue, BEGIN_CAPTURE, (state[STREAM], THREAD_LOCAL_CAPTURE))
        _issue(queue)
        _call(queue, END_CAPTURE, (state[STREAM], scratch))
        if not state[ERROR]:
            _call(queue, INSTANTIATE, (scratch + 8, state[SCRATCH], 0))
            _call(queue, DESTROY_GRAPH, (state[SCRATCH],))
            entry[GRAPH] = 0 if state[ERROR] else state[SCRATCH + 1]
    return entry[GRAPH]  # type: ignore[no-any-return]


@kernel
def flush(queue: Mutable[Queue]) -> int:
    """Submit the queued work. It blocks only if the device is still using the next slot."""
    state = queue.state
    if state[COMMANDS]:
        slot, first = queue.slots[state[SLOT]], ARGUMENT_CAPACITY - state[ARGUMENTS_USED]
        size = state[ARGUMENTS_USED] + state[DATA_USED]
        if size:
            copy = (
                slot[DEVICE_ADDRESS] + first,
                slot[HOST_ADDRESS] + first,
                size,
                state[COPY_STREAM],
            )
            _call(queue, UPLOAD, copy)
            _call(queue, RECORD_EVENT, (slot[COPIED], state[COPY_STREAM]))
            _call(queue, WAIT_EVENT, (state[STREAM], slot[COPIED], 0))
        graph = _graph(queue) if state[COMMANDS] >= MIN_GRAPH_COMMANDS else 0
        if graph:
            _call(queue, LAUNCH_GRAPH, (graph, state[STREAM]))
        else:
            _issue(queue)
        _call(queue, RECORD_EVENT, (slot[DONE], state[STREAM]))
        state[SLOT] = (state[SLOT] + 1) % len(queue.slots)
        _call(queue, SYNC_EVENT, (queue.slots[state[SLOT], DONE],))
    state[COMMANDS] = state[ARGUMENTS_USED] = state[DATA_USED] = 0
    state[GENERATION] += 1
    return FAILED if state[ERROR] else 0


@inline
def _address_range(array: Array) -> tuple[int, int, int]:
    """A view's start address, row count and end address."""
    base, window = words_at(array[VALUE], 1)[0], words_at(array[WINDOW_AT], 2)
    first = base + (array[OFFSET] + window[0] * array[STRIDE]) * array[ITEM_SIZE]
    elements = (window[1] - 1) * array[STRIDE] + array[COLUMNS] if window[1] else 0
    extent = words_at(array[EXTENT_AT], 3)
    end = base + max(extent[1], extent[2]) * array[ROW_BYTES]
    return first, window[1], max(first, min(first + elements * array[ITEM_SIZE], end))


@inline
def _is_staged(queue: Queue, array: Array, first: int, end: int) -> bool:
    copy = words_at(array[COPY_AT], COPY_WORDS)
    return bool(
        copy[COPY_GENERATION] == queue.state[GENERATION]
        and copy[LOW] <= first
        and end <= copy[HIGH]
    )


@subroutine
def _reserve(queue: Mutable[Queue], descriptors: Array, words: int) -> int:
    state, max_bytes, missing = queue.state, 0, 0
    for at in range(len(descriptors)):
        if descriptors[at, KIND] == STAGED:
            first, _, end = _address_range(descriptors[at])
            max_bytes += end - first + 2 * ALIGNMENT
            missing += 0 if _is_staged(queue, descriptors[at], first, end) else 1
    if max_bytes > state[DATA_CAPACITY]:
        state[NEEDED] = max_bytes
        return FULL
    is_full = (
        state[COMMANDS] == len(queue.commands)
        or state[ARGUMENTS_USED] + 8 * words > ARGUMENT_CAPACITY
    )
    # Staging one array can displace another's copy, so any miss needs space for all of them.
    if is_full or (missing and state[DATA_USED] + max_bytes > state[DATA_CAPACITY]):
        return flush(queue)
    return 0


@subroutine
def _locate(queue: Mutable[Queue], array: Array) -> tuple[int, int]:
    """A view's device address and row count. A host view is first staged in the slot."""
    first, rows, end = _address_range(array)
    if array[KIND] == RESIDENT:
        return first, rows
    state, copy = queue.state, words_at(array[COPY_AT], COPY_WORDS)
    if not _is_staged(queue, array, first, end):
        padding = (first - words_at(array[VALUE], 1)[0]) % ALIGNMENT
        slot, at = queue.slots[state[SLOT]], ARGUMENT_CAPACITY + state[DATA_USED] + padding
        call_c(queue.functions[MEMCPY], (slot[HOST_ADDRESS] + at, first, end - first))
        state[DATA_USED] += (padding + end - first + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
        copy[COPY_GENERATION], copy[COPY_ADDRESS] = state[GENERATION], slot[DEVICE_ADDRESS] + at
        copy[LOW], copy[HIGH] = first, end
    return copy[COPY_ADDRESS] + first - copy[LOW], rows


@inline
def _finish(queue: Queue) -> int:
    """When profiling, wait for each command so that it can be timed."""
    if queue.state[SYNCHRONOUS]:
        flush(queue)
        _call(queue, SYNC_STREAM, (queue.state[STREAM],))
    return FAILED if queue.state[ERROR] else 0


@kernel
def launch(queue: Mutable[Queue], config: Array, descriptors: Array, size: int) -> int:
    """Enqueue a kernel launch that takes `size` argument words."""
    status = _reserve(queue, descriptors, size)
    if status:
        return status
    state = queue.state
    state[ARGUMENTS_USED] += 8 * size
    slot, first = queue.slots[state[SLOT]], ARGUMENT_CAPACITY - state[ARGUMENTS_USED]
    words, at = words_at(slot[HOST_ADDRESS] + first, size), retarget.HEADER
    for argument in range(len(descriptors)):
        array = descriptors[argument]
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

    wanted = (
        words_at(config[ROWS_AT], 1)[0] * config[PARTS_PER_ROW] + FIXED_POINT_ONE - 1
    ) // FIXED_POINT_ONE
    parts = max(1, min(wanted, config[MAX_PARTS], state[MAX_WARPS] * WARP // config[GROUP_SIZE]))
    launch_id = (((state[SNAPSHOTS] - 1) << CALL_NUMBER_BITS) + config[CALL_NUMBER]) << STATUS_BITS
    words[retarget.PARTS], words[retarget.LAUNCH_ID] = (
        parts,
        NO_FAULT if config[CALL_NUMBER] < 0 else launch_id,
    )
    blocks, threads = 1, WARP if config[WARPS] else BLOCK_THREADS
    while blocks * threads < parts * config[GROUP_SIZE]:
        blocks *= 2
    splits = max(1, min(config[SPLITS], 2 * state[MAX_WARPS] * WARP // (blocks * BLOCK_THREADS)))

    last = queue.commands[max(state[COMMANDS] - 1, 0)]
    if (
        config[MERGES]
        and state[COMMANDS]
        and last[2] == splits
        and max(last[1], blocks) * splits * last[3] < MAX_MERGED_BLOCKS
    ):
        last[1], last[3] = max(last[1], blocks), last[3] + 1
    else:
        c = queue.commands[state[COMMANDS]]
        c[0], c[1], c[2], c[3], c[4] = (
            config[KERNEL_HANDLE],
            blocks,
            splits,
            1,
            slot[DEVICE_ADDRESS] + first,
        )
        c[5], c[6] = threads, max(config[WARPS], 1)
        state[COMMANDS] += 1
    return _finish(queue)


@kernel
def gemm(
    queue: Mutable[Queue], descriptors: Array, a_transposed: bool, b_transposed: bool, add: bool
) -> int:
    """Enqueue the GEMM c (+)= a @ b, unless it is empty. `descriptors` are those of c, a and b.

    cuBLAS is column-major, so it is asked for b.T @ a.T.
    """
    height, k = _address_range(descriptors[0])[1], descriptors[1, COLUMNS]
    k = _address_range(descriptors[1])[1] if a_transposed else k
    if height == 0 or k == 0 or descriptors[0, COLUMNS] == 0:
        return 0
    status = _reserve(queue, descriptors, 0)
    if status:
        return status
    c = queue.commands[queue.state[COMMANDS]]
    queue.state[COMMANDS] += 1
    c[0], c[1] = 0, DGEMM if descriptors[0, ITEM_SIZE] == 8 else SGEMM
    c[2] = (1 if b_transposed else 0) + (2 if a_transposed else 0)
    c[3], c[4], c[5] = descriptors[0, COLUMNS], height, k
    c[6], c[7] = _locate(queue, descriptors[2])[0], descriptors[2, STRIDE]
    c[8], c[9] = _locate(queue, descriptors[1])[0], descriptors[1, STRIDE]
    c[10], c[11], c[12] = add, _locate(queue, descriptors[0])[0], descriptors[0, STRIDE]
    return _finish(queue)


@kernel
def invalidate(copy: Out) -> None:
    """Drop a buffer's staged copy, as the host is about to change the buffer."""
    copy[COPY_GENERATION] = -1


@kernel
def take_snapshot(state: Out, snapshots: Out, addresses: Array) -> int:
    """Save the host's control words, to roll back to if the next launches turn out to fail."""
    if state[SNAPSHOTS] == len(snapshots):
        return MUST_CHECK
    for at in range(len(addresses)):
        snapshots[state[SNAPSHOTS], at] = words_at(addresses[at], 1)[0]
    state[SNAPSHOTS] += 1
    return 0
