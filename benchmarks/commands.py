"""Every command and its Python function, on a small and a large simulated input.

usage: python -m benchmarks.commands [small] [large] [COMMAND...]

A command is timed as a whole process. Its function is timed with the saving of its result, in this
process, which has loaded the libraries. Neither uses a cache. The first rows are lower bounds.
"""

import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import polars as pl

import mindcast
from benchmarks.common import measure_seconds, print_table, run_command, run_python
from mindcast.cli.demo import run_demo

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COHORTS = {"small": (30, 120, 12), "large": (1000, 365, 50)}  # people, days and sensors
UNITS = {"small": 1, "large": 8}  # people assessed, training steps, and pairs or weeks scored
ARTICLES = {"small": 10, "large": 1000}
WORDS = ["sleep", "mood", "stress", "week", "people", "rest", "heart", "walk", "night", "work"]
ASSESSMENT_TABLE = '\n[assessment]\ntarget = "anxiety"\ncutoff = 1\n'
LIGHT_MODELS = ["cohort", "last", "person", "history", "personal"]


def write_articles(directory, count, seed):
    directory.mkdir()
    for number in range(count):
        sentences = np.random.default_rng([seed, number]).choice(WORDS, (300, 15))
        (directory / f"{number}.txt").write_text(". ".join(map(" ".join, sentences)))
    return directory


def build_jobs(size, directory):
    """Return each command's arguments, and its Python equivalent as a function of a directory."""
    people, days, features = COHORTS[size]
    study = mindcast.simulate(people, days, features).save(directory / "data")
    count = UNITS[size]
    study.write_text(study.read_text() + ASSESSMENT_TABLE)
    articles = write_articles(directory / "articles", ARTICLES[size], 0)
    general = write_articles(directory / "general", 3 * ARTICLES[size], 1)
    # Later commands start from what earlier functions wrote.
    model, corpus, pairs = (directory / name for name in ("fit", "adapt corpus", "adapt augment"))
    participant_ids = [f"S{n + 1:0{max(3, len(str(people)))}}" for n in range(count)]
    week = {
        "as_of": "2025-02-16",
        "participants": participant_ids,
        "refine": 0,
        "calibration_weeks": 0,
    }
    scored = {"variants": ["refined"], "weeks": count, "refine": 0, "calibration_weeks": 0}
    training = {"steps": count, "batch": 1}
    return {
        "demo": ([], run_demo),
        "simulate": (
            format_flags(people=people, days=days, features=features),
            lambda output_directory: mindcast.simulate(people, days, features).save(
                output_directory
            ),
        ),
        "init": (
            [study.parent],
            lambda output_directory: mindcast.init(study.parent, output_directory),
        ),
        "check": ([study], lambda output_directory: mindcast.check(study).save(output_directory)),
        "evaluate": (
            [study, *format_flags(models=LIGHT_MODELS)],
            lambda output_directory: mindcast.evaluate(study, models=LIGHT_MODELS).save(
                output_directory
            ),
        ),
        "annotate": (
            [study],
            lambda output_directory: mindcast.annotate(study).save(output_directory),
        ),
        "fit": ([study], lambda output_directory: mindcast.fit(study).save(output_directory)),
        "forecast": (
            [model, study],
            lambda output_directory: mindcast.forecast(model, study).save(output_directory),
        ),
        "assess": (
            [study, *format_flags(llm=MODEL, **week)],
            lambda output_directory: mindcast.assess(study, MODEL, output_directory, **week).save(
                output_directory
            ),
        ),
        "ablate": (
            [study, *format_flags(llm=MODEL, encoder="", **scored)],
            lambda output_directory: mindcast.ablate(
                study, MODEL, output_directory, encoder=None, **scored
            ).save(output_directory),
        ),
        "adapt corpus": (
            [articles, "--general", general],
            lambda output_directory: mindcast.build_corpus(articles, general).save(
                output_directory
            ),
        ),
        "adapt pretrain": (
            [corpus, "--lora", *format_flags(llm=MODEL, **training)],
            lambda output_directory: mindcast.pretrain(
                corpus, MODEL, output_directory, lora=True, **training
            ),
        ),
        "adapt augment": (
            [study, "--no-causal"],
            lambda output_directory: mindcast.augment(study, output_directory, causal=False).save(
                output_directory
            ),
        ),
        "adapt finetune": (
            [pairs, "--lora", *format_flags(llm=MODEL, **training)],
            lambda output_directory: mindcast.finetune(
                pairs, MODEL, output_directory, lora=True, **training
            ),
        ),
        "adapt compare": (
            [pairs, MODEL, *format_flags(most=count)],
            lambda output_directory: mindcast.compare_models(
                pairs, [MODEL], output_directory, most=count
            ).save(output_directory),
        ),
    }


def format_flags(**options):
    return [
        f"--{name.replace('_', '-')}={','.join(value) if isinstance(value, list) else value}"
        for name, value in options.items()
    ]


def measure_lower_bounds(directory):
    tables = [str(path) for path in directory.glob("data/*.csv")]
    reading = f"import polars; [polars.read_csv(path) for path in {tables}]"
    loading = f"import transformers as t; t.AutoModelForCausalLM.from_pretrained({MODEL!r})"
    scripts = {"Polars reads the tables": reading, "transformers loads the model": loading}
    return [
        {"command": label} | run_python("-c", code).to_columns() for label, code in scripts.items()
    ]


def time_commands(size, selected_names):
    with tempfile.TemporaryDirectory() as temporary_directory, redirect_stdout(sys.stderr):
        directory = Path(temporary_directory)
        jobs = build_jobs(size, directory)
        rows = measure_lower_bounds(directory)
        for name, (arguments, function) in jobs.items():
            if (selected_names and name.split()[-1] not in selected_names) or (name, size) == (
                "demo",
                "large",
            ):
                continue
            usage = run_command(*name.split(), *arguments, "-o", directory / f"{name} by command")
            function_seconds = measure_seconds(lambda: function(directory / name))  # noqa: B023
            print(
                row := {"command": name} | usage.to_columns() | {"Python": function_seconds},
                flush=True,
            )
            rows.append(row)
    return pl.DataFrame(rows).rename(lambda c: c if c == "command" else f"{size}: {c}")


if __name__ == "__main__":
    for name in mindcast.__all__:
        getattr(mindcast, name)
    sizes = [size for size in COHORTS if size in sys.argv] or list(COHORTS)
    tables = [time_commands(size, set(sys.argv[1:]) - set(sizes)) for size in sizes]
    print_table(tables[0].join(tables[1], "command", "left") if tables[1:] else tables[0], 1)
