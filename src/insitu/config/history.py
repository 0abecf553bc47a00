"""The `history:` key of a model."""

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from insitu.config.monitoring import switch
from insitu.features.durations import DAY, parse_duration
from insitu.section import Section


def _days(text: str) -> str:
    # Anything shorter is more likely a slip than a wish, and what is pruned is gone.
    if parse_duration(text).micros < DAY:
        raise ValueError("write a day or more, such as 400d")
    return text


def _days_or_none(text: str) -> str:
    return "0d" if text.replace(" ", "") in ("0", "0d") else _days(text)


class History(Section):
    """How long recorded predictions are kept."""

    keep: Annotated[str, AfterValidator(_days)] | None = None
    """Builds delete the predictions that were replaced longer ago than this. By default none is deleted."""
    wait_for_labels: Annotated[str, AfterValidator(_days_or_none)] = "365d"
    """How much longer than `keep` a period is kept while one of its predictions has no label."""

    @property
    def keep_micros(self) -> int:
        return parse_duration(str(self.keep)).micros

    @property
    def wait_micros(self) -> int:
        return 0 if self.wait_for_labels == "0d" else parse_duration(self.wait_for_labels).micros

    @model_validator(mode="after")
    def _waits_only_to_prune(self) -> Self:
        if "wait_for_labels" in self.model_fields_set and not self.keep:
            raise ValueError("`wait_for_labels` needs `keep`, since without it nothing is deleted")
        return self


class HistoryKeys(Section):
    history: Annotated[History | None, BeforeValidator(switch, json_schema_input_type=bool | History)] = (
        History()
    )
    """Whether to record predictions and rejections over time, or for how long: `{keep: 400d}`."""
