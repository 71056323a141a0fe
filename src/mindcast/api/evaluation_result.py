"""The result object of `evaluate`."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from mindcast.evaluation.external_predictions import PrecomputedPredictions
from mindcast.evaluation.results import EvaluationResults
from mindcast.evaluation.runner import FitFailure
from mindcast.evaluation.study_analysis import StudyAnalysis
from mindcast.report.evaluation import render_evaluation_page
from mindcast.report.evaluation.external import format_extra_result_lines
from mindcast.report.evaluation.verdicts import VerdictSummary
from mindcast.report.page import wrap_in_iframe
from mindcast.utils.output import FileContent, write_files

EXTERNAL_PREDICTIONS_CAVEAT = "mindcast could not check the time rules of the outside forecasts."


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The result of :func:`evaluate`. A notebook displays it as the report.

    Each frame has the rows of the CSV file with the same name.

    Examples
    --------
    >>> import mindcast
    >>> study = mindcast.simulate(people=10, days=60).study
    >>> result = mindcast.evaluate(study, models=["personal"], targets=["mood"], horizons=[1])
    >>> result.findings["question"].to_list()
    ['forecastable', 'sensors-related', 'sensors-help', 'people-differ']
    >>> result.save("out").name
    'report.html'
    """

    _results: EvaluationResults

    @cached_property
    def _analysis(self) -> StudyAnalysis:
        return StudyAnalysis(self._results)

    @property
    def findings(self) -> pl.DataFrame:
        """The verdict, estimate and bounds of the four questions, by target and horizon."""
        return self._analysis.findings

    @property
    def associations(self) -> pl.DataFrame:
        """The association of each sensor with each target, within and between participants."""
        return self._analysis.associations

    @cached_property
    def person_effects(self) -> pl.DataFrame:
        """Each participant's own effect of each sensor."""
        return pl.concat(self._analysis.generate_participant_effect_batches())

    @property
    def scores(self) -> pl.DataFrame:
        """Each model's metrics on the test answers, with confidence intervals."""
        return self._results.scores

    @property
    def comparisons(self) -> pl.DataFrame:
        """The paired difference between each model and its references."""
        return self._results.comparisons

    @property
    def predictions(self) -> pl.DataFrame:
        """Each model's probabilities for each test answer."""
        return self._results.predictions

    @property
    def subgroups(self) -> pl.DataFrame:
        """The scores within each subgroup of participants."""
        return self._results.subgroups

    @property
    def backtest(self) -> pl.DataFrame:
        """The performance of the weekly list. Empty unless the split is ``"calendar"``."""
        return self._results.backtest

    @property
    def burden(self) -> pl.DataFrame:
        """Skill by the number of days between answers. Empty without ``ask_every``."""
        return self._results.burden

    @property
    def calibration(self) -> pl.DataFrame:
        """A saved model's calibration before and after recalibration. Empty without ``saved``."""
        return self._results.calibration

    @property
    def table_one(self) -> pl.DataFrame | None:
        """Table 1 of the Concept-Integrated Transformer paper. None without one of its recipes."""
        return self._results.table_one

    @property
    def failures(self) -> list[FitFailure]:
        """The fits that failed, which are therefore absent from the tables."""
        return self._results.failures

    @cached_property
    def verdict(self) -> str:
        """The findings in words, for each target and then over all targets."""
        lines = [*format_extra_result_lines(self._results), str(VerdictSummary(self._analysis))]
        prefitted_models = self._results.plan.prefitted_models.values()
        if any(isinstance(model, PrecomputedPredictions) for model in prefitted_models):
            lines.append(EXTERNAL_PREDICTIONS_CAVEAT)
        return "\n".join(lines)

    @cached_property
    def html(self) -> str:
        """The contents of ``report.html``."""
        return render_evaluation_page(self._results, self._analysis)

    def save(self, output_directory: str | Path) -> Path:
        """Write the report and its tables.

        A table that does not apply is written without rows, so that it replaces an earlier run's.

        Parameters
        ----------
        output_directory : str or pathlib.Path
            Created if it does not exist.

        Returns
        -------
        pathlib.Path
            The path of ``report.html``.
        """
        files: dict[str, FileContent] = {
            "findings.csv": self.findings,
            "associations.csv": self.associations,
            "person_effects.csv": self._analysis.generate_participant_effect_batches(),
            "predictions.csv": self._results.generate_prediction_batches(),
            "scores.csv": self.scores,
            "comparisons.csv": self.comparisons,
            "subgroups.csv": self.subgroups,
            "backtest.csv": self.backtest,
            "burden.csv": self.burden,
            "calibration.csv": self.calibration,
            "baselines.csv": self._results.baselines,
            "tests.csv": self._results.hypothesis_tests,
            "run.json": json.dumps(self._results.run_record, indent=2),
            "report.html": self.html,
        }
        return write_files(output_directory, files) / "report.html"

    def __repr__(self) -> str:
        headline = " ".join(VerdictSummary(self._analysis).headline)
        return f"<Evaluation of {self._results.study.spec.name}: {headline}>"

    def _repr_html_(self) -> str:
        return wrap_in_iframe(self.html)
