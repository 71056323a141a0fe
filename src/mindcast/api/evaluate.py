"""Evaluate whether each target can be forecast, and whether the sensors help."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mindcast.api.arguments import convert_to_list
from mindcast.api.evaluation_result import Evaluation
from mindcast.api.load import DataFrameLike, StudySource, load_study
from mindcast.concepts import ConceptTeacher
from mindcast.concepts.llm import LLMTeacher
from mindcast.evaluation.external_predictions import plan_prediction_scoring
from mindcast.evaluation.external_validation import plan_external_validation
from mindcast.evaluation.model_choices import ModelChoices
from mindcast.evaluation.plan import EvaluationPlan, collect_distinct_windows
from mindcast.evaluation.plan_builder import build_plan
from mindcast.evaluation.results import run_evaluation
from mindcast.llm import CostEstimate
from mindcast.study import Study
from mindcast.utils.errors import InputError


def evaluate(
    study: StudySource,
    *,
    models: ModelChoices | None = None,
    targets: str | Sequence[str] | None = None,
    horizons: int | Sequence[int] | None = None,
    split: str | None = None,
    recipe: str | None = None,
    seed: int = 0,
    answers: bool | None = None,
    teacher: str | ConceptTeacher | None = None,
    predictions: str | Path | DataFrameLike | None = None,
    saved: str | Path | None = None,
    ask_every: Sequence[int] | None = None,
    smallest_gain: float = EvaluationPlan.smallest_gain,
    cache: str | Path | None = None,
    cluster: str | None = None,
) -> Evaluation:
    """Score each model on each target and horizon, and test whether the sensors help.

    Parameters
    ----------
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts.
    models : sequence, optional
        Built-in names and scikit-learn estimators, as in
        ``["personal", {"forest": RandomForestClassifier()}]``. The default is ``sensors`` and
        ``personal``. The reference models that the findings need are always added.
    targets : str or sequence of str, optional
        The default is all of the study's targets.
    horizons : int or sequence of int, optional
        Days from the origin to the answer. The default is 1, and also 0 if any data of an
        answer's day is known before the answer.
    split : str, optional
        ``"future"`` (the default), ``"calendar"``, ``"new-people"``, or a column of the
        participants' table, such as a site, whose groups are held out in turn.
    recipe : {"cit-affect", "cit-phq9", "crosscheck"}, optional
        A paper's protocol.
    seed : int, default=0
        The seed of every random choice.
    answers : bool, optional
        Whether ``xgboost``, ``lstm``, ``cit`` and estimators use earlier answers. The default
        depends on the model.
    teacher : {"deviation", "ocsvm"} or LLMTeacher, optional
        The source of the concept scores. They train ``cit``, and without ``cit`` the report draws
        them beside the contributions of ``personal``.
    predictions : str, pathlib.Path or DataFrame, optional
        Another tool's forecasts to score, in the columns of ``predictions.csv``.
    saved : str or pathlib.Path, optional
        The directory of a saved model, to validate on answers that it was not trained on.
    ask_every : sequence of int, optional
        Also replay the study with each of these numbers of days between answers.
    smallest_gain : float, default=0.01
        The smallest gain in skill that is of practical interest; 0.01 is 1%.
    cache : str or pathlib.Path, optional
        A directory for finished slow fits, so that a repeated call resumes.
    cluster : str, optional
        The address of a Dask scheduler to run slow fits on. Participants' data is sent to it.

    Returns
    -------
    Evaluation
        The findings, the tables and the report. Check its ``failures``.

    Raises
    ------
    InputError
        If the study or a parameter is invalid, or a model needs an extra that is not installed.

    Examples
    --------
    >>> import mindcast
    >>> study = mindcast.simulate().study
    >>> result = mindcast.evaluate(study, models=["personal"], targets=["mood"], horizons=[1])
    >>> result.comparisons.filter(model="personal", against="history", metric="rps")["verdict"][0]
    'better'
    """
    study, plan = _load_study_and_plan(
        study,
        predictions,
        saved,
        models=models,
        targets=convert_to_list(targets),
        horizons=convert_to_list(horizons),
        split=split,
        recipe=recipe,
        seed=seed,
        answers=answers,
        teacher=teacher,
        ask_every=ask_every,
        smallest_gain=smallest_gain,
    )
    cache_directory = Path(cache) if cache else None
    return Evaluation(run_evaluation(study, plan, cache_directory, cluster))


def estimate_teacher_cost(study: StudySource, **options: Any) -> CostEstimate:
    """Estimate the requests that `evaluate` would send to its LLM teacher. Nothing is sent."""
    study, plan = _load_study_and_plan(study, **options)
    assert isinstance(plan.teacher, LLMTeacher)
    windows = collect_distinct_windows([task.samples for task in plan.build_tasks(study)])
    return plan.teacher.plan(*windows)


def _load_study_and_plan(
    source: StudySource,
    predictions: str | Path | DataFrameLike | None = None,
    saved: str | Path | None = None,
    **options: Any,
) -> tuple[Study, EvaluationPlan]:
    if saved is not None and predictions is not None:
        raise InputError("The options `saved` and `predictions` cannot be combined. Omit one.")
    study = load_study(source)
    if saved is not None:
        return plan_external_validation(study, Path(saved).expanduser(), **options)
    if predictions is not None:
        return study, plan_prediction_scoring(study, predictions, **options)
    return study, build_plan(study, **options)
