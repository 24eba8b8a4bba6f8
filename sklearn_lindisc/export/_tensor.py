"""Writing an ONNX graph as arithmetic. Only what an output needs is emitted."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._utils.arrays import Array

# Protocol buffers end at 2 GiB.
_MOST_BYTES = 2**31 - 2**24
# The first opset in which these take their axes as an input.
_AXES_AS_INPUT = {
    "ReduceSum": 13,
    "ReduceMax": 18,
    "ReduceMin": 18,
    "ReduceSumSquare": 18,
}


@dataclass(frozen=True, eq=False)
class Tensor:
    """The result of an operator on tensors and constants, or a graph's named input."""

    dtype: Any
    # A name, a scikit-learn transformer, None for an input, or the number of one of
    # the two outputs of a tensor that has no dtype.
    op: Any
    inputs: tuple[Any, ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)

    __array_ufunc__ = None  # so that NumPy leaves `array + tensor` to the tensor

    def apply(self, op: str, *others: Any, **attributes: Any) -> "Tensor":
        """Apply an operator. Constants of real numbers take this tensor's precision."""
        return Tensor(self.dtype, op, (self, *map(self._operand, others)), attributes)

    def _operand(self, other: Any) -> Any:
        if isinstance(other, Tensor):
            return other.astype(self.dtype)
        other = np.asarray(other)
        if other.dtype.kind != "f":
            return other.astype(np.int64)
        # The infinite intercept of a class of no prior would make NaN of the rest.
        return np.where(np.isinf(other), np.sign(other) * 1e30, other).astype(
            self.dtype
        )

    def astype(self, dtype: Any) -> "Tensor":
        return self if dtype == self.dtype else Tensor(dtype, "Cast", (self,))

    def __add__(self, other: Any) -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.apply("Div", other)

    def affine(self, weights: Array, constants: Array | None = None) -> "Tensor":
        """Return self @ weights + constants."""
        if constants is None:
            return self.apply("MatMul", weights)
        return self.apply("Gemm", weights, constants)

    def take(self, places: Any, axis: int = 1) -> "Tensor":
        return self.apply("Gather", places, axis=axis)

    def reshape(self, *shape: int) -> "Tensor":
        """Give each row this shape."""
        return self.apply("Reshape", [-1, *shape])

    def reduce(self, how: str, axis: int = 1, keepdims: bool = True) -> "Tensor":
        return self.apply(f"Reduce{how}", axes=[axis], keepdims=int(keepdims))

    def less(self, other: Any) -> "Tensor":
        return Tensor(np.bool_, "Less", (self, self._operand(other)))


def side_by_side(parts: list[Tensor]) -> Tensor:
    """Join columns, in the finest of their precisions."""
    first = parts[0].astype(np.result_type(*(part.dtype for part in parts)).type)
    return first.apply("Concat", *parts[1:], axis=1) if len(parts) > 1 else first


class Emitter:
    """Adds tensors to the graph that skl2onnx is building."""

    def __init__(self, scope: Any, container: Any) -> None:
        if container.target_opset < _AXES_AS_INPUT["ReduceSum"]:
            raise ValueError("These converters need target_opset 13 or later.")
        self.scope, self.container, self.n_bytes = scope, container, 0
        self.names: dict[Tensor, str] = {}

    def output(self, tensor: Tensor, name: str) -> None:
        self._node("Identity", [self._name(tensor)], name, {})

    def _name(self, tensor: Tensor) -> str:
        # A chain may be longer than Python lets a recursion be.
        stack = [tensor]
        while stack:
            top = stack[-1]
            if new := [
                x for x in top.inputs if isinstance(x, Tensor) and x not in self.names
            ]:
                stack += new
            elif stack.pop() not in self.names:
                self.names[top] = top.inputs[0] if top.op is None else self._emit(top)
        return self.names[tensor]

    def _emit(self, tensor: Tensor) -> str:
        from onnx.helper import np_dtype_to_tensor_dtype

        op, attributes = tensor.op, dict(tensor.attributes)
        inputs = [
            self.names[x] if isinstance(x, Tensor) else self._constant(x)
            for x in tensor.inputs
        ]
        name = self.scope.get_unique_variable_name("value")
        if isinstance(op, int):
            return f"{inputs[0]}_{op}"
        if tensor.dtype is None:
            outputs = [f"{name}_0", f"{name}_1"]
            self.container.add_node(
                op, inputs, outputs, "ai.onnx.ml", 1, name, **attributes
            )
            return name
        if not isinstance(op, str):
            return self._transformer(tensor, inputs[0], name)
        if op == "Cast":
            attributes["to"] = np_dtype_to_tensor_dtype(np.dtype(tensor.dtype))
        if self.container.target_opset >= _AXES_AS_INPUT.get(op, np.inf):
            inputs.append(self._constant(np.array(attributes.pop("axes"), np.int64)))
        self._node(op, inputs, name, attributes)
        return name

    def _node(self, op: str, inputs: list[str], name: str, attributes: Any) -> None:
        own, version = (
            self.scope.get_unique_operator_name(op),
            self.container.target_opset,
        )
        self.container.add_node(
            op, inputs, [name], op_version=version, name=own, **attributes
        )

    def _constant(self, values: Array) -> str:
        from onnx import TensorProto, numpy_helper

        self.n_bytes += values.nbytes
        if self.n_bytes > _MOST_BYTES:
            raise ValueError(
                "The model's arrays are over 2 GiB, the limit of an ONNX file."
            )
        name = self.scope.get_unique_variable_name("constant")
        # skl2onnx would lose the text of a ready-made tensor.
        if values.dtype == object:
            texts = [text.encode() for text in values]
            self.container.add_initializer(
                name, TensorProto.STRING, values.shape, texts
            )
        else:
            self.container.add_initializer(
                name, None, None, numpy_helper.from_array(values)
            )
        return name

    def _transformer(self, tensor: Tensor, source: str, name: str) -> str:
        """Have skl2onnx convert a step of a pipeline that lies inside a wrapper."""
        from skl2onnx.algebra.onnx_operator import OnnxSubEstimator
        from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

        kind = FloatTensorType if tensor.dtype == np.float32 else DoubleTensorType
        rows = self.scope.declare_local_variable(
            "rows", kind([None, tensor.op.n_features_in_])
        )
        self._node("Identity", [source], rows.onnx_name, {})
        version = self.container.target_opset
        step = OnnxSubEstimator(
            tensor.op, rows, op_version=version, output_names=[name]
        )
        step.add_to(self.scope, self.container)
        return name
