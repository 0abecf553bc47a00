"""Judges a new version against the champion, for `promote: {best: ...}`."""

from insitu.errors import InsituError
from insitu.model.scorer import Scorer
from insitu.registry.figures import GAIN
from insitu.registry.records import Version
from insitu.registry.store import Registry
from insitu.training.comparison import figure_of, measure_on_holdout
from insitu.training.input_table import InputTable
from insitu.training.outcome import figure, with_interval
from insitu.training.promotion import PromotionDecision
from insitu.training.recording import metric_rows, recorded_figures
from insitu.training.serving import load_scorer
from insitu.training.settings import TrainingSettings


def contest(
    registry: Registry,
    table: InputTable,
    settings: TrainingSettings,
    model: Scorer,
    version: Version,
    champion: Version,
) -> PromotionDecision:
    """The new version wins if the whole 95% interval of its gain, on the same rows, is above the margin."""
    metric, margin, run_id = str(settings.policy.best), settings.policy.margin, registry.run.run_id
    try:
        models = [model, load_scorer(registry, champion, settings.serving)]
        ours, theirs = measure_on_holdout(registry, models, [version, champion], table, settings)
    except InsituError as error:
        cause = str(error).partition(". ")[0].rstrip(".")
        return PromotionDecision(False, f"the champion cannot be measured on this hold-out ({cause})")
    if metric not in ours.estimates or metric not in theirs.estimates:
        return PromotionDecision(False, f"{metric} cannot be measured for both it and the champion")
    new, old = ours.estimates[metric], theirs.estimates[metric]
    gain = figure_of(new.gain_over(old), ours.rows)
    registry.add_metrics(
        [
            *metric_rows(champion.version, "holdout", recorded_figures(theirs, settings), run_id),
            *metric_rows(version.version, "holdout", {metric + GAIN: gain}, run_id),
        ]
    )
    if ours.refused > theirs.refused:
        return PromotionDecision(
            False, f"it refuses {ours.refused:,} held-out rows, and the champion {theirs.refused:,}"
        )
    wins = new.beats(old, margin)
    reason = (
        f"its {metric} is {figure(new.value)} against {figure(old.value)} for {champion.version}, "
        f"on the same {ours.rows:,} rows"
    )
    if gain.value > 0:
        doubt = f", which may be under the margin of {margin:g}" if margin else ", which may be noise"
        reason += f": a gain of {with_interval(gain)}{'' if wins else doubt}"
    return PromotionDecision(wins, reason)
