"""Read an ONNX file, or say exactly why it is not one."""

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from npuflow.basics.errors import InputError, file_errors, one_line
from npuflow.basics.ordering import execution_order
from npuflow.basics.text import dimensions, listing
from npuflow.ir.graph import STANDARD_DOMAINS, all_graphs, captures
from npuflow.request.sources import MAX_MODEL_BYTES, too_large
from npuflow.store.input_log import SIDE_FILES, InputLog

MAX_NODES = 500_000
MAX_TENSOR_ELEMENTS = 2**30

_SIGNATURES = (
    (b"version https://git-lfs", "a Git LFS pointer", "Fetch the real file with `git lfs pull`."),
    (b"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint", "Convert it with `npuflow export`."),
    (b"\x80\x02", "a pickle, such as a PyTorch checkpoint", "Convert it with `npuflow export`."),
    (b"\x80\x04", "a pickle, such as a PyTorch checkpoint", "Convert it with `npuflow export`."),
    (b"\x89HDF", "an HDF5 (Keras) checkpoint", "Save it as a SavedModel and use `npuflow export`."),
    (b"\x1f\x8b", "a gzip archive", "Unpack it first."),
    *(
        (start, "a picture", "Name the model first, and give pictures to --calib or to `npuflow run`.")
        for start in (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"BM", b"II*\0", b"MM\0*")
    ),
    (b"<", "an HTML or XML page", "The download probably failed; fetch the raw file."),
    (b"{", "JSON text", "The download probably failed; fetch the raw file."),
)


def load_model(path: Path, inputs: InputLog) -> ModelProto:
    """The model with its side files inside it and its nodes in execution order."""
    model = _parse(path, inputs)
    if len(model.graph.node) > MAX_NODES:
        raise InputError(f"{path} has {len(model.graph.node):,} nodes; the limit is {MAX_NODES:,}.")
    _check_names(model, path)
    files = _side_files_of(model, path)
    if sum(file.stat().st_size for file in (path, *files)) > MAX_MODEL_BYTES:
        raise too_large(path)
    side_data = {}
    for file in files:
        with file_errors("read", file):
            side_data[file] = inputs.read_bytes(file)
    inputs.note_listing(SIDE_FILES, path, files)
    budget = MAX_MODEL_BYTES - path.stat().st_size  # many tensors may point at the same bytes
    for tensor in _tensors(model):
        check_shape(tensor.name, tuple(tensor.dims), path)
        if tensor.data_location == TensorProto.EXTERNAL:
            budget -= _take_side_data(tensor, path, side_data, budget)
        _check_data(tensor, path)
    _sort_nodes(model.graph, path)
    return model


def side_files(path: Path) -> list[Path]:
    """The files beside a model that hold its weights."""
    return _side_files_of(_parse(path, InputLog()), path)


def _side_files_of(model: ModelProto, path: Path) -> list[Path]:
    external = (item for item in _tensors(model) if item.data_location == TensorProto.EXTERNAL)
    return sorted({_side_file(tensor, path) for tensor in external})


def check_shape(name: str, shape: tuple[int, ...], path: object) -> None:
    if math.prod(abs(size) for size in shape) > MAX_TENSOR_ELEMENTS:
        raise InputError(
            f"{path}: tensor {name!r} has the absurd shape {dimensions(shape)}; the limit is "
            f"{MAX_TENSOR_ELEMENTS:,} elements. Export it with the size that the device will see."
        )


