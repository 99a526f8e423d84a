"""Lowering of `stack_array`. Large arrays lie in per-thread scratch memory, not on the stack.

A host program's thread may have a stack of only 128 KiB, and GEMM packs a megabyte. Kernels do not
recurse, so each array has a fixed offset: after those of all the functions that its own calls.
Every kernel thus reuses the same addresses, which stay in the cache as a stack's would.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from paddlish.jit import language
from paddlish.jit.abi import SCRATCH_KEY
from paddlish.jit.cpu.lowering import INT, WORD, IRValue, Lowering, Type, call_named, lowers
from paddlish.jit.cpu.views import ViewFields, ViewType

MAX_STACK_BYTES = 8 << 10
"""A larger array goes to scratch memory."""
SCRATCH_BYTES = 8 << 20
"""For each thread that needs any. The system supplies only the pages that are used."""
_ALIGNMENT = 64


class ScratchLayout:
    """The large arrays of one function."""

    def __init__(self) -> None:
        self.end = 0
        self._offsets: list[tuple[ir.GlobalVariable, int]] = []

    def reserve(self, module: ir.Module, size: int) -> IRValue:
        """A pointer to a constant that will hold the array's offset."""
        offset = ir.GlobalVariable(module, WORD, module.get_unique_name("scratch_offset"))
        offset.linkage, offset.global_constant = "private", True
        self._offsets.append((offset, size))
        return offset

    def place(self, start: int, function_name: str) -> None:
        self.end = start
        for offset, size in self._offsets:
            offset.initializer = WORD(self.end)
            self.end += size + -size % _ALIGNMENT
        if self.end > SCRATCH_BYTES:
            raise ValueError(
                f"the stack arrays of {function_name} and of the functions that it calls take "
                f"{self.end:,} bytes, but a thread has {SCRATCH_BYTES:,}; pass in a buffer instead"
            )


@lowers(language.stack_array)
def lower_stack_array(like: Type, size: Type) -> Lowering:
    def emit(context: Any, builder: Any, *_: IRValue) -> IRValue:
        element, length = context.get_value_type(like.dtype), size.size * like.dtype.bitwidth // 8
        if length <= MAX_STACK_BYTES:
            with builder.goto_entry_block():
                data = builder.alloca(element, size.size)
            data.align = _ALIGNMENT
        else:
            offset = context.active_code_library.scratch.reserve(builder.module, length)
            memory = builder.call(_scratch_at(builder.module), [builder.load(offset)])
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, memory)):
                context.call_conv.return_exc(builder)
            data = builder.bitcast(memory, element.as_pointer())
        return ViewFields(data, [WORD(size.size)], WORD(1)).view(builder)

    return ViewType(like.dtype, 1), emit


def _scratch_at(module: ir.Module) -> ir.Function:
    """A function from an offset to its address for this thread, or to null if memory has run out.

    It is never inlined, so that LLVM knows of the result what it knows of an `alloca`.
    """
    pointer = cgutils.voidptr_t
    function = cgutils.get_or_insert_function(
        module, ir.FunctionType(pointer, [WORD]), "scratch_at"
    )
    if not function.is_declaration:
        return function
    function.linkage = "linkonce_odr"
    function.attributes.add("noinline")
    function.return_value.add_attribute("noalias")
    function.return_value.attributes.align = _ALIGNMENT
    builder = ir.IRBuilder(function.append_basic_block())
    key = builder.load(ir.GlobalVariable(module, WORD, SCRATCH_KEY))
    existing = call_named(builder, "pthread_getspecific", pointer, key)
    with cgutils.if_likely(builder, cgutils.is_not_null(builder, existing)):
        builder.ret(builder.gep(existing, function.args))
    new = call_named(builder, "aligned_alloc", pointer, WORD(_ALIGNMENT), WORD(SCRATCH_BYTES))
    call_named(builder, "pthread_setspecific", INT, key, new)
    builder.ret(builder.select(cgutils.is_null(builder, new), new, builder.gep(new, function.args)))
    return function
