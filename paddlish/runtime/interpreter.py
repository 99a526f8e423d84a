"""The tape interpreter and its thread pool: calls kernels in order, and splits the large ones.

A tape is a list of instructions, each a header and then the kernel's arguments. Each thread has a
row of `work_slots`. The main thread posts a task to each worker, runs its own part, and then steals
any task that is still pending. So a worker that is asleep or descheduled delays nothing.
"""

import math

from paddlish.jit.intrinsics import (
    call_kernel,
    compare_and_swap,
    fetch_add,
    flush_denormals,
    load_acquire,
    nanoseconds,
    pause,
    restore_float_mode,
    sleep_microseconds,
    store_release,
    words_at,
    yield_core,
)
from paddlish.jit.language import Array, Control, Out, Part, inline, kernel

# An instruction's header. A kernel that returns non-zero jumps, or stops the tape if JUMP is -1.
FUNCTION, NEXT, JUMP, ROW_COUNT_ADDRESS, WORK_PER_ROW, SETUP, ELAPSED, HEADER_WORDS = range(8)
# The state of a tape.
TAPE_ADDRESS, TAPE_END, POSITION, TIMED, GRAIN_SIZE, STATE_WORDS = range(6)
# A work slot; the main thread's holds only RUNNING. Slots are two cache lines apart.
TASK_STATE, INSTRUCTION_ADDRESS, PARTS, RESULT = range(4)
RUNNING = 0
WORK_SLOT_WORDS = 16
# The values of TASK_STATE.
IDLE, PENDING, CLAIMED = range(3)
# A branch of a fork: its range of the tape, and where and why it stopped.
FIRST, LAST, STOPPED_AT, STATUS, BRANCH_WORDS = range(5)

PARTS_PER_GRAIN = 32
"""Posting a task and collecting its result take this fraction of a grain: about 60 ns."""

# How long a wait spins, and then how long it yields its core before it sleeps.
SPINS = 300
YIELDS = 2000
SLEEP_MICROSECONDS = 50


@inline
def _try_run_task(slot: Array, part: int) -> bool:
    if load_acquire(slot, TASK_STATE) != PENDING or not compare_and_swap(
        slot, TASK_STATE, PENDING, CLAIMED
    ):
        return False
    address = slot[INSTRUCTION_ADDRESS]
    slot[RESULT] = call_kernel(
        words_at(address, HEADER_WORDS)[FUNCTION], address + 8 * HEADER_WORDS, part, slot[PARTS]
    )
    store_release(slot, TASK_STATE, IDLE)
    return True


@inline
def _back_off(waited: int) -> None:
    if waited < SPINS:
        pause()
    else:
        yield_core()


@inline
def _run_parallel(work_slots: Array, address: int, parts: int) -> int:
    for part in range(1, parts):
        work_slots[part, INSTRUCTION_ADDRESS] = address
        work_slots[part, PARTS] = parts
        store_release(work_slots[part], TASK_STATE, PENDING)
    status = call_kernel(
        words_at(address, HEADER_WORDS)[FUNCTION], address + 8 * HEADER_WORDS, 0, parts
    )
    for part in range(1, parts):
        _try_run_task(work_slots[part], part)
    for part in range(1, parts):
        waited = 0
        while load_acquire(work_slots[part], TASK_STATE) != IDLE:
            _back_off(waited)
            waited += 1
        if status == 0:
            status = work_slots[part, RESULT]
    return status


@inline
def part_count(header: Array, state: Array, threads: int) -> int:
    """Into how many parts an instruction is split.

    A split must save a grain. Past that, each part costs the main thread a fixed time, and the
    least of work / parts + parts * cost lies at a square root.
    """
    work = header[SETUP] + words_at(header[ROW_COUNT_ADDRESS], 1)[0] * header[WORK_PER_ROW]
    if threads < 2 or work - work // threads < state[GRAIN_SIZE]:
        return 1
    return min(threads, int(math.sqrt(work / state[GRAIN_SIZE] * PARTS_PER_GRAIN)))


@inline
def run_range(state: Array, work_slots: Array, position: int, end: int) -> tuple[int, int]:
    """Run up to `end`, or to a kernel that stops the tape. Returns the position and the status."""
    while position < end:
        address = state[TAPE_ADDRESS] + 8 * position
        header = words_at(address, HEADER_WORDS)
        start_time = nanoseconds() if state[TIMED] else 0
        parts = part_count(header, state, len(work_slots))
        if parts > 1:
            status = _run_parallel(work_slots, address, parts)
        else:
            status = call_kernel(header[FUNCTION], address + 8 * HEADER_WORDS, 0, 1)
        if state[TIMED]:
            header[ELAPSED] += nanoseconds() - start_time
        if status < 0 or (status > 0 and header[JUMP] < 0):
            return position, status
        position = header[JUMP] if status else header[NEXT]
    return position, 0


@kernel
def run_tape(state: Out, work_slots: Out) -> int:
    mode = flush_denormals()
    store_release(work_slots[0], RUNNING, 1)
    state[POSITION], status = run_range(state, work_slots, state[POSITION], state[TAPE_END])
    store_release(work_slots[0], RUNNING, 0)
    restore_float_mode(mode)
    return status


@kernel
def open_fork(claimed: Control, state: Array) -> int:
    """Returns 1 to run the branches one after another, as the profiler needs."""
    claimed[0] = 0
    return state[TIMED]  # type: ignore[no-any-return]


@kernel
def run_branches(part: Part, branches: Out, claimed: Control, state: Array) -> int:
    """Each thread runs entire branches until none is left. Returns 1 if one stopped.

    It begins with the branch of its own number, whose data it had in the fork before.
    """
    index, stopped = part.number, 0
    while index < len(branches):
        branch = branches[index]
        branch[STOPPED_AT], branch[STATUS] = run_range(
            state, branches[:0], branch[FIRST], branch[LAST]
        )
        stopped |= branch[STATUS] != 0
        index = part.total + fetch_add(claimed, 0, 1)
    return stopped


@kernel
def run_independent(part: Part, calls: Array, state: Array) -> int:
    """Run a range of calls with no barrier between them. Returns 1 if any returned non-zero.

    Calls with fewer parts than threads take the threads in rotation. The profiler needs them
    one after another, so for it this runs nothing and returns 1.
    """
    if state[TIMED]:
        return 1
    position, first, status = calls[0, FIRST], 0, 0
    while position < calls[0, LAST]:
        address = state[TAPE_ADDRESS] + 8 * position
        header = words_at(address, HEADER_WORDS)
        parts = part_count(header, state, part.total)
        number = part.number if parts == part.total else (part.number - first) % part.total
        if number < parts:
            status |= call_kernel(header[FUNCTION], address + 8 * HEADER_WORDS, number, parts)
        position, first = header[NEXT], first + parts
    return 1 if status else 0


@kernel
def worker_loop(work_slots: Out, part: int) -> None:
    """Run this worker's tasks, and return once no tape has run for a while."""
    mode = flush_denormals()
    waited = 0
    while True:
        if _try_run_task(work_slots[part], part):
            waited = 0
        elif waited < SPINS + YIELDS:
            _back_off(waited)
            waited += 1
        elif load_acquire(work_slots[0], RUNNING):
            sleep_microseconds(SLEEP_MICROSECONDS)
        else:
            break
    restore_float_mode(mode)
