"""Quicker stand-ins for `ChildProcess`, for the tests that are not about processes."""

import multiprocessing
import os
import pickle
import pkgutil
from concurrent.futures import ProcessPoolExecutor

from npuflow.basics.child_process import _answer


class InThisProcess:
    def __init__(self, **_):
        pass

    def call(self, function, *arguments):
        made = pkgutil.resolve_name(function)(*pickle.loads(pickle.dumps(arguments)))
        return pickle.loads(pickle.dumps(made))

    def stop(self):
        pass


class ForkedWithPyTorch(InThisProcess):
    """Still a fresh process for each call, but from one that has imported PyTorch already."""

    def call(self, function, *arguments):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["torch._dynamo", "torch.onnx._internal.exporter._core", "torchvision"])
        with ProcessPoolExecutor(1, context) as pool:
            succeeded, value = pool.submit(_answer_in, dict(os.environ), function, arguments).result()
        if succeeded:
            return value
        raise value


def _answer_in(environment, function, arguments):
    os.environ.clear()
    os.environ.update(environment)
    return _answer(function, arguments)
