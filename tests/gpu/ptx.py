"""A PTX interpreter, to test the compiled kernels, which the simulator never sees.

All threads of a launch are one NumPy vector. Those with the lowest program counter go next, so
threads that diverge at a branch reconverge after it.
"""

import ctypes
import functools
import hashlib
import operator
import re
import struct
from typing import NamedTuple

import numpy as np

from paddlish.jit import cache
from paddlish.jit.cuda.retarget import BLOCK_THREADS, BLOCK_WARPS, WARP
from paddlish.jit.intrinsics import words_at
from paddlish.runtime.cuda.simulator import MEMORY, SimulatedDevice

_TYPE_PREFIXES = {"s": "int", "u": "uint", "b": "uint", "f": "float"}
_REGISTERS = {"p": bool, "rs": np.uint16, "r": np.uint32, "f": np.uint32, "temp": np.uint32}
_WAITING, _FINISHED = 1 << 29, 1 << 30


@functools.cache
def _type(name):
    return np.dtype(bool if name == "pred" else _TYPE_PREFIXES[name[0]] + name[1:])


def _quotient(a, b):
    if a.dtype.kind == "f":
        return a / b
    return (a - np.fmod(a, b)) // b


def _shifted(a, shift):
    return a >> np.minimum(shift, 8 * a.itemsize - (a.dtype.kind == "i")).astype(a.dtype)


def _fma(a, b, c):
    wide = np.float64 if a.dtype == np.float32 else np.longdouble
    return (a.astype(wide) * b + c).astype(a.dtype)


def _inserted(field, into, first, count):
    mask = ((1 << int(count[0])) - 1) << int(first[0])
    return into & ~into.dtype.type(mask) | (field << first.astype(field.dtype)) & mask


_ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "mad": lambda a, b, c: a * b + c,
    "fma": _fma,
    "div": _quotient,
    "rem": np.fmod,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "neg": operator.neg,
    "abs": np.abs,
    "min": np.fmin,
    "max": np.fmax,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "mov": lambda a: a,
    "cvta": lambda a: a,
    "ex2": np.exp2,
    "lg2": np.log2,
}
_ROUNDINGS = {"rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil, "rni": np.rint}


def _compared(test, a, b):
    if test in ("nan", "num"):
        return (np.isnan(a) | np.isnan(b)) ^ (test == "num")
    found = getattr(operator, test[:2])(a, b)
    if a.dtype.kind != "f":
        return found
    unordered = np.isnan(a) | np.isnan(b)
    return found | unordered if len(test) == 3 else found & ~unordered


@functools.cache
def _functions(ptx):
    """Each function's parameters, instructions and label positions. The kernel's key is `None`."""
    found = {}
    pattern = r"(?ms)^(?:\.visible \.entry|\.func\s+\([^)]*\)) (\w+)\s*\(([^)]*)\)[^{;]*\{(.*?)^\}"
    for match in re.finditer(pattern, re.sub(r"//.*", "", ptx)):
        name, parameters, body = match.groups()
        code, labels = [], {}
        body = re.sub(r"(?m)^\s*[{}]\s*$", "", body)
        for statement in re.sub(r"(?m)^(\$\w+):", r"\1:;", body).split(";"):
            statement = " ".join(statement.split())
            if statement.endswith(":"):
                labels[statement[:-1]] = len(code)
            elif statement and not statement.startswith("."):
                guard, op, rest = re.fullmatch(r"(?:@(\S+) )?(\S+) ?(.*)", statement).groups()
                operands = re.findall(r"\{.*?\}|\(.*?\)|[^, ]+", rest)
                code.append((guard, op.split("."), operands))
        key = None if ".entry" in match[0][:20] else name
        found[key] = re.findall(r"\.param \S+ (\w+)", parameters), code, labels
    return found


class Threads:
    """One call of a function, by the threads in `active`."""

    def __init__(self, device, ptx, registers, active):
        self.device, self.ptx, self.registers, self.callers = device, ptx, dict(registers), active
        self.given = registers
        self.count = len(active)

    def run(self, name, arguments):
        parameters, code, labels = _functions(self.ptx)[name]
        self.parameters = dict(zip(parameters, arguments, strict=True))
        counters = np.where(self.callers, 0, _FINISHED)
        while (at := counters.min()) != _FINISHED:
            if at >= _WAITING:
                counters = self._released(counters)
                continue
            together = counters == at
            ahead = counters[~together].min(initial=_FINISHED)
            while at < ahead:
                guard, op, operands = code[at]
                self.active = together
                if guard:
                    self.active = together & (self.registers[guard.lstrip("!")] ^ ("!" in guard))
                at += 1
                if op[0] in ("bra", "ret"):
                    counters[together] = at
                    counters[self.active] = labels[operands[0]] if operands else _FINISHED
                    break
                if op == ["bar", "sync"]:
                    counters[together] = at
                    counters[self.active] += _WAITING
                    break
                if not guard or self.active.any():
                    getattr(self, f"_{op[0]}", self._arithmetic)(op, *operands)
            else:
                counters[together] = at
        return self.parameters.get("func_retval0")

    def _released(self, counters):
        blocks = counters.reshape(-1, BLOCK_WARPS * WARP)
        assert (blocks == blocks[:, :1]).all(), "part of a block waits for the rest in vain"
        return np.where(counters == _FINISHED, counters, counters - _WAITING)

    def read(self, operand, dtype):
        if operand.startswith("%"):
            bits = self.registers.get(operand)
            if bits is None:  # The compiler may copy a value that no path goes on to use.
                return np.zeros(self.count, dtype)
            return (
                bits if bits.itemsize == dtype.itemsize else bits.astype(f"u{dtype.itemsize}")
            ).view(dtype)
        if operand[:2] in ("0f", "0d"):
            return np.full(self.count, int(operand[2:], 16), f"u{dtype.itemsize}").view(dtype)
        return np.full(self.count, int(operand.rstrip("U"), 0) % 2**64, np.uint64).astype(dtype)

    def write(self, register, values):
        dtype = np.dtype(_REGISTERS.get(register[1:].rstrip("0123456789"), np.uint64))
        if values.dtype.kind == "f":
            values = values.view(dtype)
        self.registers[register] = np.where(
            self.active, values.astype(dtype), self.registers.get(register, dtype.type(0))
        )

    def _arithmetic(self, op, target, *sources):
        dtype = _type(op[-1])
        if "{" in target:
            bits = self.read(sources[0], dtype)
            for half, values in zip(re.findall(r"%\w+", target), (bits, bits >> 32), strict=True):
                self.write(half, values)
            return
        if "{" in sources[0]:
            low, high = (
                self.read(x, _type("u32")).astype(dtype) for x in re.findall(r"%\w+", sources[0])
            )
            self.write(target, low | high << 32)
            return
        if "wide" in op:
            wide = _type(op[-1][0] + str(2 * int(op[-1][1:])))
            values = [self.read(x, dtype).astype(wide) for x in sources[:2]]
            values += [self.read(x, wide) for x in sources[2:]]
        else:
            assert "hi" not in op, op
            values = [self.read(x, dtype) for x in sources]
        result = _ARITHMETIC[op[0]](*values)
        if dtype == np.float64 and op[0] != "mov":
            self.device.note_float64(result.view(np.uint64), self.active)
        self.write(target, result)

    def _shl(self, op, target, a, shift):
        a = self.read(a, _type(op[-1]))
        self.write(target, a << self.read(shift, _type("u32")).astype(a.dtype))

    def _shr(self, op, target, a, shift):
        self.write(target, _shifted(self.read(a, _type(op[-1])), self.read(shift, _type("u32"))))

    def _bfi(self, op, target, field, into, first, count):
        bits = (self.read(x, _type(op[-1])) for x in (field, into))
        self.write(target, _inserted(*bits, *(self.read(x, _type("u32")) for x in (first, count))))

    def _setp(self, op, target, a, b):
        self.write(target, _compared(op[1], *(self.read(x, _type(op[-1])) for x in (a, b))))

    def _selp(self, op, target, yes, no, test):
        dtype = _type(op[-1])
        self.write(
            target, np.where(self.registers[test], self.read(yes, dtype), self.read(no, dtype))
        )

    def _cvt(self, op, target, source):
        values = self.read(source, _type(op[-1]))
        if op[1] in _ROUNDINGS:
            values = _ROUNDINGS[op[1]](values)
        if "sat" in op:
            values = np.clip(np.nan_to_num(values), 0, 1)
        self.write(target, values.astype(_type(op[-2])))

    def _addressed(self, operand, dtype):
        """The memory that the active threads address, and their indices in it."""
        register, _, offset = operand[1:-1].partition("+")
        addresses = self.registers[register][self.active].view(np.int64) + int(offset or 0)
        regions = addresses // MEMORY
        for region in {regions.min(), regions.max()}:
            assert np.isin(regions, (regions.min(), regions.max())).all()
            chosen = regions == region
            start = int(addresses[chosen].min())
            assert not ((addresses[chosen] - start) % dtype.itemsize).any()
            indices = (addresses[chosen] - start) // dtype.itemsize
            yield (
                self.device.elements(start, dtype.name),
                indices,
                np.flatnonzero(self.active)[chosen],
            )

    def _ld(self, op, target, operand):
        dtype = _type(op[-1])
        if "param" in op:
            self.write(target, self.parameters[re.match(r"\[(\w+)", operand)[1]].view(dtype))
            return
        values = np.zeros(self.count, dtype)
        for memory, indices, threads in self._addressed(operand, dtype):
            values[threads] = memory[indices]
        self.write(target, values)

    def _st(self, op, operand, source):
        values = self.read(source, _type(op[-1]))
        if "param" in op:
            name = re.match(r"\[(\w+)", operand)[1]
            self.parameters[name] = np.where(self.active, values, self.parameters.get(name, values))
            return
        for memory, indices, threads in self._addressed(operand, values.dtype):
            memory[indices] = values[threads]
            same = memory[indices].tobytes() == values[threads].tobytes()
            assert same, "two threads store different numbers in one place"

    def _atom(self, op, target, operand, source):
        assert op[-2] == "min"
        values = self.read(source, _type(op[-1]))
        for memory, indices, threads in self._addressed(operand, values.dtype):
            np.minimum.at(memory, indices, values[threads])

    def _bar(self, op, mask):
        warps = self.active.reshape(-1, WARP)
        assert (warps.all(1) == warps.any(1)).all(), "part of a warp waits for the rest in vain"

    def _shfl(self, op, targets, source, lane, clamp, mask):
        self._bar(op, mask)
        threads, lane = np.arange(self.count), self.read(lane, _type("s32"))
        assert (self.read(clamp, _type("s32"))[self.active] == WARP - 1).all()
        others = {"bfly": threads ^ lane, "idx": threads - threads % WARP + lane}[op[2]]
        self.write(targets.partition("|")[0], self.read(source, _type("b32"))[others % self.count])

    def _call(self, op, result, name, arguments):
        given = [self.parameters[x] for x in re.findall(r"\w+", arguments)]
        callee = Threads(self.device, self.ptx, self.given, self.active)
        self.parameters[result[1:-1]] = callee.run(name, given)


class Program(NamedTuple):
    name: str
    ptx: str
    block: tuple[int, int]


def ptx_key(cubin):
    """Where the tests keep a cubin's PTX in the kernel cache."""
    return f"ptx_{hashlib.sha256(cubin).hexdigest()[:24]}"


def _cubin_at(address):
    """An ELF file's size is that of whichever of its two tables of headers ends last."""
    header = ctypes.string_at(address, 64)
    assert header.startswith(b"\x7fELF")
    programs, sections = struct.unpack_from("<QQ", header, 32)
    program_size, program_count, section_size, section_count = struct.unpack_from("<4H", header, 54)
    size = max(programs + program_size * program_count, sections + section_size * section_count)
    return ctypes.string_at(address, size)


class PtxDevice(SimulatedDevice):
    """An H100 by default. It loads real cubins, and runs the PTX that they were linked from."""

    def __init__(self, capability=(9, 0), multiprocessors=132):
        super().__init__()
        self.capability, self.multiprocessors = capability, multiprocessors
        self.grids = []
        self.vector_float64 = set()
        """The PTX in which the lanes of a warp did float64 arithmetic on differing values."""

    def cuModuleLoadData(self, result, image):
        ptx = cache.read_cached(ptx_key(_cubin_at(image))).decode()
        assert ".target sm_{}{}".format(*self.capability) in ptx
        (name,), (threads,) = re.findall(r"\.entry (\w+)", ptx), re.findall(r"\.maxntid (\d+)", ptx)
        block = {BLOCK_THREADS: (BLOCK_THREADS, 1), WARP * BLOCK_WARPS: (WARP, BLOCK_WARPS)}
        words_at(result, 1)[0] = self.new_handle(Program(name, ptx, block[int(threads)]))

    def cuModuleGetFunction(self, result, module, name):
        assert ctypes.string_at(name).decode() == self.objects[module].name
        super().cuModuleGetFunction(result, module, name)

    def run_kernel(self, program, grid, words, fault):
        self._program = program
        self.grids.append((program.name, grid))
        shape = *grid[:2], *program.block[::-1]
        x, y, warp, thread = (a.ravel() for a in np.indices(shape, np.uint32))
        for z in range(grid[2]):
            registers = {"%tid.x": thread, "%ctaid.x": x, "%ctaid.y": y, "%tid.y": warp}
            registers["%ntid.y"] = np.full_like(x, program.block[1])
            registers |= {"%ctaid.z": np.full_like(x, z), "%nctaid.y": np.full_like(x, grid[1])}
            threads = Threads(self, program.ptx, registers, np.ones(len(x), bool))
            with np.errstate(all="ignore"):
                threads.run(None, [np.full(len(x), at, np.uint64) for at in (words, fault)])

    def note_float64(self, bits, active):
        warps = bits.reshape(-1, WARP)[active.reshape(-1, WARP).all(1)]
        if (warps != warps[:, :1]).any():
            self.vector_float64.add(self._program.ptx)
