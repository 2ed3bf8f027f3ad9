"""Sending, receiving and reading results. The firmware's own errors arrive with the receive."""

import time
from types import SimpleNamespace

import numpy as np

from ._calls import Refusal, api, expect, require, typed
from ._config import IS_V3, mark, settings
from ._enums import ChannelOrdering, short
from ._images import prepare
from ._layouts import decode, nchw
from ._model import OUTPUT_RADIX
from ._values import GenericDataInferenceDescriptor, GenericImageInferenceDescriptor, connected


def _queue(group, job, started):
    """A send waits for a free buffer and then for USB. The NPU takes the frames one by one."""
    times = settings().get("times", {})
    spent = time.perf_counter() - started  # on playing the device, which is part of the set time
    require(group._buffers.acquire(timeout=2), -7, "The device's buffers are full, and nothing is being received.")
    time.sleep(max(0, times.get("usb_ms", 0) / 1000 - spent))
    job.npu_seconds = times.get("npu_ms", 0) / 1000
    job.ready_at = group._free_at = max(group._free_at, time.perf_counter()) + job.npu_seconds
    group._pending.append(job)


def _model_for(group, descriptor, inputs):
    require(not mark(connected(group)._ports[0], "unplugged").exists(), 14, "The device is gone.")
    require(descriptor.model_id in connected(group)._models, 35, "The id is not in the NEF.")
    model = group._models[descriptor.model_id]
    expect(len(inputs) == len(model.shapes), f"The model has {len(model.shapes)} inputs.")
    return model


@api
def generic_image_inference_send(device_group, generic_inference_input_descriptor):
    descriptor = typed(generic_inference_input_descriptor, GenericImageInferenceDescriptor)
    images = descriptor.input_node_image_list
    model = _model_for(device_group, descriptor, images)
    for crop in range(max(1, *(len(image.inference_crop_box_list) for image in images))):
        started = time.perf_counter()
        job = SimpleNamespace(kind="image", model=model, number=descriptor.inference_number, refusal=None)
        try:
            entries = zip(images, model.shapes, model.layouts)
            job.integers, job.infos = zip(
                *(prepare(image, crop, device_group._chip, *node) for image, *node in entries)
            )
        except Refusal as refusal:
            job.refusal = refusal
        job.seconds = time.perf_counter() - started
        _queue(device_group, job, started)


@api
def generic_data_inference_send(device_group, generic_inference_input_descriptor):
    descriptor = typed(generic_inference_input_descriptor, GenericDataInferenceDescriptor)
    started = time.perf_counter()
    model = _model_for(device_group, descriptor, descriptor.input_node_data_list)
    entries = zip(descriptor.input_node_data_list, model.shapes, model.layouts)
    integers = [decode(data.buffer, device_group._chip, *node) for data, *node in entries]
    _queue(
        device_group,
        SimpleNamespace(
            kind="data", model=model, number=descriptor.inference_number, refusal=None, integers=integers, seconds=0
        ),
        started,
    )


def _receive(group, kind):
    require(connected(group)._pending, -7, "Nothing was sent.")
    job = group._pending.popleft()
    time.sleep(max(0, job.ready_at - time.perf_counter()))
    group._buffers.release()
    if group._results == group._unplug_after:
        mark(group._ports[0], "unplugged").touch()
        raise Refusal(17, "The device is gone.")
    group._results += 1
    expect(job.kind == kind, f"A {job.kind} send needs a {job.kind} receive.")
    if job.refusal:
        raise job.refusal
    started = time.perf_counter()
    outputs = group._canned.get(job.model) or job.model.run(job.integers)
    if job.npu_seconds:
        group._canned[job.model] = outputs
    if group._profile is not None:
        totals = group._profile.setdefault(job.model.descriptor.id, np.zeros(3))
        totals += (job.seconds, job.npu_seconds or time.perf_counter() - started, 1)
    header = SimpleNamespace(inference_number=job.number, num_output_node=len(outputs))
    if kind == "image":
        header.hw_pre_proc_info_list = list(job.infos)
    return SimpleNamespace(header=header, _outputs=outputs, _nodes=job.model.descriptor.output_nodes, _chip=group._chip)


@api
def generic_image_inference_receive(device_group):
    return _receive(device_group, "image")


@api
def generic_data_inference_receive(device_group):
    return _receive(device_group, "data")


def _retrieve(index, result, ordering):
    expect(0 <= typed(index, int) < len(result._outputs), "There is no such output.")
    order = short(typed(ordering, ChannelOrdering))
    if order == "DEFAULT":
        order = "HCW" if result._chip == 520 else "CHW"
    require(order == "CHW" or result._chip != 730, 12, "730 refuses HCW and HWC.")
    output = result._outputs[index].astype(np.float32)
    values = output.reshape(nchw(output.shape)).transpose(["NCHW".index(axis) for axis in "N" + order]).copy()
    node = SimpleNamespace(num_data=output.size, channels_ordering=ordering)
    if IS_V3:
        # The shape is the ONNX's whatever the ordering, so a wrong ordering gives wrong values and no error.
        node.ndarray = values.reshape(output.shape)
        node.shape = list(output.shape)
        node.name = result._nodes[index].name if result._chip == 730 else ""
    else:
        node.ndarray = values
        _, node.channel, node.height, node.width = nchw(output.shape)
    return node


@api
def generic_inference_retrieve_float_node(node_idx, generic_raw_result, channels_ordering):
    return _retrieve(node_idx, generic_raw_result, channels_ordering)


@api
def generic_inference_retrieve_fixed_node(node_idx, generic_raw_result, channels_ordering):
    node = _retrieve(node_idx, generic_raw_result, channels_ordering)
    node.ndarray = np.clip(np.rint(node.ndarray * 2**OUTPUT_RADIX), -32768, 32767).astype(np.int16)
    return node


@api
def profile_set_enable(device_group, enable):
    connected(device_group)._profile = {} if typed(enable, bool) else None


@api
def profile_get_statistics(device_group):
    """The times are the host's own, and say nothing of a device."""
    expect(connected(device_group)._profile is not None, "Profiling is off.")
    statistics = []
    for totals in device_group._profile.values():
        preparing, inferring = (1000 * totals[:2] / totals[2]).tolist()
        statistics.append(
            SimpleNamespace(
                avg_pre_process_ms=preparing,
                avg_inference_ms=inferring,
                avg_cpu_op_ms=0.0,
                cpu_op_count=0,
                inference_count=int(totals[2]),
            )
        )
    return SimpleNamespace(model_statistic_list=statistics)
