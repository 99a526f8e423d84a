"""The kernel cache: finds compiled code in memory, else loads it from disk, else compiles it.

The cache holds plain object code, so a warm start never imports Numba.
"""

import contextlib
import functools
import hashlib
import logging
import marshal
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FunctionType

import llvmlite
import llvmlite.binding as llvm

from paddlish.jit import target
from paddlish.jit.abi import ArgType, Signature, TupleType
from paddlish.jit.compile_locks import CompileLocks

_ROOT = Path(__file__).parents[1]
_KERNEL_IMPORT = re.compile(
    r"^from paddlish\.((?:jit|kernels|runtime)[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE
)
_DIGEST_BYTES = hashlib.sha256().digest_size

_lock = threading.Lock()
_addresses: dict[Signature, int] = {}
_loaded: set[str] = set()


def cache_folder() -> Path:
    if chosen := os.environ.get("PADDLISH_CACHE_DIR"):
        return Path(chosen)
    base = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(base or os.path.expanduser("~/.cache"), "paddlish")


def addresses(signatures: Iterable[Signature]) -> dict[Signature, int]:
    """The entry point of each kernel."""
    requested = dict.fromkeys(signatures)
    with _lock:
        symbols = {
            signature: _symbol(signature) for signature in requested if signature not in _addresses
        }
        codes = {signature: read_cached(symbol) for signature, symbol in symbols.items()}
        if missing := {x: symbol for x, symbol in symbols.items() if not codes[x]}:
            codes |= _compile(missing)
        for code in codes.values():
            _load(code)
        _addresses.update({x: _linker().get_function_address(symbols[x]) for x in symbols})
        return {signature: _addresses[signature] for signature in requested}


def _compile(symbols: dict[Signature, str]) -> dict[Signature, bytes]:
    logging.getLogger("paddlish").info(
        "Compiling %d kernel(s) on first use; they are kept in %s", len(symbols), cache_folder()
    )
    from paddlish.jit.cpu.backend import CompilationUnit, object_code
    from paddlish.jit.cpu.build import translate
    from paddlish.jit.cpu.compile_thread import compile_thread

    codes: dict[Signature, bytes] = {}

    def finish(signature: Signature, units: list[CompilationUnit]) -> None:
        codes[signature] = marshal.dumps({unit.symbol: object_code(unit) for unit in units})
        write_cached(symbols[signature], codes[signature])
        locks.release(symbols[signature])

    with contextlib.closing(CompileLocks(cache_folder())) as locks, compile_thread() as submit:
        for signature in locks.acquire_each(symbols):
            symbol = symbols[signature]
            if code := read_cached(symbol):
                codes[signature] = code
                locks.release(symbol)
            else:
                units = translate(signature, symbol, lambda unit: submit(object_code, unit))
                submit(finish, signature, units)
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
    folder = cache_folder()
    temporary = folder / f"{symbol}.{os.getpid()}.partial"
    with contextlib.suppress(OSError):  # Without a cache, each process compiles again.
        folder.mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(code + hashlib.sha256(code).digest())
        temporary.replace(folder / f"{symbol}.o")


def _symbol(signature: Signature) -> str:
    processor = (
        target.TRIPLE,
        target.CPU_NAME,
        target.CPU_FEATURES,
        target.CHECKS_BOUNDS,
        llvmlite.__version__,
    )
    return fingerprint(signature, processor, "cpu")


def fingerprint(signature: Signature, processor: object, compiler_folder: str) -> str:
    """The cache key: a symbol that changes with anything that the kernel's code depends on."""
    compiler = _source_digest(_ROOT / "jit" / compiler_folder / "build.py")
    parts = [
        text
        for arg_type in (signature.kernel, *signature.arg_types)
        for text in _describe(arg_type)
    ]
    digest = hashlib.sha256(repr((processor, compiler, parts)).encode()).hexdigest()
    return f"{signature.kernel.__name__}_{digest[:24]}"


def _describe(arg_type: ArgType) -> Iterator[str]:
    if isinstance(arg_type, TupleType):
        yield repr(arg_type.cls._fields)  # type: ignore[attr-defined]
        for member in arg_type.members:
            yield from _describe(member)
    elif isinstance(arg_type, FunctionType):
        yield arg_type.__qualname__
        yield _source_digest(Path(sys.modules[arg_type.__module__].__file__ or ""))
    else:
        yield repr(arg_type)


@functools.cache
def _source_digest(path: Path) -> str:
    """A hash of a module and of every kernel module that it imports, transitively."""
    source = path.read_text(encoding="utf-8")
    imported = []
    for module, names in _KERNEL_IMPORT.findall(source):
        base = _ROOT.joinpath(*module.split("."))
        if base.is_dir():
            imported += [base / f"{name}.py" for name in re.findall(r"\w+", names)]
        else:
            imported.append(base.with_suffix(".py"))
    digests = [_source_digest(file) for file in imported if file.is_file()]
    return hashlib.sha256(repr((source, digests)).encode()).hexdigest()
