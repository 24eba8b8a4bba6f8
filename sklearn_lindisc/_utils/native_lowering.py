"""Importing this teaches numba to compile `native`."""

import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from . import native

# The strictest order of memory operations, which is the easiest to reason about.
_ORDER = "seq_cst"
# Every shared loop is entered with two ends, and the address of its other arguments.
_ENTRY = types.none, (types.intp,) * 3


def _lowers(function: Any, result: Any) -> Callable[[Any], Any]:
    def typer(*kinds: Any) -> Any:
        return result

    typer.__wrapped__ = function  # type: ignore[attr-defined]
    type_callable(function)(lambda _: typer)
    return lower_builtin(function, types.VarArg(types.Any))


def _cell(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


@_lowers(native.read, types.int64)
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load_atomic(_cell(context, builder, signature, values), _ORDER, 8)


@_lowers(native.add, types.none)
def _add(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    cell = _cell(context, builder, signature, values)
    builder.atomic_rmw("add", cell, values[2], _ORDER)
    return context.get_dummy_value()


@_lowers(native.replace, types.boolean)
def _replace(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    cell = _cell(context, builder, signature, values)
    return builder.extract_value(builder.cmpxchg(cell, *values[2:], _ORDER), 1)


@_lowers(native.give_way, types.none)
def _give_way(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    name = "SwitchToThread" if os.name == "nt" else "sched_yield"
    kind = ir.FunctionType(cgutils.int32_t, [])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])
    return context.get_dummy_value()


@_lowers(native.addresses, types.UniTuple(types.intp, 2))
def _addresses(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (loop, kinds), module = signature.args, builder.module
    stored = cgutils.alloca_once_value(builder, values[1])
    kind = context.call_conv.get_function_type(*_ENTRY)
    entry = ir.Function(module, kind, module.get_unique_name("entry"))
    entry.linkage = "internal"
    inner = ir.IRBuilder(entry.append_basic_block())
    first, last, address = context.call_conv.get_arguments(entry)
    rest = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(address, stored.type)))
    chosen = loop.get_call_type(
        context.typing_context, (types.intp, types.intp, *kinds), {}
    )
    context.get_function(loop, chosen)(inner, [first, last, *rest])
    context.call_conv.return_native_none(inner)
    found = [builder.ptrtoint(pointer, cgutils.intp_t) for pointer in (entry, stored)]
    return cgutils.pack_array(builder, found)


@_lowers(native.call, types.boolean)
def _call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = context.call_conv.get_function_type(*_ENTRY)
    # numba's functions first take room for a result and for an exception.
    room = [cgutils.alloca_once(builder, pointer.pointee) for pointer in kind.args[:2]]
    entry = builder.inttoptr(values[0], kind.as_pointer())
    code = builder.call(entry, [*room, *values[1:]])
    # Negative codes stand for None and the like, and positive ones for exceptions.
    return builder.icmp_signed("<=", code, code.type(0))


@_lowers(native.call_fortran, types.none)
def _call_fortran(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    def pointer(value: Any, kind: Any) -> Any:
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Integer):
            value = context.cast(builder, value, kind, types.int32)
        return cgutils.alloca_once_value(builder, value)

    arguments = cgutils.unpack_tuple(builder, values[1])
    pointers = list(map(pointer, arguments, signature.args[1]))
    kind = ir.FunctionType(ir.VoidType(), [each.type for each in pointers])
    builder.call(builder.inttoptr(values[0], kind.as_pointer()), pointers)
    return context.get_dummy_value()
