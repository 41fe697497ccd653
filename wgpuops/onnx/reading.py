"""Reads an ONNX file into a Network, noting everything in it that is not supported."""

import graphlib
import itertools
import os
from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, checker, defs, external_data_helper, helper, inliner

from wgpuops.onnx.dtypes import numpy_dtype, unsupported
from wgpuops.onnx.network import Network, Port, Step
from wgpuops.onnx.operators.random_numbers import Seeds
from wgpuops.onnx.operators.registry import OPERATORS, HostArray, Operator
from wgpuops.onnx.parsing import Weights, parse
from wgpuops.ops.arguments import checked_shape
from wgpuops.ops.dtypes import DType

Source = str | os.PathLike[str] | onnx.ModelProto
# What is lacking -> the nodes, inputs or outputs that need it.
Problems = defaultdict[str, list[str]]

# NumPy's broadcasting came with opset 7.
FIRST_OPSET, LAST_OPSET = 7, 29

_STANDARD = ("", "ai.onnx")
_NO_OPTIONAL_INPUTS = ("Concat", "Einsum", "If", "Max", "Mean", "Min", "SequenceConstruct", "Sum")
_PASSED_BY_US = ("xp", "opset", "outputs", "seeds")
# ONNX Runtime put these among the standard's operators before the standard had them, and files still do.
_EARLY = {"LayerNormalization": 17, "SimplifiedLayerNormalization": None}
_Guards = tuple[tuple[str, bool], ...]


def read(source: Source) -> tuple[Network, Problems]:
    """A step that has a problem is left out, so its outputs have no maker."""
    with closing(Weights()) as weights:
        if isinstance(source, onnx.ModelProto):
            return _read(source, None, weights)
        return _read(parse(Path(source), weights), Path(source).absolute().parent, weights)


def _read(model: onnx.ModelProto, folder: Path | None, weights: Weights) -> tuple[Network, Problems]:
    if not model.graph.output or not model.opset_import:
        raise ValueError("it is not a whole ONNX model: it has no outputs or no opset")
    try:
        model = inliner.inline_local_functions(model) if model.functions else model
    except (checker.ValidationError, RuntimeError) as error:
        raise ValueError(f"its functions are not valid: {error}") from error
    reader = _Reader(model, folder, weights)
    return reader.network(model.graph), reader.problems


def _label(node: onnx.NodeProto) -> str:
    return repr(node.name) if node.name else f"making {next(filter(None, node.output), '')!r}"


def _check_names(graph: onnx.GraphProto) -> None:
    """Protobuf gives bytes for a string that is not UTF-8."""
    names = [each.name for each in (*graph.input, *graph.output, *graph.initializer)]
    for node in graph.node:
        names += [node.op_type, node.domain, *node.input, *node.output, *(each.name for each in node.attribute)]
    if damaged := [name for name in names if not isinstance(name, str)]:
        raise ValueError(f"it is damaged: the name {damaged[0]!r} is not text")


def _names_read(node: onnx.NodeProto) -> set[str]:
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    passed_on = (value.name for attribute in node.attribute for value in attribute.g.output)
    return set(node.input).union(passed_on, *map(_names_read, inner)) - {""}


