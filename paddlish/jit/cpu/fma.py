"""FMA contraction: decides which multiplications fuse with an addition, before LLVM optimises.

LLVM would decide last, separately for each copy of a loop that it has made. Two copies could then
round differently, and which of them an element meets may depend on the number of threads.
"""

import re
from collections import Counter

_NAME = r'%(?:"[^"]*"|[-\w.$]+)'
_OPERAND = rf"{_NAME}|<[^>]*>|splat \([^)]*\)|[^\s,]+"
_ARITHMETIC = re.compile(
    rf"^  ({_NAME}) = f(mul|add|sub) contract (<[^>]*>|\w+) ({_OPERAND}), ({_OPERAND})$",
    re.MULTILINE,
)


def contract_fma(module: str) -> str:
    """Fuse each multiplication whose only use is an addition or subtraction into an `fmuladd`."""
    declarations: dict[str, str] = {}
    functions = [_contract_function(text, declarations) for text in module.split("\ndefine ")]
    undeclared = [text for name, text in declarations.items() if f"{name}(" not in module]
    return "\n".join(["\ndefine ".join(functions).replace(" contract ", " "), *undeclared])


def _contract_function(function: str, declarations: dict[str, str]) -> str:
    occurrences = Counter(re.findall(_NAME, function))
    products = {
        name: operands
        for name, operation, _, *operands in _ARITHMETIC.findall(function)
        if operation == "mul" and occurrences[name] == 2
    }

    def replacement(line: re.Match[str]) -> str:
        name, operation, ir_type, left, right = line.groups()
        if operation == "mul" or not (left in products or right in products):
            return line[0]
        terms = [*products[left], right] if left in products else [*products[right], left]
        negation = ""
        if operation == "sub":
            at, negated = 2 if left in products else 0, f"%negated.at.{line.start()}"
            negation, terms[at] = f"  {negated} = fneg {ir_type} {terms[at]}\n", negated
        intrinsic = f"@llvm.fmuladd.{_suffix(ir_type)}"
        declarations[intrinsic] = f"declare {ir_type} {intrinsic}({ir_type}, {ir_type}, {ir_type})"
        arguments = ", ".join(f"{ir_type} {term}" for term in terms)
        return f"{negation}  {name} = call {ir_type} {intrinsic}({arguments})"

    return _ARITHMETIC.sub(replacement, function)


def _suffix(ir_type: str) -> str:
    """From `<8 x float>` to `v8f32`."""
    return (
        re.sub(r"<(\d+) x (\w+)>", r"v\1\2", ir_type)
        .replace("float", "f32")
        .replace("double", "f64")
    )
