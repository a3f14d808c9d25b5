"""Incremental construction of an ONNX graph."""

from typing import Any

import numpy as np

from boostcore.runtime.optional_imports import import_optional

onnx = import_optional("onnx", "onnx")

IR_VERSION = 9
OPSETS = {"": 18, "ai.onnx.ml": 4}
ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")
RESERVED_NAMES = ("", "offset", "scores", "prediction", "probabilities", "label")
INTERNAL_PREFIX = "boostcore/"  # of the name of every tensor that is neither an input nor an output


class GraphBuilder:
    """Accumulates the nodes of a graph. A str operand is a tensor's name; any other operand is a constant."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._constants: list[Any] = []

    def add_input(self, name: str, dtype: Any, n_columns: int) -> str:
        """Declare an input of shape (n_rows, n_columns), and return its name."""
        shape = ["rows", n_columns]
        self._inputs.append(onnx.helper.make_tensor_value_info(name, _to_tensor_type(dtype), shape))
        return name

    def add_output(self, name: str, tensor: str, dtype: Any, n_columns: int | None = None) -> None:
        """Expose `tensor` as an output of shape (n_rows, n_columns), or (n_rows,) if `n_columns` is None."""
        shape = ["rows"] if n_columns is None else ["rows", n_columns]
        self._nodes.append(
            onnx.helper.make_node("Identity", [tensor], [name], name=f"{INTERNAL_PREFIX}{name}")
        )
        self._outputs.append(onnx.helper.make_tensor_value_info(name, _to_tensor_type(dtype), shape))

    def add_node(self, operator: str, *operands: Any, n_outputs: int = 1, **attributes: Any) -> str:
        """Append a node, and return the name of its first output. An ndarray attribute becomes a tensor."""
        inputs = [
            operand if isinstance(operand, str) else self._add_constant(operand) for operand in operands
        ]
        name = f"{INTERNAL_PREFIX}{operator}_{len(self._nodes)}"  # some runtimes require unique node names
        outputs = [f"{name}_{index}" for index in range(n_outputs)]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = onnx.numpy_helper.from_array(value)
        domain = "ai.onnx.ml" if operator in ML_OPERATORS else ""
        self._nodes.append(
            onnx.helper.make_node(operator, inputs, outputs, name, domain=domain, **attributes)
        )
        return outputs[0]

    def add_cast(self, tensor: str, dtype: Any) -> str:
        return self.add_node("Cast", tensor, to=_to_tensor_type(dtype))

    def select_column(self, tensor: str, index: int) -> str:
        """Return one column of `tensor`, with shape (n_rows, 1)."""
        return self.add_node("Gather", tensor, [index], axis=1)

    def concatenate_columns(self, tensors: list[str]) -> str:
        return self.add_node("Concat", *tensors, axis=1)

    def add_lookup(self, tensor: str, keys: np.ndarray, values: np.ndarray) -> str:
        """Map each element of `tensor`, of shape (n_rows, 1), to a row of `values`.

        `values` has shape (n_keys + 1, n_columns). `keys[i]` maps to row i; any other value maps to the last.
        """
        if len(keys):
            indices = np.arange(len(keys) + 1)
            tables = {"keys_tensor": keys, "values_tensor": indices[:-1], "default_tensor": indices[-1:]}
            row_indices = self.add_node("LabelEncoder", tensor, n_outputs=1, **tables)
        else:
            row_indices = self.add_node("Expand", 0, self.add_node("Shape", tensor))
        return self.add_node("Gather", values, self.add_node("Squeeze", row_indices, [1]))

    def to_bytes(self) -> bytes:
        graph = onnx.helper.make_graph(self._nodes, "boostcore", self._inputs, self._outputs, self._constants)
        opsets = [onnx.helper.make_opsetid(*opset) for opset in OPSETS.items()]
        model = onnx.helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="boostcore"
        )
        return model.SerializeToString()

    def _add_constant(self, value: Any) -> str:
        name = f"{INTERNAL_PREFIX}constant_{len(self._constants)}"
        self._constants.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        return name


def make_input_names(column_names: tuple[str, ...]) -> list[str]:
    """Return the column names, with underscores prepended to those that the graph reserves."""
    used_names = set(column_names)
    input_names = []
    for name in column_names:
        if name in RESERVED_NAMES or name.startswith(INTERNAL_PREFIX):
            while name in used_names:
                name = f"_{name}"
            used_names.add(name)
        input_names.append(name)
    return input_names


def _to_tensor_type(dtype: Any) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
