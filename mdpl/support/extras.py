"""Reports a missing optional dependency as an error with the install command."""

from collections.abc import Iterator
from contextlib import contextmanager

from mdpl.support.errors import MdplError


@contextmanager
def require_extra(extra: str, package: str) -> Iterator[None]:
    """Convert ModuleNotFoundError in the block to an error that names `package` and `extra`.

    A lazy import raises at first use, so the block must contain that use.
    """
    try:
        yield
    except ModuleNotFoundError:
        raise MdplError(
            f"package {package} is not installed; it is part of mdpl's `{extra}` extra",
            hint=f"pip install {package}",
        ) from None