def _parse(path: Path, inputs: InputLog) -> ModelProto:
    with file_errors("read", path):
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise too_large(path)
        data = inputs.read_bytes(path)
    if not data:
        raise InputError(f"{path} is empty. Export or copy it again.")
    try:
        model = ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        model = ModelProto()
    if not model.graph.output or not model.opset_import:
        head = data[:200].lstrip(b"\xef\xbb\xbf \t\r\n")
        for signature, what, fix in _SIGNATURES:
            if head.startswith(signature):
                raise InputError(f"{path} is {what}, not an ONNX model. {fix}")
        raise InputError(f"{path} is not a whole ONNX model: it is truncated or damaged. Export or copy it again.")
    if not any(item.domain in STANDARD_DOMAINS for item in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", 13))
    return model


def _tensors(model: ModelProto) -> Iterator[TensorProto]:
    for graph in all_graphs(model.graph):
        yield from graph.initializer
        yield from (item.t for node in graph.node for item in node.attribute if item.HasField("t"))


def _check_names(model: ModelProto, path: Path) -> None:
    """Protobuf hands back bytes where a name is not UTF-8, which happens only in damaged files."""
    for graph in all_graphs(model.graph):
        names = [value.name for value in (*graph.input, *graph.output, *graph.value_info)]
        names += [tensor.name for tensor in graph.initializer]
        for node in graph.node:
            names += [node.name, node.op_type, node.domain, *node.input, *node.output]
            names += [attribute.name for attribute in node.attribute]
        if not all(isinstance(name, str) for name in names):
            raise InputError(f"{path} is damaged: a name in it is not text. Export or copy it again.")


def _side_file(tensor: TensorProto, path: Path) -> Path:
    location = next((str(item.value) for item in tensor.external_data if item.key == "location"), "")
    file = path.parent / location.replace("\\", "/").replace("\0", "")
    # A link may lead to wherever the model's own link leads, as in the caches of model hubs.
    homes = (path.parent.resolve(), path.resolve().parent)
    if not any(Path(os.path.realpath(file)).is_relative_to(home) for home in homes):
        raise InputError(
            f"{path} names a side file outside its own folder: {location!r}. "
            "Save the model again with its weights beside it."
        )
    if not file.is_file():
        raise InputError(
            f"{path} keeps its weights in the side file {location!r}, which is missing. Copy it beside the model."
        )
    return file


def _take_side_data(tensor: TensorProto, path: Path, side_data: Mapping[Path, bytes], budget: int) -> int:
    file = _side_file(tensor, path)
    keys = {item.key: str(item.value) for item in tensor.external_data}
    size = len(side_data[file])
    offset = keys.get("offset") or "0"
    length = keys.get("length") or ""
    if not (offset + length).isdecimal() or len(offset + length) > 40:
        raise InputError(f"{path} is damaged: {tensor.name!r} has no valid place in {file.name}.")
    start = int(offset)
    count = int(length) if length else size - start
    if count > budget:
        raise too_large(path)
    if count < 0 or start + count > size:
        raise InputError(f"The side file {file} is truncated: {tensor.name!r} lies past its end. Copy it again.")
    tensor.raw_data = side_data[file][start : start + count]
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")
    return count


def _check_data(tensor: TensorProto, path: Path) -> None:
    try:
        numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{path} is damaged: the data of {tensor.name!r} does not fit its shape ({one_line(error)}). "
            "Export it again."
        ) from error


def _sort_nodes(graph: GraphProto, path: Path) -> None:
    """Put nodes in execution order, keeping the file's order wherever it is valid."""
    known = {"", *(value.name for value in graph.input), *(tensor.name for tensor in graph.initializer)}
    known.update(tensor.values.name for tensor in graph.sparse_initializer)
    made: dict[str, int] = {}
    for index, node in enumerate(graph.node):
        if not any(node.output):
            raise InputError(f"{path} is damaged: node {node.name!r} has no output.")
        for name in filter(None, node.output):
            if name in made or name in known:
                raise InputError(f"{path} is damaged: tensor {name!r} is written twice.")
            made[name] = index
    needs = [{*node.input, *captures(node)} - known for node in graph.node]
    if missing := {value.name for value in graph.output}.union(*needs) - made.keys() - known:
        raise InputError(f"{path} is damaged: nothing produces {listing(map(repr, sorted(missing)))}.")
    order, stuck = execution_order([{made[name] for name in names} for names in needs])
    if stuck:
        among = listing(graph.node[index].name or graph.node[index].op_type for index in stuck)
        raise InputError(f"{path} has a cycle among {among}. An ONNX graph cannot loop; export it again.")
    if order != sorted(order):
        replace_nodes(graph, [graph.node[index] for index in order])


def replace_nodes(graph: GraphProto, nodes: list[NodeProto]) -> None:
    copies = [NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del graph.node[:]
    graph.node.extend(copies)
