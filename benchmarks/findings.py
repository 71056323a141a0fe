"""Error rates and power of the findings. All data are simulated, except in `real`.

usage: python -m benchmarks.findings [errors] [few] [forecasts] [mixed] [planned]
       python -m benchmarks.findings real DIRECTORY

DIRECTORY holds the priors that leave each study out, from `python -m benchmarks.prior DIRECTORY`.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import mindcast
from benchmarks import designs
from benchmarks.common import BENCHMARK_STUDIES, get_study_path, print_table, use_prior_without
from mindcast.statistics.associations import AssociationAnalysis

SEEDS = 100
LATENT_SLOPES = {"linear": -0.15, "strong": -0.6, "opposite": 0.3}


def evaluate_design(design, seed, people=30, days=60, models=("person",), split="future"):
    """Evaluate one cohort. The association tests use no model, so `person` is enough for them."""
    cohort = designs.simulate_design(design, seed, people, days)
    if np.nanstd(cohort.levels) == 0:  # one person, at the end of the scale
        return {}
    result = mindcast.evaluate(cohort.study, models=models, horizons=[1], split=split)
    findings = result.findings.drop_nulls("estimate")
    row = {
        name: verdict == "yes" for name, verdict in findings.select("question", "verdict").rows()
    }
    effects = result.associations.drop_nulls("low")
    if design in ("linear", "strong") and people > 1:
        row["covered"] = compute_coverage(
            effects.filter(sensor="sleep"), designs.compute_true_slope(LATENT_SLOPES[design])
        )
    elif design in designs.NULL_DESIGNS and design != "echo":
        row["covered"] = compute_coverage(effects, 0)
    if design in LATENT_SLOPES:
        participant_effects = result.person_effects.filter(
            sensor="sleep", shape="linear"
        ).drop_nulls("low")
        latent_slopes = (
            np.resize([1, -1 if design == "opposite" else 1], (people, 1)) * LATENT_SLOPES[design]
        )
        truth = designs.compute_true_slope(latent_slopes, cohort.trait)[
            participant_effects["participant"].cast(int).to_numpy()
        ]
        row["each covered"] = compute_coverage(participant_effects, pl.Series(truth))
    return row


def compute_coverage(rows, truth):
    return ((rows["low"] <= truth) & (rows["high"] >= truth)).mean()


def measure_rates(names, seeds=SEEDS, **options):
    for design in names:
        rows = pl.DataFrame(
            [row for seed in range(seeds) if (row := evaluate_design(design, seed, **options))]
        )
        yield {"design": design, **options, "seeds": len(rows)} | rows.mean().row(0, named=True)


def measure_error_rates():
    return measure_rates(designs.DESIGNS)


def measure_small_cohorts():
    for people, days in ((1, 150), (5, 90), (12, 60)):
        yield from measure_rates(
            ["season", "shared_days", "exams", "strong"], people=people, days=days
        )


def measure_forecast_findings():
    yield from measure_rates(["noise"], models=["personal"], split="future")
    for split in ("future", "new-people"):
        yield from measure_rates(
            ["season", "linear", "strong"], 20, models=["personal"], split=split
        )


def compare_with_mixed_model():
    """Compare with statsmodels' mixed model with a random slope, fitted once for each sensor."""
    from statsmodels.formula.api import mixedlm

    warnings.simplefilter("ignore")
    study = designs.simulate_design("linear", 0, people=60).study
    task_analysis = mindcast.evaluate(
        study, models=["person"], horizons=[1]
    )._analysis.task_analyses[0]
    samples = task_analysis.samples
    start = time.process_time()
    analysis = AssociationAnalysis(samples, seed=0)
    effects = analysis.within_effects
    _ = analysis.participant_effects  # cached properties, evaluated to include them in the time
    _ = analysis.sign_flip_test
    seconds = time.process_time() - start
    for number, sensor in enumerate(designs.SENSORS):
        reading = pl.Series(samples.windows.days(1)[:, 0, number]).fill_nan(None)
        rows = pl.DataFrame({"id": samples.person, "y": samples.value, "x": reading}).drop_nulls()
        x = pl.col("x")
        rows = rows.with_columns(((x - x.mean()) / x.std(ddof=0)).over("id")).to_pandas()
        start = time.process_time()
        fit = mixedlm("y ~ x", rows, groups="id", re_formula="~x").fit()
        yield {
            "sensor": sensor,
            "effect": effects[0, number],
            "margin": effects[2, number] - effects[0, number],
            "mixed": fit.params["x"],
            "mixed margin": 1.96 * fit.bse["x"],
            "seconds, all sensors": seconds,
            "mixed seconds": time.process_time() - start,
        }


def measure_planned_power():
    """Estimate `plan`'s power for the design `linear`, to compare with the table `errors`."""
    cohort = designs.simulate_design("linear", 0, people=500)
    levels = cohort.levels - np.nanmean(cohort.levels, axis=1, keepdims=True)
    effect = abs(designs.compute_true_slope(LATENT_SLOPES["linear"])) / np.nanstd(levels)
    table = mindcast.plan(cohort.study, effect=effect, people=[30], days=[60]).table
    return table.with_columns(effect=effect).to_dicts()


def count_real_verdicts():
    for study in BENCHMARK_STUDIES:
        with use_prior_without(study, Path(sys.argv[-1])):
            result = mindcast.evaluate(get_study_path(study), models=["personal"])
        findings = result.findings.drop_nulls("estimate")
        for (horizon,), rows in findings.group_by("horizon", maintain_order=True):
            verdict = pl.format("{} / {} / {}", *((pl.col("verdict") == v).sum() for v in VERDICTS))
            counts = rows.group_by("question", maintain_order=True).agg(verdict)
            yield {"study": study, "horizon": horizon} | dict(counts.rows())


VERDICTS = "yes", "no", "unclear"

if __name__ == "__main__":
    tables = {
        "errors": measure_error_rates,
        "few": measure_small_cohorts,
        "forecasts": measure_forecast_findings,
        "mixed": compare_with_mixed_model,
        "planned": measure_planned_power,
        "real": count_real_verdicts,
    }
    for name, measure_table in tables.items():
        if name in sys.argv[1:]:
            print_table(pl.DataFrame(list(measure_table()), infer_schema_length=None))
            sys.stdout.flush()
