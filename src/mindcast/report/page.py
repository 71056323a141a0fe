"""Render a template as a self-contained page, and the filters that templates use."""

import html
import math
import re
from collections import Counter
from contextlib import suppress
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from platformdirs import user_cache_path
lazy import vl_convert

import mindcast
from mindcast.study import Target, UndatedTarget
from mindcast.utils.errors import InputError, format_truncated_list
from mindcast.utils.output import write_files

# The macros `render_figure` and `render_table` emit this in place of a number. Autoescaping keeps
# it out of users' text.
COUNTER_PLACEHOLDER = re.compile(r"<counter (\w+)>")
MISSING_VALUE = "–"
MINUS_SIGN = "−"


def render_page(template_name: str, **context: object) -> str:
    """Render a template, and number its figures and tables.

    Raises
    ------
    jinja2.UndefinedError
        If the template uses a variable or an attribute that does not exist.
    """
    page = get_template_environment().get_template(template_name).render(context)
    # CSS counters skip closed sections, so their numbers would change when one is opened.
    counters = Counter[str]()

    def increment_counter(match: re.Match[str]) -> str:
        counters[match[1]] += 1
        return str(counters[match[1]])

    return COUNTER_PLACEHOLDER.sub(increment_counter, page)


def wrap_in_iframe(page: str) -> str:
    """Wrap a page for a notebook, in a frame that isolates its styles and scripts."""
    return (
        f'<iframe srcdoc="{html.escape(page)}" sandbox="allow-scripts allow-downloads" '
        'style="width: 100%; height: 40em; border: 0"></iframe>'
    )


@cache
def load_or_cache_chart_scripts() -> Markup:
    """Load Vega's scripts from the user's cache directory, or bundle them and write them there.

    Bundling takes about two seconds.
    """
    cache_path = user_cache_path("mindcast") / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return Markup(cache_path.read_text(encoding="utf-8"))
    bundle = vl_convert.javascript_bundle(None)  # type: ignore[arg-type]
    scripts = bundle.replace("</script", "<\\/script")
    with suppress(InputError):  # a read-only home directory only costs the time
        write_files(cache_path.parent, {cache_path.name: scripts})
    return Markup(scripts)


def format_number(value: float | None, format_spec: str = ",") -> str:
    """Format `value` with a typographic minus sign and no negative zero; None and NaN as a dash.

    >>> format_number(-1234), format_number(-0.001, ".2f"), format_number(None)
    ('−1,234', '0.00', '–')
    """
    if value is None or math.isnan(value):
        return MISSING_VALUE
    if "," not in format_spec:
        format_spec = format_spec.replace(".", "z.")
    return format(value, format_spec).replace("-", MINUS_SIGN)


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    """Format `count` with its noun. `plural` defaults to `singular` with an "s".

    >>> format_count(1, "day"), format_count(1200, "person", "people")
    ('1 day', '1,200 people')
    """
    noun = singular if count == 1 else plural or f"{singular}s"
    return f"{count:,} {noun}"


def join_with_commas(items: list[str], conjunction: str = "and") -> str:
    """Join `items` as in a sentence.

    >>> join_with_commas(["a", "b", "c"]), join_with_commas(["a"], "or")
    ('a, b and c', 'a')
    """
    parts = [", ".join(items[:-1]), *items[-1:]]
    return f" {conjunction} ".join(part for part in parts if part)


def format_horizon(horizon: int, target: Target | None = None) -> str:
    """Describe when a forecast is made, such as "7 days ahead"."""
    if isinstance(target, UndatedTarget):
        return f"from the first {format_count(target.first_days, 'day')}"
    return f"{format_count(horizon, 'day')} ahead" if horizon else "same day"


@cache
def get_template_environment() -> Environment:
    """Get the Jinja environment, in which any use of an undefined name is an error."""
    environment = Environment(
        loader=PackageLoader("mindcast.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = format_number, format_count, join_with_commas, format_horizon, format_truncated_list
    environment.filters |= {function.__name__: function for function in filters}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": str}
    environment.globals |= {
        "version": mindcast.__version__,
        "load_or_cache_chart_scripts": load_or_cache_chart_scripts,
    }
    return environment
