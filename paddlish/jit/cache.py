"""The kernel cache: finds compiled code in memory, else loads it from disk, else compiles it.

The cache holds plain object code, so a warm start never imports Numba.
"""

import contextlib
import ctypes
import functools
import hashlib
import logging
import marshal
import os
import sys
import threading
from collections.abc import Hashable, Iterable
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm

from paddlish.jit import target
from paddlish.jit.abi import SCRATCH_KEY, Signature
from paddlish.jit.compile_locks import CompileLocks
from paddlish.jit.fingerprint import fingerprint

_DIGEST_BYTES = hashlib.sha256().digest_size
_CPU = repr((target.TRIPLE, target.CPU_NAME, target.CPU_FEATURES, target.CHECKS_BOUNDS))

compiler_lock = threading.RLock()
"""Held while kernels are compiled or loaded.

A fork waits for it. Otherwise the child would inherit half-changed state in Numba and LLVM, and
their locks, held by threads that it does not have.
"""
os.register_at_fork(
    before=compiler_lock.acquire,
    after_in_parent=compiler_lock.release,
    after_in_child=compiler_lock.release,
)
_addresses: dict[str, int] = {}
_loaded: set[str] = set()
_scratch_key = ctypes.c_int64()


def cache_folder() -> Path:
    if chosen := os.environ.get("PADDLISH_CACHE_DIR"):
        return Path(chosen)
    base = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(base or os.path.expanduser("~/.cache"), "paddlish")


def address(signature: Signature) -> int:
    """The entry point of a kernel."""
    return _addresses.get(cache_key(signature, _CPU)) or addresses([signature])[signature]


def addresses(signatures: Iterable[Signature]) -> dict[Signature, int]:
    """The entry point of each kernel. Several are compiled faster together than one by one."""
    symbols = {signature: cache_key(signature, _CPU) for signature in dict.fromkeys(signatures)}
    if any(symbol not in _addresses for symbol in symbols.values()):
        with compiler_lock:
            new = {symbol: x for x, symbol in symbols.items() if symbol not in _addresses}
            codes = {x: read_cached(symbol) for symbol, x in new.items()}
            if missing := {x: symbol for symbol, x in new.items() if not codes[x]}:
                codes |= _compile(missing)
            for code in codes.values():
                _load(code)
            _addresses.update({symbol: _linker().get_function_address(symbol) for symbol in new})
    return {signature: _addresses[symbol] for signature, symbol in symbols.items()}


def _compile(symbols: dict[Signature, str]) -> dict[Signature, bytes]:
    logging.getLogger("paddlish").info(
        "Compiling %d kernel(s) on first use; they are kept in %s", len(symbols), cache_folder()
    )
    from paddlish.jit.cpu.compile_thread import compile_thread, run_numba

    codes: dict[Signature, bytes] = {}

    def start(signature: Signature) -> None:
        from paddlish.jit.cpu.backend import CompilationUnit, object_code
        from paddlish.jit.cpu.build import translate

        def finish(units: list[CompilationUnit]) -> None:
            codes[signature] = marshal.dumps({unit.symbol: object_code(unit) for unit in units})
            write_cached(symbol, codes[signature])
            locks.release(symbol)

        symbol = symbols[signature]
        submit(finish, translate(signature, symbol, lambda unit: submit(object_code, unit)))

    with contextlib.closing(CompileLocks(cache_folder())) as locks, compile_thread() as submit:
        for signature in locks.acquire_each(symbols):
            if code := read_cached(symbols[signature]):
                codes[signature] = code
                locks.release(symbols[signature])
            else:
                run_numba(start, signature)
    return codes


def _load(code: bytes) -> None:
    """`code` maps symbols to object files: the kernel's own, and its subroutines'.

    Another kernel may already have loaded a subroutine.
    """
    for name, data in marshal.loads(code).items():
        if name not in _loaded:
            _linker().add_object_file(llvm.ObjectFileRef.from_data(data))
            _loaded.add(name)
    _linker().finalize_object()


@functools.cache
def _linker() -> llvm.ExecutionEngine:
    libc = ctypes.CDLL(None)
    # A thread's scratch memory is freed when the thread ends.
    if error := libc.pthread_key_create(ctypes.byref(_scratch_key), libc.free):
        raise OSError(error, os.strerror(error))
    llvm.add_symbol(SCRATCH_KEY, ctypes.addressof(_scratch_key))
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.target_machine())


def read_cached(symbol: str) -> bytes:
    """The cached code, or empty bytes if it is absent or corrupt."""
    try:
        stored = (cache_folder() / f"{symbol}.o").read_bytes()
    except OSError:
        return b""
    code, digest = stored[:-_DIGEST_BYTES], stored[-_DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == digest else b""


def write_cached(symbol: str, code: bytes) -> None:
    if _compiler_digests() != _COMPILERS:
        return  # It was upgraded or edited under this process, and may not be what the key says.
    folder = cache_folder()
    temporary = folder / f"{symbol}.{os.getpid()}.partial"
    with contextlib.suppress(OSError):  # Without a cache, each process compiles again.
        folder.mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(code + hashlib.sha256(code).digest())
        temporary.replace(folder / f"{symbol}.o")


def cache_key(signature: Signature, *processor: Hashable, backend: str = "cpu") -> str:
    """A symbol that changes with anything that the kernel's code depends on."""
    digest = fingerprint(signature.kernel, signature.arg_types, processor, _COMPILERS[backend])
    return f"{signature.kernel.__name__}_{digest[:24]}"


def _compiler_digests() -> dict[str, str]:
    """For each back end, a hash of its sources and of those that it builds on."""
    root = Path(__file__).parent
    digest = hashlib.sha256(f"{llvmlite.__version__} {sys.implementation.cache_tag}".encode())
    digests = {}
    for folder in ("", "cpu", "cuda"):
        for path in sorted((root / folder).glob("*.py")):
            digest.update(path.read_bytes())
        digests[folder] = digest.hexdigest()
    return digests


_COMPILERS = _compiler_digests()
