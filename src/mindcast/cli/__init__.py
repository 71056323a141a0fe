"""The command line: parse arguments, call the public functions, and print their results.

Each command imports its dependencies lazily, so that `--help` is fast.
"""

import atexit
import gc
import io
import signal
import sys
from typing import Annotated, NoReturn

import typer

import mindcast
from mindcast.cli import adapt, alerts
from mindcast.cli.annotate import run_annotate
from mindcast.cli.assess import run_ablate, run_assess
from mindcast.cli.check import run_check
from mindcast.cli.demo import run_demo
from mindcast.cli.evaluate import run_evaluate
from mindcast.cli.exit_codes import EXIT_INVALID_INPUT, EXIT_SIGNAL_OFFSET
from mindcast.cli.export import run_export
from mindcast.cli.fit import run_fit
from mindcast.cli.forecast import run_forecast
from mindcast.cli.init import run_init
from mindcast.cli.options import VerboseOption
from mindcast.cli.plan import run_plan
from mindcast.cli.simulate import run_simulate
from mindcast.utils.errors import InputError
from mindcast.utils.threads import shorten_blas_spinning

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("demo")(run_demo)
app.command("simulate")(run_simulate)
app.command("plan")(run_plan)
app.command("init")(run_init)
app.command("check")(run_check)
app.command("evaluate")(run_evaluate)
app.command("export")(run_export)
app.command("annotate")(run_annotate)
app.command("fit")(run_fit)
app.command("forecast")(run_forecast)
app.command("assess")(run_assess)
app.command("ablate")(run_ablate)
app.add_typer(alerts.app, name="alerts")
app.add_typer(adapt.app, name="adapt")


@app.callback(invoke_without_command=True)
def handle_global_options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    verbose: VerboseOption = False,
) -> None:
    """Forecast self-reports from phone and wearable data, and learn whether the sensors help."""
    if version:
        print(f"mindcast {mindcast.__version__}")
        raise typer.Exit


def main() -> None:
    """Run the command, and report an expected error as one message without a traceback."""
    shorten_blas_spinning()
    # SIGTERM from a scheduler or `kill` then runs the same cleanup as Ctrl-C.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(EXIT_SIGNAL_OFFSET + number))
    # The interpreter's last garbage collections take up to a second, for memory that exit frees.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The encoding of a redirected stream may lack a character of a participant's id.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="mindcast")
    except (InputError, OSError) as error:
        _exit_with_error(str(error))
    except MemoryError:
        _exit_with_error(
            "Out of memory. Use fewer targets, models or sensors at once, or a larger machine."
        )


def _exit_with_error(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(EXIT_INVALID_INPUT)
