"""Fused element-wise kernels of the LSTM and the GRU.

An LSTM's gates lie side by side as candidate, input, forget, output; a GRU's as update, reset.
"""

from paddlish.jit.language import (
    Array,
    BlockSize,
    Constants,
    Formula,
    Lanes,
    Out,
    Part,
    Real,
    blocks,
    inline,
    kernel,
    lanes,
    thread_range,
)
from paddlish.kernels.cpu.elementwise import store_or_add
from paddlish.kernels.cpu.gather_scatter import row_at


@inline
def _peephole(peepholes: Array, j: Lanes) -> Real:
    if peepholes is None:
        return 0.0
    return peepholes[0, j]


@inline
def _previous_cell(initial: Array, cells: Array, previous: Array, n: int, sample: int) -> Array:
    row = -1 if previous is None else previous[n, 0]
    return initial[sample] if row < 0 else cells[row]


@kernel
def lstm_cell(
    part: Part,
    act: Formula,
    act_constants: Constants,
    gate_act: Formula,
    gate_constants: Constants,
    state_act: Formula,
    state_constants: Constants,
    h: Out,
    c: Out,
    gates: Out,
    z: Array,
    peepholes: Array,
    initial: Array,
    cells: Array,
    previous: Array,
    segment_ids: Array,
    block: BlockSize,
) -> None:
    """c = act(za) * i + c_prev * f and h = o * state_act(c). `gates` saves the four activations.

    c_prev is cells[previous], or at a first step initial[segment_ids]. With no indices, it is
    `initial`.
    """
    size = h.shape[1]
    for n in thread_range(part, len(h)):
        c_prev = _previous_cell(initial, cells, previous, n, row_at(segment_ids, n, 0))
        # Short loops overlap better than one long chain of dependent steps.
        for gate in range(2):
            for j in blocks(size, block):
                at = j + (gate + 1) * size
                peephole_term = c_prev[j] * _peephole(peepholes, j + gate * size)
                gates[n, at] = gate_act(gate_constants, z[n, at] + peephole_term)
        for j in blocks(size, block):
            gates[n, j] = a = act(act_constants, z[n, j])
            c[n, j] = a * gates[n, j + size] + c_prev[j] * gates[n, j + 2 * size]
        for j in blocks(size, block):
            peephole_term = c[n, j] * _peephole(peepholes, j + 2 * size)
            gates[n, j + 3 * size] = gate_act(gate_constants, z[n, j + 3 * size] + peephole_term)
        for j in blocks(size, block):
            h[n, j] = gates[n, j + 3 * size] * state_act(state_constants, c[n, j])


@kernel
def lstm_cell_gradient(
    part: Part,
    act_backward: Formula,
    act_constants: Constants,
    gate_backward: Formula,
    gate_constants: Constants,
    state_act: Formula,
    state_backward: Formula,
    state_constants: Constants,
    dz: Out,
    dinitial: Out,
    dpeepholes: Out,
    dh: Array,
    dc: Array,
    gates: Array,
    c: Array,
    peepholes: Array,
    initial: Array,
    cells: Array,
    previous: Array,
    segment_ids: Array,
) -> None:
    """Overwrites dz, which may be `gates` itself.

    `dinitial` and `dpeepholes` have a row for each sample, and begin as zeros. From step to step,
    the first passes on the gradient of c_prev, and the second accumulates.
    """
    size = c.shape[1]
    for n in thread_range(part, len(c)):
        sample = row_at(segment_ids, n, 0)
        c_prev = _previous_cell(initial, cells, previous, n, sample)
        for j in lanes(size):
            a, i, f = gates[n, j], gates[n, j + size], gates[n, j + 2 * size]
            o, cell, c_old = gates[n, j + 3 * size], c[n, j], c_prev[j]
            activated = state_act(state_constants, cell)
            dzo = gate_backward(gate_constants, dh[n, j] * activated, o)
            dcell = (
                dc[n, j]
                + dinitial[sample, j]
                + state_backward(state_constants, dh[n, j] * o, activated)
            )
            dcell += dzo * _peephole(peepholes, j + 2 * size)
            dzi = gate_backward(gate_constants, dcell * a, i)
            dzf = gate_backward(gate_constants, dcell * c_old, f)
            dz[n, j] = act_backward(act_constants, dcell * i, a)
            dz[n, j + size], dz[n, j + 2 * size], dz[n, j + 3 * size] = dzi, dzf, dzo
            through_gates = dzi * _peephole(peepholes, j) + dzf * _peephole(peepholes, j + size)
            dinitial[sample, j] = dcell * f + through_gates
            if dpeepholes is not None:
                dpeepholes[sample, j] += dzi * c_old
                dpeepholes[sample, j + size] += dzf * c_old
                dpeepholes[sample, j + 2 * size] += dzo * cell


@kernel
def gru_gates(
    part: Part,
    gate_act: Formula,
    gate_constants: Constants,
    u: Out,
    reset_state: Out,
    r: Out,
    z: Array,
    h: Array,
) -> None:
    """u, r = gate_act(z), and reset_state = r * h."""
    size = h.shape[1]
    for n in thread_range(part, len(h)):
        for j in lanes(size):
            u[n, j] = gate_act(gate_constants, z[n, j])
            r[n, j] = reset = gate_act(gate_constants, z[n, j + size])
            reset_state[n, j] = reset * h[n, j]


@kernel
def gru_gates_gradient(
    part: Part,
    gate_backward: Formula,
    gate_constants: Constants,
    dz: Out,
    dh: Out,
    add: bool,
    du: Array,
    dreset_state: Array,
    u: Array,
    r: Array,
    h: Array,
) -> None:
    """Overwrites dz; `add` is for dh."""
    size = h.shape[1]
    for n in thread_range(part, len(h)):
        for j in lanes(size):
            dz[n, j] = gate_backward(gate_constants, du[n, j], u[n, j])
            dz[n, j + size] = gate_backward(gate_constants, dreset_state[n, j] * h[n, j], r[n, j])
            store_or_add(dh, n, j, dreset_state[n, j] * r[n, j], add)


@kernel
def gru_output(
    part: Part,
    act: Formula,
    act_constants: Constants,
    y: Out,
    candidate: Out,
    z: Array,
    u: Array,
    h: Array,
) -> None:
    """y = h + u * (act(z) - h). `candidate` saves act(z)."""
    for n in thread_range(part, len(h)):
        for j in lanes(h.shape[1]):
            candidate[n, j] = new = act(act_constants, z[n, j])
            y[n, j] = h[n, j] + u[n, j] * (new - h[n, j])


@kernel
def gru_output_gradient(
    part: Part,
    act_backward: Formula,
    act_constants: Constants,
    dz: Out,
    du: Out,
    dh: Out,
    add: bool,
    dy: Array,
    candidate: Array,
    u: Array,
    h: Array,
) -> None:
    """Overwrites dz, which may be `candidate` itself, and du; `add` is for dh."""
    for n in thread_range(part, len(h)):
        for j in lanes(h.shape[1]):
            gradient, new = dy[n, j], candidate[n, j]
            du[n, j] = gradient * (new - h[n, j])
            dz[n, j] = act_backward(act_constants, gradient * u[n, j], new)
            store_or_add(dh, n, j, gradient * (1 - u[n, j]), add)
