"""The model card that `fit` writes."""

from mindcast.models.persistence import ModelArtifact, ModelManifest
from mindcast.monitoring.model_fitting import compare_with_baseline
from mindcast.report.page import format_horizon, join_with_commas, render_page

VERDICT_ORDER = ("worse", "unclear", "better")  # the card gives bad news first


def render_model_card(artifact: ModelArtifact) -> str:
    """Render ``model-card.html``."""
    manifest = artifact.manifest
    return render_page(
        "monitoring/model_card.html",
        # The base template needs only these two settings of the study.
        study={"spec": {"name": manifest.study, "simulated": manifest.simulated}},
        manifest=manifest,
        model=artifact.model,
        fits_by_verdict=_group_fits_by_verdict(manifest),
    )


def collect_trust_warnings(manifest: ModelManifest) -> list[str]:
    """Collect one warning for each way in which the model card says not to trust the model."""
    warnings = []
    if worse_fits := _group_fits_by_verdict(manifest).get("worse"):
        warnings.append(
            f"Do not trust the model for {join_with_commas(worse_fits)}: on the latest answers it "
            "did worse than assuming that each person answers as they usually do. See its model "
            "card, and fit another model."
        )
    if small_fits := [fit for fit in manifest.parts if fit.has_little_data]:
        smallest_fit = min(small_fits, key=lambda fit: fit.answers)
        warnings.append(
            "Do not rely on the model's risks: it was fitted on very little (answers: "
            f"{smallest_fit.answers:,}; participants: {smallest_fit.people:,}). See its model card."
        )
    return warnings


def _group_fits_by_verdict(manifest: ModelManifest) -> dict[str, list[str]]:
    has_several_horizons = len({fit.horizon for fit in manifest.parts}) > 1
    names: dict[str, list[str]] = {verdict: [] for verdict in VERDICT_ORDER}
    for fit in manifest.parts:
        suffix = f" ({format_horizon(fit.horizon)})" if has_several_horizons else ""
        names[compare_with_baseline(fit)].append(fit.target + suffix)
    return {verdict: fit_names for verdict, fit_names in names.items() if fit_names}
