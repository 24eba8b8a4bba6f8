"""Importing this teaches numba to compile `simd`, into LLVM's portable vector types."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from . import simd

# Registers have 64 bytes with AVX-512. Narrower ones than 32 are used in pairs.
_BYTES = 256 if binding.get_host_cpu_features().get("avx512f") else 128
# Products and sums may be fused, but never regrouped.
_FLAGS = ("contract",)


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count, self.bits = dtype, count, dtype.bitwidth
        super().__init__(f"lanes({dtype}, {self.count})")

    def vector(self) -> Any:
        element = ir.FloatType() if self.bits == 32 else ir.DoubleType()
        return ir.VectorType(element, self.count)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector())


class _Call:
    """A call that is being compiled. Its lanes are those of its result or arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.types, self.values = signature.args, values
        self.lanes = _lanes_of(signature.return_type, *self.types)

    def vector(self, k: int) -> Any:
        """Return an argument as lanes, repeating it if it is a number."""
        return self.repeat(self.values[k], self.types[k])

    def repeat(self, value: Any, kind: Any) -> Any:
        if isinstance(kind, Lanes):
            return value
        value = self.context.cast(self.builder, value, kind, self.lanes.dtype)
        empty = self.lanes.vector()(None)
        first = self.builder.insert_element(empty, value, cgutils.int32_t(0))
        places = ir.VectorType(cgutils.int32_t, self.lanes.count)(None)
        return self.builder.shuffle_vector(first, empty, places)

    def address(self, kind: Any) -> Any:
        """Return a pointer to the first argument, at the second as an index."""
        context, builder = self.context, self.builder
        array = context.make_array(self.types[0])(context, builder, self.values[0])
        index = context.cast(builder, self.values[1], self.types[1], types.intp)
        return builder.bitcast(builder.gep(array.data, [index]), kind.as_pointer())

    def llvm(self, name: str, result: Any, *values: Any) -> Any:
        """Call one of LLVM's own functions."""
        kind = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, values)


def _lanes_of(*kinds: Any) -> Lanes:
    """Return the first lanes among some types, or else those of the first, an array."""
    if found := [kind for kind in kinds if isinstance(kind, Lanes)]:
        return found[0]
    dtype = next(kind.dtype for kind in kinds if isinstance(kind, types.Array))
    return Lanes(dtype, 8 * _BYTES // dtype.bitwidth)


def _lowers(function: Any, result: Any = None) -> Callable[[Any], Any]:
    """Register the code for a function, whose `result` is lanes unless it is given."""

    def typer(*kinds: Any) -> Any:
        return _lanes_of(*kinds) if result is None else result

    def register(emit: Callable[[_Call], Any]) -> Any:
        def lower(context: Any, *call: Any) -> Any:
            value = emit(_Call(context, *call))
            return context.get_dummy_value() if result is types.none else value

        typer.__wrapped__ = function  # type: ignore[attr-defined]
        type_callable(function)(lambda _: typer)
        lower_builtin(function, types.VarArg(types.Any))(lower)
        return emit

    return register


def _lower_operator(function: Any, instruction: str) -> None:
    def typer(a: Any, b: Any) -> Any:
        return next((kind for kind in (a, b) if isinstance(kind, Lanes)), None)

    def lower(*arguments: Any) -> Any:
        call = _Call(*arguments)
        emit = getattr(call.builder, instruction)
        return emit(call.vector(0), call.vector(1), flags=_FLAGS)

    type_callable(function)(lambda _: typer)
    for kinds in (Lanes, Lanes), (Lanes, types.Float), (types.Float, Lanes):
        lower_builtin(function, *kinds)(lower)


_lower_operator(operator.add, "fadd")
_lower_operator(operator.sub, "fsub")
_lower_operator(operator.mul, "fmul")


@_lowers(simd.n_lanes, types.intp)
def _n_lanes(call: _Call) -> Any:
    return cgutils.intp_t(call.lanes.count)


@_lowers(simd.zeros)
def _zeros(call: _Call) -> Any:
    return call.lanes.vector()(None)


@_lowers(simd.load)
@_lowers(simd.load_line, Lanes(types.float32, simd.LINE))
def _load(call: _Call) -> Any:
    return call.builder.load(call.address(call.lanes.vector()), align=1)


@_lowers(simd.store, types.none)
def _store(call: _Call) -> None:
    call.builder.store(call.values[2], call.address(call.lanes.vector()), align=1)


@_lowers(simd.is_single, types.boolean)
def _is_single(call: _Call) -> Any:
    return cgutils.bool_t(call.lanes.bits == 32)


@_lowers(simd.minimum)
def _minimum(call: _Call) -> Any:
    x, limit = call.vector(0), call.vector(1)
    return call.builder.select(call.builder.fcmp_ordered("<", x, limit), x, limit)


@_lowers(simd.rint)
def _rint(call: _Call) -> Any:
    name = f"llvm.rint.v{call.lanes.count}f{call.lanes.bits}"
    return call.llvm(name, call.lanes.vector(), call.values[0])


@_lowers(simd.polyval)
def _polyval(call: _Call) -> Any:
    builder, x = call.builder, call.values[1]
    terms = cgutils.unpack_tuple(builder, call.values[0])
    y, *others = (call.repeat(term, types.float64) for term in terms)
    for term in others:
        y = builder.fadd(builder.fmul(y, x, flags=_FLAGS), term, flags=_FLAGS)
    return y


@_lowers(simd.exp2)
def _exp2(call: _Call) -> Any:
    builder, lanes, whole = call.builder, call.lanes, call.values[0]
    integers = ir.VectorType(ir.IntType(lanes.bits), lanes.count)
    info = np.finfo(str(lanes.dtype))
    # This sum has the biased exponent in its lowest bits.
    offset = whole.type([2.0**info.nmant + info.maxexp - 1] * lanes.count)
    bits = builder.bitcast(builder.fadd(whole, offset, flags=_FLAGS), integers)
    return builder.bitcast(
        builder.shl(bits, integers([info.nmant] * lanes.count)), whole.type
    )


@_lowers(simd.where_above)
def _where_above(call: _Call) -> Any:
    above = call.builder.fcmp_ordered(">", call.vector(0), call.vector(1))
    return call.builder.select(above, call.values[2], call.lanes.vector()(None))


@_lowers(simd.any_nonzero, types.boolean)
def _any_nonzero(call: _Call) -> Any:
    builder, mask = call.builder, ir.IntType(call.lanes.count)
    marks = builder.fcmp_unordered("!=", call.values[0], call.lanes.vector()(None))
    return builder.icmp_unsigned("!=", builder.bitcast(marks, mask), mask(0))


@_lowers(simd.prefetch, types.none)
def _prefetch(call: _Call) -> None:
    address = call.address(cgutils.int8_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
    fetch = call.builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
    # The flags mean: to be read, into the nearest cache, and data.
    call.builder.call(fetch, [address, *map(cgutils.int32_t, (0, 3, 1))])
