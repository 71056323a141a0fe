"""Progress bars, which are displayed only in a terminal or a notebook."""

from collections.abc import Iterable, Iterator
from importlib.util import find_spec

lazy from rich.console import Console
lazy from rich.progress import track


def track_progress[T](
    items: Iterable[T], description: str, total: int | None = None
) -> Iterator[T]:
    """Yield each of `items`, and display a transient progress bar on standard error."""
    console = Console(stderr=True)
    # In a notebook without ipywidgets, Rich would print a warning instead of each bar.
    can_display = find_spec("ipywidgets") if console.is_jupyter else console.is_terminal
    yield from track(
        items, description, total=total, console=console, transient=True, disable=not can_display
    )
