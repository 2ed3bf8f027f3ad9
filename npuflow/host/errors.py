"""The runtime imports nothing of npuflow, so its errors are translated here."""

from collections.abc import Iterator
from contextlib import contextmanager

from npuflow.errors import DeviceUnavailableError, InputError, NpuflowError
from npuflow.host.runtime import DeviceError, HostError, NoDeviceError


@contextmanager
def host_errors() -> Iterator[None]:
    try:
        yield
    except NoDeviceError as error:
        raise DeviceUnavailableError(
            str(error), "`npuflow doctor` checks the set-up, and --device-python names another Python."
        ) from error
    except DeviceError as error:
        raise NpuflowError(str(error)) from error
    except HostError as error:
        raise InputError(str(error)) from error
