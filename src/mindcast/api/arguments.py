"""Normalize the arguments that several public functions share."""

from collections.abc import Iterable


def convert_to_list[T](value: T | Iterable[T] | None) -> list[T]:
    """Return the items of `value` as a list. A string or scalar is one item, and None is none."""
    if value is None:
        return []
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [value]
