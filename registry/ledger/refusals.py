"""The HTTP status of each refusal. Only the registry's own faults are 5xx."""

from scellis.entities.errors import Code, ScellisError


class TooLargeError(ScellisError):
    """The request's body is past its limit."""


class BusyError(ScellisError):
    """The request is sound, and may succeed later."""

    seconds = 5  # for Retry-After


class DamagedDataError(ScellisError):
    """The registry's own data is at fault, and not the request."""


_BY_KIND = {TooLargeError: 413, BusyError: 429, DamagedDataError: 500}
_BY_CODE: dict[Code, int] = {
    "input": 400,
    "integrity": 400,
    "consent": 403,
    "forbidden": 403,
    "unresolved": 404,
    "conflict": 409,
}


def status_of(error: ScellisError) -> int:
    return _BY_KIND.get(type(error)) or _BY_CODE.get(error.code, 422)
