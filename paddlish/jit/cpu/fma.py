"""Settles which multiplications fuse with an addition, while the code still reads as written.

LLVM would settle it last, for each copy of a loop that it has made. Two copies could then round
differently, and which of them an element meets may depend on the number of threads.
"""

import re
from collections import Counter

_NAME = r'%(?:"[^"]*"|[-\w.$]+)'
_OPERAND = rf"{_NAME}|<[^>]*>|splat \([^)]*\)|[^\s,]+"
_ARITHMETIC = re.compile(
    rf"^  ({_NAME}) = f(mul|add|sub) contract (<[^>]*>|\w+) ({_OPERAND}), ({_OPERAND})$",
    re.MULTILINE,
)


def fused(module: str) -> str:
    """Each product whose one use is in a sum or a difference becomes part of a multiply-add."""
    declarations: dict[str, str] = {}
    functions = [_fused(text, declarations) for text in module.split("\ndefine ")]
    lacking = [text for name, text in declarations.items() if f"{name}(" not in module]
    return "\n".join(["\ndefine ".join(functions).replace(" contract ", " "), *lacking])


def _fused(function: str, declarations: dict[str, str]) -> str:
    mentions = Counter(re.findall(_NAME, function))
    products = {
        name: factors
        for name, operation, _, *factors in _ARITHMETIC.findall(function)
        if operation == "mul" and mentions[name] == 2
    }

    def replacement(line: re.Match[str]) -> str:
        name, operation, kind, left, right = line.groups()
        if operation == "mul" or not (left in products or right in products):
            return line[0]
        terms = [*products[left], right] if left in products else [*products[right], left]
        negation = ""
        if operation == "sub":
            at, negated = 2 if left in products else 0, f"%negated.at.{line.start()}"
            negation, terms[at] = f"  {negated} = fneg {kind} {terms[at]}\n", negated
        intrinsic = f"@llvm.fmuladd.{_suffix(kind)}"
        declarations[intrinsic] = f"declare {kind} {intrinsic}({kind}, {kind}, {kind})"
        arguments = ", ".join(f"{kind} {term}" for term in terms)
        return f"{negation}  {name} = call {kind} {intrinsic}({arguments})"

    return _ARITHMETIC.sub(replacement, function)


def _suffix(kind: str) -> str:
    """From `<8 x float>` to `v8f32`."""
    return (
        re.sub(r"<(\d+) x (\w+)>", r"v\1\2", kind).replace("float", "f32").replace("double", "f64")
    )
