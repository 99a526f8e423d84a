"""The tape player: calls compiled kernels in turn, and shares the large ones among threads.

A tape is instructions end to end, each a header and then the kernel's arguments. Threads meet on a
board with one row each. The leader offers a part to each helper, does its own, and then takes back
any offer that is still open. So a helper that is asleep or has lost its core delays nothing.
"""

from paddlish.jit.intrinsics import (
    call,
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
from paddlish.jit.language import Array, Part, inline, kernel

# An instruction's header. A kernel that returns non-zero jumps, or stops the tape if JUMP is -1.
FUNCTION, NEXT, JUMP, ROW_COUNT_AT, WORK_PER_ROW, SETUP, ELAPSED, HEADER = range(8)
# The state of a tape.
TAPE_AT, TAPE_END, POSITION, TIMED, GRAIN, STATE_WORDS = range(6)
# A row of the board; the leader's own holds only PLAYING. Rows are two cache lines apart.
OFFER, INSTRUCTION_AT, PARTS, RESULT = range(4)
PLAYING = 0
BOARD_WORDS = 16
CLOSED, OPEN, TAKEN = range(3)
# A branch of a fork: its stretch of the tape, and where and why it stopped.
FIRST, LAST, STOPPED_AT, STATUS, BRANCH_WORDS = range(5)

# How long a wait spins, and then how long it yields its core before it sleeps.
SPINS = 300
YIELDS = 2000
NAP_MICROSECONDS = 50


@inline
def _run_offer(row: Array, part: int) -> bool:
    if load_acquire(row, OFFER) != OPEN or not compare_and_swap(row, OFFER, OPEN, TAKEN):
        return False
    at = row[INSTRUCTION_AT]
    row[RESULT] = call(words_at(at, HEADER)[FUNCTION], at + 8 * HEADER, part, row[PARTS])
    store_release(row, OFFER, CLOSED)
    return True


@inline
def _wait(waited: int) -> None:
    if waited < SPINS:
        pause()
    else:
        yield_core()


@inline
def _run_shared(board: Array, at: int, parts: int) -> int:
    for part in range(1, parts):
        board[part, INSTRUCTION_AT] = at
        board[part, PARTS] = parts
        store_release(board[part], OFFER, OPEN)
    status = call(words_at(at, HEADER)[FUNCTION], at + 8 * HEADER, 0, parts)
    for part in range(1, parts):
        _run_offer(board[part], part)
    for part in range(1, parts):
        waited = 0
        while load_acquire(board[part], OFFER) != CLOSED:
            _wait(waited)
            waited += 1
        if status == 0:
            status = board[part, RESULT]
    return status


@inline
def _run(state: Array, board: Array, position: int, end: int) -> tuple[int, int]:
    """Play up to `end`, or to a kernel that stops the tape. Returns the position and the status."""
    while position < end:
        at = state[TAPE_AT] + 8 * position
        header = words_at(at, HEADER)
        began = nanoseconds() if state[TIMED] else 0
        work = header[SETUP] + words_at(header[ROW_COUNT_AT], 1)[0] * header[WORK_PER_ROW]
        if work >= 2 * state[GRAIN] and len(board) > 1:
            status = _run_shared(board, at, min(len(board), work // state[GRAIN]))
        else:
            status = call(header[FUNCTION], at + 8 * HEADER, 0, 1)
        if state[TIMED]:
            header[ELAPSED] += nanoseconds() - began
        if status < 0 or (status > 0 and header[JUMP] < 0):
            return position, status
        position = header[JUMP] if status else header[NEXT]
    return position, 0


@kernel
def play(state: Array, board: Array) -> int:
    mode = flush_denormals()
    store_release(board[0], PLAYING, 1)
    state[POSITION], status = _run(state, board, state[POSITION], state[TAPE_END])
    store_release(board[0], PLAYING, 0)
    restore_float_mode(mode)
    return status


@kernel
def open_fork(claimed: Array, state: Array) -> int:
    """Returns 1 to play the branches in turn, as a profile needs."""
    claimed[0] = 0
    return state[TIMED]  # type: ignore[no-any-return]


@kernel
def play_branches(part: Part, branches: Array, claimed: Array, state: Array) -> int:
    """Each thread plays whole branches, alone, until none is left. Returns 1 if one stopped."""
    stopped = 0
    for _ in range(len(branches)):
        index = fetch_add(claimed, 0, 1)
        if index >= len(branches):
            break
        branch = branches[index]
        branch[STOPPED_AT], branch[STATUS] = _run(state, branches[:0], branch[FIRST], branch[LAST])
        stopped |= branch[STATUS] != 0
    return stopped


@kernel
def serve(board: Array, part: int) -> None:
    """Take this helper's offers until no tape has played for a while."""
    mode = flush_denormals()
    waited = 0
    while True:
        if _run_offer(board[part], part):
            waited = 0
        elif waited < SPINS + YIELDS:
            _wait(waited)
            waited += 1
        elif load_acquire(board[0], PLAYING):
            sleep_microseconds(NAP_MICROSECONDS)
        else:
            break
    restore_float_mode(mode)