def _in_order(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes that the outputs need, each after those that it reads. Converters do not always sort them."""
    makers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    before: dict[int, set[int]] = {}
    pending = [makers[value.name] for value in graph.output if value.name in makers]
    while pending:
        if (index := pending.pop()) not in before:
            before[index] = {makers[name] for name in _names_read(graph.node[index]) if name in makers}
            pending += before[index]
    if all(earlier < index for index, earliers in before.items() for earlier in earliers):
        return [graph.node[index] for index in sorted(before)]
    try:
        return [graph.node[index] for index in graphlib.TopologicalSorter(before).static_order()]
    except graphlib.CycleError as error:
        raise ValueError(f"node {_label(graph.node[error.args[1][0]])} depends on its own result") from None


def _declared(value: onnx.ValueInfoProto) -> tuple[tuple[int | str | None, ...] | None, DType]:
    tensor = value.type.tensor_type
    sizes = tuple(
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param or None
        for size in tensor.shape.dim
    )
    return sizes if tensor.HasField("shape") else None, numpy_dtype(tensor.elem_type or onnx.TensorProto.FLOAT)


class _Reader:
    def __init__(self, model: onnx.ModelProto, folder: Path | None, weights: Weights) -> None:
        self.problems: Problems = defaultdict(list)
        self._folder, self._weights = folder, weights
        self._steps: list[Step] = []
        self._constants: dict[str, HostArray] = {}
        self._branches = itertools.count()
        self._opset = max((each.version for each in model.opset_import if each.domain in _STANDARD), default=LAST_OPSET)
        if not 0 < self._opset <= defs.onnx_opset_version():
            raise ValueError(
                f"it has opset {self._opset}, and the onnx package that is installed knows opsets up to "
                f"{defs.onnx_opset_version()}"
            )
        self._context = checker.C.CheckerContext()
        self._context.ir_version = onnx.IR_VERSION
        self._context.opset_imports = dict.fromkeys(_STANDARD, self._opset)

    def network(self, graph: onnx.GraphProto) -> Network:
        # Old files list their weights among the inputs.
        weights = {each.name for each in graph.initializer} | {each.values.name for each in graph.sparse_initializer}
        inputs = tuple(self._port(each, "input") for each in graph.input if each.name not in weights)
        self._graph(graph, ChainMap({port.name: port.name for port in inputs}), "", ())
        return Network(
            tuple(self._steps), self._constants, inputs, tuple(self._port(each, "output") for each in graph.output)
        )

    def _port(self, value: onnx.ValueInfoProto, role: str) -> Port:
        port, kind = Port(value.name, *_declared(value)), value.type.WhichOneof("value") or "tensor_type"
        if problem := unsupported(port.dtype) if kind == "tensor_type" else f"the type {kind.removesuffix('_type')}":
            self.problems[problem].append(f"{role} {value.name!r}")
        return port

    def _graph(self, graph: onnx.GraphProto, scope: ChainMap[str, str], prefix: str, guards: _Guards) -> list[str]:
        """Add a graph's steps and give its outputs. `scope` maps the file's names to ours, which are unique."""

        def defined(name: str) -> str:
            if name in scope.maps[0]:
                raise ValueError(f"the value {name!r} is defined twice")
            if name:
                scope[name] = prefix + name
            return name and prefix + name

        def found(name: str, reader: str) -> str:
            if name not in scope:
                raise ValueError(f"{reader} needs the value {name!r}, which nothing defines")
            return scope[name]

        _check_names(graph)
        self._constants |= {defined(each.name): self._tensor(each) for each in graph.initializer}
        self._constants |= {defined(each.values.name): self._sparse(each) for each in graph.sparse_initializer}
        for node in _in_order(graph):
            # The checker refuses any other empty input that is not optional.
            may_omit = node.op_type not in _NO_OPTIONAL_INPUTS
            inputs = tuple(found(name, f"node {_label(node)}") if name or not may_omit else "" for name in node.input)
            if node.op_type == "If" and node.domain in _STANDARD:
                self._if(node, inputs, scope, guards, [prefix + name for name in node.output])
            elif step := self._step(node, inputs, tuple(name and prefix + name for name in node.output), guards):
                self._steps.append(self._with_body(step, scope) if "body" in step.attributes else step)
            for name in node.output:
                defined(name)
        return [found(value.name, "an output") for value in graph.output]

    def _if(
        self,
        node: onnx.NodeProto,
        inputs: tuple[str, ...],
        scope: ChainMap[str, str],
        guards: _Guards,
        outputs: Sequence[str],
    ) -> None:
        graphs = {each.name: each.g for each in node.attribute}
        branches = {True: graphs.get("then_branch"), False: graphs.get("else_branch")}
        results = [
            self._graph(graph, scope.new_child(), f"\0{next(self._branches)}/", (*guards, (inputs[0], taken)))
            for taken, graph in branches.items()
            if graph is not None and len(graph.output) == len(outputs) and len(inputs) == 1
        ]
        if len(results) != 2:
            raise ValueError(f"If node {_label(node)} must have one input, and two branches with its number of outputs")
        for output, *candidates in zip(outputs, *results, strict=True):
            self._steps.append(Step(OPERATORS["If"], _label(node), (*inputs, *candidates), (output,), guards=guards))

    def _with_body(self, step: Step, scope: ChainMap[str, str]) -> Step:
        """A loop's body becomes a network of its own. What it reads from outside follows the node's other inputs."""
        graph, outer = step.attributes["body"], (self._steps, self._constants)
        self._steps, self._constants = [], {}
        prefix = f"\0{next(self._branches)}/"
        ports = [Port(prefix + each.name, *_declared(each)) for each in graph.input]
        own = {each.name: port.name for each, port in zip(graph.input, ports, strict=True)}
        results = self._graph(graph, scope.new_child(own), prefix, ())
        (steps, constants), (self._steps, self._constants) = (self._steps, self._constants), outer
        made = {"", *own.values(), *constants, *(name for each in steps for name in each.outputs)}
        read = dict.fromkeys([*(name for each in steps for name in each.inputs), *results])
        captured = tuple(name for name in read if name not in made)
        outputs = tuple(Port(name, *_declared(each)) for name, each in zip(results, graph.output, strict=True))
        body = Network(tuple(steps), constants, tuple(ports), outputs)
        inputs = step.inputs + ("",) * (2 - len(step.inputs)) * (step.op == "Loop")
        attributes = {**step.attributes, "body": body, "captured": captured}
        return replace(step, inputs=inputs + captured, attributes=attributes, output_types=())

    def _step(
        self, node: onnx.NodeProto, inputs: tuple[str, ...], outputs: tuple[str, ...], guards: _Guards
    ) -> Step | None:
        is_standard = node.domain in _STANDARD
        name = node.op_type if is_standard else f"{node.domain}.{node.op_type}"
        operator = OPERATORS.get(name)
        opset = max(self._opset, _EARLY.get(name) or 0)
        schema = defs.get_schema(name, opset) if is_standard and defs.has(name, opset) else None
        if operator is None or (is_standard and name not in _EARLY and not (schema and _is_known(schema))):
            self.problems[name if operator is None else f"{name} of opset {self._opset}"].append(f"node {_label(node)}")
            return None
        attributes = {each.name: self._attribute(each) for each in node.attribute}
        lacks = _unsupported_attributes(operator, attributes)
        if name == "BatchNormalization" and any(outputs[1:]) and not attributes.get("training_mode"):
            lacks.append("the outputs of training")
        if schema is None and any(inputs[len(operator.inputs) :]):
            lacks.append(f"more than {len(operator.inputs)} inputs")
        for lack in lacks:
            self.problems[f"{name} with {lack}"].append(f"node {_label(node)}")
        if lacks:
            return None
        if schema is None:
            inputs = inputs[: len(operator.inputs)]
            if missing := operator.missing(inputs, {*attributes, *_PASSED_BY_US}):
                raise ValueError(f"node {_label(node)} is not valid: {name} needs {', '.join(missing)}")
            return Step(operator, _label(node), inputs, outputs, attributes, guards=guards)
        if operator.is_random:
            attributes["seeds"] = Seeds(attributes.pop("seed", None))
        # The checker would not find the names that a body reads from outside.
        if not schema.deprecated and opset == self._opset and "body" not in attributes:
            self._check(node)
        defaults = {key: each.default_value for key, each in schema.attributes.items() if each.default_value.name}
        attributes = {key: self._attribute(each) for key, each in defaults.items()} | attributes
        output_types = _output_types(schema, inputs, len(outputs))
        return Step(operator, _label(node), inputs, outputs, attributes, self._opset, output_types, guards)

    def _check(self, node: onnx.NodeProto) -> None:
        # Tensors have been read already, and the checker would look for external ones in the wrong folder.
        if not any(each.type in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR) for each in node.attribute):
            try:
                checker.check_node(node, self._context)
            except checker.ValidationError as error:
                raise ValueError(f"node {_label(node)} is not valid: {str(error).splitlines()[0]}") from None

    def _attribute(self, attribute: AttributeProto) -> Any:
        value = helper.get_attribute_value(attribute)
        if attribute.type == AttributeProto.TENSOR:
            return self._tensor(value)
        if attribute.type == AttributeProto.SPARSE_TENSOR:
            return self._sparse(value)
        if attribute.type == AttributeProto.STRINGS:
            return [each.decode(errors="replace") for each in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _tensor(self, tensor: onnx.TensorProto) -> HostArray:
        if external_data_helper.uses_external_data(tensor) and self._folder is None:
            raise ValueError(f"tensor {tensor.name!r} is in another file; give the model's path, so it can be found")
        try:
            return self._weights.array_of(tensor, self._folder)
        except (checker.ValidationError, ValueError, TypeError, KeyError, OSError) as error:
            raise ValueError(f"tensor {tensor.name!r} cannot be read: {error}") from error

    def _sparse(self, tensor: onnx.SparseTensorProto) -> HostArray:
        values, indices = self._tensor(tensor.values), self._tensor(tensor.indices)
        try:
            dense = np.zeros(checked_shape("sparse tensor", list(tensor.dims)), values.dtype)
            dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
        except (IndexError, MemoryError) as error:
            raise ValueError(f"tensor {tensor.values.name!r} cannot be read: {error}") from error
        return dense


def _is_known(schema: defs.OpSchema) -> bool:
    """Whether some opset that we follow has this version of the operator."""
    version = schema.since_version
    if schema.name == "Scan" and version < 9:  # That had an axis for the batch, and other inputs.
        return False
    return version <= LAST_OPSET and defs.get_schema(schema.name, max(version, FIRST_OPSET)).since_version == version


def _unsupported_attributes(operator: Operator, attributes: Mapping[str, Any]) -> list[str]:
    lacks = []
    for name, value in attributes.items():
        if name not in operator.parameters or name in _PASSED_BY_US:
            lacks.append(f"the attribute {name}")
        elif (choices := operator.parameters[name]) and value not in choices:
            lacks.append(f"{name}={value!r}")
    return lacks


def _output_types(schema: defs.OpSchema, inputs: Sequence[str], outputs: int) -> tuple[int | None, ...]:
    types = [each.type_str if name else None for each, name in zip(schema.inputs, inputs, strict=False)]
    wanted = [schema.outputs[min(position, len(schema.outputs) - 1)].type_str for position in range(outputs)]
    return tuple(types.index(each) if each in types and not each.startswith("tensor(") else None for each in wanted)
