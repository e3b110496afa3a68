"""From the library's errors and times to torch's."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from torch.distributed import DistBackendError

from .._errors import Error

_MILLISECOND = timedelta(milliseconds=1)


def milliseconds(time: timedelta) -> int:
    return time // _MILLISECOND


def translate(error: BaseException) -> BaseException:
    return DistBackendError(str(error)) if isinstance(error, Error) else error


@contextmanager
def translating() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise translate(error) from None
