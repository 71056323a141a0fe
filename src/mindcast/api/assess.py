"""Assess each participant's behaviour and self-reports together, with a language model."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

import polars as pl

from mindcast.alerts.messages import append_alerts_to_errors
from mindcast.api.fit import FittedModel, get_model_artifact
from mindcast.api.load import StudySource, load_study
from mindcast.api.snapshots import load_snapshot_and_record_alerts
from mindcast.assessment.ablation import VARIANTS, AblationResult, run_ablation
from mindcast.assessment.serialization import JSONObject, serialize_assessment, serialize_weekly_run
from mindcast.assessment.settings import DEFAULT_ENCODER, AssessmentSettings
from mindcast.assessment.weekly import WeeklyAssessments, assess_week
from mindcast.llm import LLMSource, open_llm
from mindcast.monitoring.checklist import build_checklist
from mindcast.monitoring.snapshot import StudySnapshot
from mindcast.report.assessment import (
    collect_list_notices,
    render_ablation_page,
    render_assessments_page,
)
from mindcast.report.page import wrap_in_iframe
from mindcast.utils.output import FileContent, write_files


@dataclass(frozen=True, eq=False, repr=False)
class Assessments:
    """The result of :func:`assess`. A notebook displays it as the page.

    Examples
    --------
    >>> import mindcast
    >>> study = mindcast.simulate(people=1, days=42).study
    >>> llm = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> result = mindcast.assess(study, llm, "out", refine=0, causal=False)
    >>> result.save("out").name
    'assessments.html'
    """

    _weekly: WeeklyAssessments

    @cached_property
    def records(self) -> list[JSONObject]:
        """The lines of ``assessments.jsonl``, most urgent first."""
        return [serialize_assessment(entry, self._weekly) for entry in self._weekly.assessments]

    @property
    def counts(self) -> Counter[str]:
        """The number of participants with each status."""
        return Counter(assessment.status for assessment in self._weekly.assessments)

    @property
    def problems(self) -> list[str]:
        """The reasons why alerts or other data may be missing."""
        snapshot = self._weekly.snapshot
        return list(dict.fromkeys([*snapshot.alert_state.failures, *snapshot.read_errors]))

    @cached_property
    def html(self) -> str:
        """The contents of ``assessments.html``."""
        return render_assessments_page(self._weekly)

    def save(self, output_directory: str | Path) -> Path:
        """Write the page, its records and the run's settings.

        Parameters
        ----------
        output_directory : str or pathlib.Path
            Created if it does not exist.

        Returns
        -------
        pathlib.Path
            The path of ``assessments.html``.
        """
        files = {
            "assessments.jsonl": "".join(json.dumps(record) + "\n" for record in self.records),
            "assessments.run.json": json.dumps(serialize_weekly_run(self._weekly), indent=2),
            "assessments.html": self.html,
        }
        with append_alerts_to_errors(self._weekly.snapshot.alerts):
            return write_files(output_directory, files) / "assessments.html"

    def __str__(self) -> str:
        snapshot = self._weekly.snapshot
        alert_headline = snapshot.alert_state.headline
        headline = f"{alert_headline} Week ending {snapshot.day}, {self._weekly.headline}"
        return "\n".join([headline, *collect_list_notices(self._weekly)])

    def __repr__(self) -> str:
        return f"<Assessments. {self}>"

    def _repr_html_(self) -> str:
        return wrap_in_iframe(self.html)


@dataclass(frozen=True, eq=False, repr=False)
class Ablation:
    """The result of :func:`ablate`. Printing it gives each variant's AUC.

    Examples
    --------
    >>> import mindcast
    >>> keys = mindcast.simulate(people=8, features=2).study
    >>> keys["assessment"] = {"target": "anxiety", "cutoff": 1}
    >>> result = mindcast.ablate(
    ...     keys, "HuggingFaceTB/SmolLM2-135M-Instruct", "out", variants=["records"],
    ...     weeks=1, refine=0, calibration_weeks=0, encoder=None,
    ... )
    >>> result.formats["format"].to_list()
    ['json', 'raw', 'summary', 'refined']
    """

    _result: AblationResult

    @property
    def scores(self) -> pl.DataFrame:
        """The metrics of each variant and reference, with confidence intervals."""
        return self._result.scores

    @property
    def formats(self) -> pl.DataFrame:
        """The token count and perplexity of each format of the behaviour text."""
        return self._result.formats

    @property
    def predictions(self) -> pl.DataFrame:
        """Each variant's score, probability and verdict for each test week."""
        return self._result.predictions

    @cached_property
    def html(self) -> str:
        """The contents of ``ablation.html``."""
        return render_ablation_page(self._result)

    def save(self, output_directory: str | Path) -> Path:
        """Write the page, its tables and the run's settings.

        Parameters
        ----------
        output_directory : str or pathlib.Path
            Created if it does not exist.

        Returns
        -------
        pathlib.Path
            The path of ``ablation.html``.
        """
        run_record = self._result.run_record | {"counts": self._result.counts}
        files: dict[str, FileContent] = {
            "ablation.csv": self.scores,
            "ablation-formats.csv": self.formats,
            "ablation-predictions.csv": self.predictions,
            "ablation.run.json": json.dumps(run_record, indent=2),
            "ablation.html": self.html,
        }
        return write_files(output_directory, files) / "ablation.html"

    def __repr__(self) -> str:
        lines = []
        for name, auc in self.scores.select("variant", "auc").rows():
            auc_text = "-" if auc is None else f"{auc:.3f}"
            lines.append(f"{name:20} AUC {auc_text}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return wrap_in_iframe(self.html)


def assess(
    study: StudySource,
    llm: LLMSource,
    cache: str | Path | None = None,
    *,
    as_of: date | str | None = None,
    participants: Sequence[str] | None = None,
    refine: int = AssessmentSettings.refine,
    causal: bool = AssessmentSettings.causal,
    tau: float = AssessmentSettings.tau,
    forecast: bool = AssessmentSettings.forecast,
    calibration_weeks: int = AssessmentSettings.calibration_weeks,
    recipe: str | None = None,
    replay: bool = False,
    model: FittedModel | str | Path | None = None,
) -> Assessments:
    """Assess the latest seven days of each enrolled participant. Requires the ``llm`` extra.

    The verdict is the forecast of the study's outcome. The language model adjusts it only as far
    as it improved the forecast on earlier weeks. Unless `replay` is True, this records the alerts
    in the study's alert store.

    Parameters
    ----------
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts.
    llm : str, pathlib.Path, LLMSettings or LLM
        A hub name or a directory to run in this process, or the settings of a server.
    cache : str or pathlib.Path, optional
        A directory for the model's replies, so that an interrupted run resumes.
    as_of : datetime.date or str, optional
        The last day of the week. The default is the study's latest day.
    participants : sequence of str, optional
        The default is all who are enrolled. Anyone with an open alert is always listed.
    refine : int, default=2
        The number of rounds of self-refine.
    causal : bool, default=True
        Whether analyses, links and counterfactual questions precede the verdict.
    tau : float, default=0.5
        Links are kept above this probability.
    forecast : bool, default=False
        Whether the prompt includes mindcast's own forecast and concept scores.
    calibration_weeks : int, default=60
        The maximum number of earlier participant-weeks to test the language model on.
    recipe : {"promind"}, optional
        The paper's protocol, in which the verdict is the language model's own.
    replay : bool, default=False
        If True, the alerts are those of `as_of` instead of today's, and the store is not written.
    model : FittedModel, str or pathlib.Path, optional
        The model that gives each participant's status on the list, as in :func:`forecast`.

    Returns
    -------
    Assessments
        One assessment for each participant. Check its ``problems``.

    Examples
    --------
    >>> import mindcast
    >>> study = mindcast.simulate(people=1, days=42).study
    >>> llm = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> result = mindcast.assess(study, llm, "out", refine=0, causal=False)
    >>> list(result.records[0])[:4]
    ['participant', 'week_end', 'status', 'risk']
    """
    settings = AssessmentSettings(refine, causal, tau, forecast, calibration_weeks, recipe)
    snapshot = load_snapshot_and_record_alerts(study, as_of, replay)
    result = assess_snapshot(snapshot, llm, cache, settings, participants, model)
    snapshot.alert_state.mark_alerts_shown()
    return result


def assess_snapshot(
    snapshot: StudySnapshot,
    llm: LLMSource,
    cache: str | Path | None,
    settings: AssessmentSettings,
    participants: Sequence[str] | None,
    model: FittedModel | str | Path | None,
) -> Assessments:
    """Assess a loaded study. Any error names the participants with an open alert."""
    with append_alerts_to_errors(snapshot.alerts):
        checklist = build_checklist(snapshot, None if model is None else get_model_artifact(model))
        return Assessments(assess_week(checklist, open_llm(llm, cache), settings, participants))


def ablate(
    study: StudySource,
    llm: LLMSource,
    cache: str | Path | None = None,
    *,
    variants: Sequence[str] | None = None,
    weeks: int | None = None,
    refine: int = AssessmentSettings.refine,
    tau: float = AssessmentSettings.tau,
    calibration_weeks: int = AssessmentSettings.calibration_weeks,
    encoder: str | None = DEFAULT_ENCODER,
    seed: int = 0,
) -> Ablation:
    """Score :func:`assess` against the study's outcome, with each component on and off.

    Parameters
    ----------
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts. It must have an ``[assessment]`` table.
    llm : str, pathlib.Path, LLMSettings or LLM
        As in :func:`assess`.
    cache : str or pathlib.Path, optional
        As in :func:`assess`.
    variants : sequence of str, optional
        Any of ``records``, ``raw``, ``summary``, ``refined``, the last three with ``+causal``,
        ``refined+forecast`` and ``default``. The default is all.
    weeks : int, optional
        The maximum number of test participant-weeks, sampled at random. The default is all.
    refine : int, default=2
        The number of rounds of self-refine.
    tau : float, default=0.5
        Links are kept above this probability.
    calibration_weeks : int, default=60
        The maximum number of earlier participant-weeks to calibrate each variant on.
    encoder : str or None, default="sentence-transformers/all-MiniLM-L6-v2"
        The model that embeds the evidence for the consistency metrics. None skips them.
    seed : int, default=0
        The seed of every random choice.

    Returns
    -------
    Ablation
        The scores of the variants and of two references that use no language model.

    Examples
    --------
    >>> import mindcast
    >>> keys = mindcast.simulate(people=8, features=2).study
    >>> keys["assessment"] = {"target": "anxiety", "cutoff": 1}
    >>> result = mindcast.ablate(
    ...     keys, "HuggingFaceTB/SmolLM2-135M-Instruct", "out", variants=["records"],
    ...     weeks=1, refine=0, calibration_weeks=0, encoder=None,
    ... )
    >>> result.scores["variant"].to_list()
    ['records', "this week's mean", "personal's forecast"]
    """
    settings = AssessmentSettings(refine, tau=tau, calibration_weeks=calibration_weeks)
    model = open_llm(llm, cache)
    variant_names = variants or list(VARIANTS)
    result = run_ablation(load_study(study), model, settings, variant_names, weeks, encoder, seed)
    return Ablation(result)
