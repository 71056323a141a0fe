"""Errors that give the install command of a missing optional dependency."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from mindcast.utils.errors import InputError

# For each extra that is checked in advance, the packages that it cannot work without.
REQUIRED_PACKAGES = {
    "torch": ("torch",),
    "postgres": ("psycopg",),
    "llm": ("torch", "transformers"),
    "adapt": ("torch", "transformers", "trl", "peft"),
}


def require_extra(extra: str, feature: str) -> None:
    """Raise `InputError` unless the packages of `extra` are installed.

    They are not imported, so this check can run before any slow work starts.
    `feature` is the subject of the message, such as "The model 'cit'".
    """
    for package in REQUIRED_PACKAGES[extra]:
        if find_spec(package) is None:
            raise InputError(_format_missing_package(feature, package, extra))


@contextmanager
def translate_import_errors(extra: str) -> Iterator[None]:
    """Convert `ModuleNotFoundError` to an `InputError` with the command that installs `extra`.

    Use it around the first use of a lazy import.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(_format_missing_package("This", error.name, extra)) from error


def _format_missing_package(feature: str, package: str | None, extra: str) -> str:
    return (
        f"{feature} needs the package {package}, which comes with the `{extra}` extra. "
        f'In your clone of mindcast, run: pip install ".[{extra}]"'
    )
