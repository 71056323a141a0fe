"""The exception for invalid input, and helpers that build its messages."""

import difflib
from collections.abc import Collection, Iterable

MAX_CAUSE_LENGTH = 200


class InputError(ValueError):
    """Raised for an invalid file, study setting or parameter.

    The message names the location, the cause and the remedy. A command prints it without a
    traceback and exits with code 2.

    Examples
    --------
    >>> import mindcast
    >>> try:
    ...     mindcast.plan(power=2)
    ... except mindcast.InputError as error:
    ...     print(error)
    The option `power` must be from 0.1 to 0.99; got 2.
    """


def validate_choices(kind: str, names: Iterable[str], choices: Collection[str]) -> None:
    """Raise `InputError` for the first of `names` that is not in `choices`.

    `kind` is the noun that the message uses for a name, such as "model".
    """
    for name in names:
        if name not in choices:
            raise InputError(f"There is no {kind} {name!r}. {format_suggestion(name, choices)}")


def validate_range(name: str, value: float, minimum: float, maximum: float) -> None:
    """Raise `InputError` unless the option `name` has a `value` in [minimum, maximum]."""
    if not minimum <= value <= maximum:
        raise InputError(
            f"The option `{name}` must be from {minimum:,} to {maximum:,}; got {value}."
        )


def format_suggestion(name: str, choices: Collection[str], max_count: int = 12) -> str:
    """Return a sentence with the closest of `choices` to `name`, or else a list of them."""
    if close_matches := difflib.get_close_matches(name, choices, n=1):
        return f"Did you mean {close_matches[0]!r}?"
    return f"Choose from: {format_truncated_list(choices, max_count)}."


def format_truncated_list(names: Collection[str], max_count: int = 6) -> str:
    """Join the first `max_count` names, and count the rest.

    >>> format_truncated_list(["a", "b", "c"], max_count=2)
    'a, b and 1 more'
    """
    joined_names = ", ".join(list(names)[:max_count])
    omitted_count = len(names) - max_count
    return f"{joined_names} and {omitted_count:,} more" if omitted_count > 0 else joined_names


def format_error_cause(error: BaseException | str) -> str:
    """Return the first line of a library's error, for use inside a sentence."""
    first_line = str(error).strip().partition("\n")[0]
    return first_line[:MAX_CAUSE_LENGTH].rstrip(".") or type(error).__name__
