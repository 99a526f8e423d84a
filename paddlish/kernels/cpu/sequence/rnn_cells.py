"""Fused recurrent cells.

An LSTM's gates lie side by side as candidate, input, forget, output; a GRU's as update, reset.
"""

from paddlish.jit.language import (
    Array,
    Block,
    Formula,
    Lanes,
    Part,
    Real,
    blocks,
    inline,
    kernel,
    lanes,
    share,
)
from paddlish.kernels.cpu.elementwise import put
from paddlish.kernels.cpu.gather_scatter import row_at


@inline
def _peephole(peepholes: Array, j: Lanes) -> Real:
    if peepholes is None:
        return 0.0
    return peepholes[0, j]


@inline
def _cell_before(start: Array, cells: Array, previous: Array, n: int, sample: int) -> Array:
    row = -1 if previous is None else previous[n, 0]
    return start[sample] if row < 0 else cells[row]


@kernel
def lstm_cell(
    part: Part,
    act: Formula,
    gate_act: Formula,
    state_act: Formula,
    h: Array,
    c: Array,
    gates: Array,
    z: Array,
    peepholes: Array,
    start: Array,
    cells: Array,
    previous: Array,
    owner: Array,
    block: Block,
) -> None:
    """c = act(za) * i + before * f and h = o * state_act(c). `gates` keeps the four factors.

    `before` is cells[previous], or at a first step start[owner]. With no indices, it is `start`.
    """
    size = h.shape[1]
    for n in share(part, len(h)):
        before = _cell_before(start, cells, previous, n, row_at(owner, n, 0))
        # Short loops overlap better than one long chain of dependent steps.
        for gate in range(2):
            for j in blocks(size, block):
                at = j + (gate + 1) * size
                peeped = before[j] * _peephole(peepholes, j + gate * size)
                gates[n, at] = gate_act(z[n, at] + peeped, 0.0, 0.0)
        for j in blocks(size, block):
            gates[n, j] = a = act(z[n, j], 0.0, 0.0)
            c[n, j] = a * gates[n, j + size] + before[j] * gates[n, j + 2 * size]
        for j in blocks(size, block):
            peeped = c[n, j] * _peephole(peepholes, j + 2 * size)
            gates[n, j + 3 * size] = gate_act(z[n, j + 3 * size] + peeped, 0.0, 0.0)
        for j in blocks(size, block):
            h[n, j] = gates[n, j + 3 * size] * state_act(c[n, j], 0.0, 0.0)


@kernel
def lstm_cell_gradient(
    part: Part,
    act_back: Formula,
    gate_back: Formula,
    state_act: Formula,
    state_back: Formula,
    dz: Array,
    dstart: Array,
    dpeepholes: Array,
    dh: Array,
    dc: Array,
    gates: Array,
    c: Array,
    peepholes: Array,
    start: Array,
    cells: Array,
    previous: Array,
    owner: Array,
) -> None:
    """Replaces dz, which may be `gates` itself.

    `dstart` and `dpeepholes` have a row for each sample, and begin as zeros. From step to step, the
    first passes on the gradient of the cell before, and the second sums.
    """
    size = c.shape[1]
    for n in share(part, len(c)):
        sample = row_at(owner, n, 0)
        before = _cell_before(start, cells, previous, n, sample)
        for j in lanes(size):
            a, i, f = gates[n, j], gates[n, j + size], gates[n, j + 2 * size]
            o, cell, old = gates[n, j + 3 * size], c[n, j], before[j]
            squashed = state_act(cell, 0.0, 0.0)
            dzo = gate_back(dh[n, j] * squashed, o, 0.0, 0.0)
            dcell = dc[n, j] + dstart[sample, j] + state_back(dh[n, j] * o, squashed, 0.0, 0.0)
            dcell += dzo * _peephole(peepholes, j + 2 * size)
            dzi = gate_back(dcell * a, i, 0.0, 0.0)
            dzf = gate_back(dcell * old, f, 0.0, 0.0)
            dz[n, j] = act_back(dcell * i, a, 0.0, 0.0)
            dz[n, j + size], dz[n, j + 2 * size], dz[n, j + 3 * size] = dzi, dzf, dzo
            through_gates = dzi * _peephole(peepholes, j) + dzf * _peephole(peepholes, j + size)
            dstart[sample, j] = dcell * f + through_gates
            if dpeepholes is not None:
                dpeepholes[sample, j] += dzi * old
                dpeepholes[sample, j + size] += dzf * old
                dpeepholes[sample, j + 2 * size] += dzo * cell


@kernel
def gru_gates(
    part: Part, gate_act: Formula, u: Array, reset_state: Array, r: Array, z: Array, h: Array
) -> None:
    size = h.shape[1]
    for n in share(part, len(h)):
        for j in lanes(size):
            u[n, j] = gate_act(z[n, j], 0.0, 0.0)
            r[n, j] = reset = gate_act(z[n, j + size], 0.0, 0.0)
            reset_state[n, j] = reset * h[n, j]


@kernel
def gru_gates_gradient(
    part: Part,
    gate_back: Formula,
    dz: Array,
    dh: Array,
    add: bool,
    du: Array,
    dreset_state: Array,
    u: Array,
    r: Array,
    h: Array,
) -> None:
    """Replaces dz; `add` is for dh."""
    size = h.shape[1]
    for n in share(part, len(h)):
        for j in lanes(size):
            dz[n, j] = gate_back(du[n, j], u[n, j], 0.0, 0.0)
            dz[n, j + size] = gate_back(dreset_state[n, j] * h[n, j], r[n, j], 0.0, 0.0)
            put(dh, n, j, dreset_state[n, j] * r[n, j], add)


@kernel
def gru_output(
    part: Part, act: Formula, y: Array, candidate: Array, z: Array, u: Array, h: Array
) -> None:
    for n in share(part, len(h)):
        for j in lanes(h.shape[1]):
            candidate[n, j] = new = act(z[n, j], 0.0, 0.0)
            y[n, j] = h[n, j] + u[n, j] * (new - h[n, j])


@kernel
def gru_output_gradient(
    part: Part,
    act_back: Formula,
    dz: Array,
    du: Array,
    dh: Array,
    add: bool,
    dy: Array,
    candidate: Array,
    u: Array,
    h: Array,
) -> None:
    """Replaces dz, which may be `candidate` itself, and du; `add` is for dh."""
    for n in share(part, len(h)):
        for j in lanes(h.shape[1]):
            gradient, new = dy[n, j], candidate[n, j]
            du[n, j] = gradient * (new - h[n, j])
            dz[n, j] = act_back(gradient * u[n, j], new, 0.0, 0.0)
            put(dh, n, j, gradient * (1 - u[n, j]), add)
