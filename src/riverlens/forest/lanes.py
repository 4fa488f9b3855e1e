"""Short vectors for kernels: several numbers that one instruction works on at once.

The loops that matter here are too short or too irregular for the compiler to vectorise alone.
LLVM maps these vectors to whatever the processor has. Every lane goes through the same
instructions, so a number's result does not depend on its lane or on its neighbours.

`+`, `-`, `*` and `/` on floats, and `&`, `|`, `^`, `<<` and `>>` on unsigned integers, work lane by
lane. A plain number on the right stands for every lane.
Positions count elements from the start of a contiguous array of any shape, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

# A caller leaves out an intrinsic's first argument, which type checkers cannot know.
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

WIDE = 16  # lanes in a vector of 32-bit numbers
QUAD = 4  # lanes in a vector of 64-bit numbers


class Lanes(types.Type):
    """The Numba type of a vector."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = {16: 2 * WIDE, 32: WIDE, 64: QUAD}[dtype.bitwidth]
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    """Where a vector lies, for an intrinsic whose arguments start with an array and a position."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if kind == lanes:
        return value
    blank = ir.Constant(context.get_value_type(lanes), None)
    number = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(blank, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), lanes.count)(None))


def _lane_by_lane(emit: Callable[..., Any], *kinds: Any) -> Any:
    """The signature and code of an operation whose first operand is a vector."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = zip(args, kinds, strict=True)
        return emit(builder, *(_as_vector(context, builder, *each, kinds[0]) for each in operands))

    return kinds[0](*kinds), codegen


@intrinsic
def load(typing: Any, array: Any, position: Any) -> Any:
    """The vector that starts at a position."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, args, vector), align=4)

    return Lanes(array.dtype)(array, types.intp), codegen


@intrinsic
def load_as_floats(typing: Any, array: Any, position: Any) -> Any:
    """The float32 vector of the 16-bit integers that start at a position."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, ir.VectorType(ir.IntType(16), WIDE))
        return builder.uitofp(builder.load(address, align=2), ir.VectorType(ir.FloatType(), WIDE))

    return Lanes(types.float32)(array, types.intp), codegen


@intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Start to bring an element into the cache. A position beyond the array does no harm."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])

    return types.void(array, types.intp), codegen


@intrinsic
def store(typing: Any, array: Any, position: Any, value: Any) -> Any:
    """Write a vector, or one number in every lane, from a position on."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = _as_vector(context, builder, args[2], value, Lanes(array.dtype))
        builder.store(vector, _address(context, builder, signature, args, vector.type), align=4)

    return types.void(array, types.intp, value), codegen


@intrinsic
def add_widened(typing: Any, array: Any, position: Any, value: Any) -> Any:
    """Add a vector of float32 to as many elements of a float64 array."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        wide = ir.VectorType(ir.DoubleType(), WIDE)
        address = _address(context, builder, signature, args, wide)
        total = builder.fadd(builder.load(address, align=4), builder.fpext(args[2], wide))
        builder.store(total, address, align=4)

    return types.void(array, types.intp, value), codegen


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """One number in every lane."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[0], number, signature.return_type)

    return Lanes(number)(number), codegen


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c for float32, in one instruction where the processor has it."""

    def emit(builder: Any, *operands: Any) -> Any:
        shape = ir.FunctionType(operands[0].type, [operands[0].type] * 3)
        function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.fmuladd.v{WIDE}f32")
        return builder.call(function, operands)

    return _lane_by_lane(emit, a, b, c)


@intrinsic
def at_least(typing: Any, a: Any, floor: Any) -> Any:
    """The larger of two floats in each lane."""
    return _lane_by_lane(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y), a, floor)


@intrinsic
def count_if_above(typing: Any, count: Any, a: Any, bound: Any) -> Any:
    """count + (a > bound) for integers below 2**31."""

    def emit(builder: Any, n: Any, x: Any, y: Any) -> Any:
        return builder.add(n, builder.zext(builder.icmp_signed(">", x, y), n.type))

    return _lane_by_lane(emit, count, a, bound)


@intrinsic
def add_unless_above(typing: Any, total: Any, a: Any, bound: Any, amount: Any) -> Any:
    """total + amount in the lanes where a <= bound, for floats."""

    def emit(builder: Any, before: Any, x: Any, y: Any, more: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", x, y), builder.fadd(before, more), before)

    return _lane_by_lane(emit, total, a, bound, amount)


@intrinsic
def bits_unequal(typing: Any, a: Any, b: Any) -> Any:
    """A word with a bit set for each lane in which two numbers differ, lane 0 lowest."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        compare = builder.fcmp_ordered if isinstance(a.dtype, types.Float) else builder.icmp_signed
        bits = builder.bitcast(compare("!=", x, y), ir.IntType(a.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, b), _lane_by_lane(emit, a, b)[1]


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The place of the lowest set bit in a 64-bit word that is not zero."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), codegen


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    """The number of set bits in a 64-bit word."""
    return types.int64(types.uint64), lambda context, builder, _, args: builder.ctpop(args[0])


def _define_operator(operation: Callable[[Any, Any], Any], emit: Callable[..., Any]) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return _lane_by_lane(emit, a, b)

    def choose(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if isinstance(a, Lanes) else None

    overload(operation)(choose)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(operator.and_, ir.IRBuilder.and_)
_define_operator(operator.or_, ir.IRBuilder.or_)
_define_operator(operator.xor, ir.IRBuilder.xor)
_define_operator(operator.lshift, ir.IRBuilder.shl)
_define_operator(operator.rshift, ir.IRBuilder.lshr)
