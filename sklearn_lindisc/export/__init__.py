"""Shipping a trained model: as ONNX, in LIBSVM's format, or as a small file."""

from ._compact import compact, trusted_types
from ._libsvm import to_libsvm
from ._onnx import register_converters, to_onnx

__all__ = ["compact", "register_converters", "to_libsvm", "to_onnx", "trusted_types"]
