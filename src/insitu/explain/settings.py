"""The `reasons:` key of a model."""

import hashlib
import json
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, model_validator

from insitu.section import Names, Section, Text

ReasonMethod = Literal["shap", "path"]


class Reasons(Section):
    """Each input's contribution to a row's score, and the largest of them."""

    top: Annotated[int, Field(ge=1, le=20)] = 3
    """How many reasons to name for each row."""
    direction: Literal["any", "up", "down"] = "any"
    """Name the largest contributions of either sign, or only those that raise or lower the score."""
    method: ReasonMethod = "shap"
    """For trees: exact TreeSHAP, or path attribution, which is a cheap approximation."""
    groups: dict[Text, Annotated[Names, Field(min_length=1)]] = Field(default_factory=dict)
    """Columns that are cited together, under the group's name and with the sum of their contributions."""
    wording: dict[Text, Annotated[Text, Field(max_length=500)]] = Field(default_factory=dict)
    """The text of a column's or group's reason. `{value}`, or a column's name in braces, shows its value."""
    codes: dict[Text, Annotated[Text, Field(max_length=100)]] = Field(default_factory=dict)
    """A code for a column's or group's reason."""
    exclude: Names = ()
    """Columns and groups that are never cited. They keep their contributions."""

    @property
    def digest(self) -> str:
        """Returns a short text that changes whenever a setting does."""
        changed = json.dumps(self.model_dump(exclude_defaults=True), sort_keys=True)
        return f"{self.method}_{hashlib.sha256(changed.encode()).hexdigest()[:8]}"

    @property
    def columns(self) -> list[str]:
        """Returns every column that the settings name."""
        groups = {name.lower() for name in self.groups}
        named = [name for name in (*self.wording, *self.codes, *self.exclude) if name.lower() not in groups]
        members = [column for columns in self.groups.values() for column in columns]
        return list(dict.fromkeys([*members, *(column for name in named for column in name.split(" & "))]))

    @field_serializer("groups", "exclude")
    def _as_in_json(self, value: Any) -> Any:
        """A plan's settings are compared with those that were stored as JSON, which has no tuples."""
        return json.loads(json.dumps(value))

    @model_validator(mode="after")
    def _each_column_has_one_meaning(self) -> Self:
        for key, names in (("groups", self.groups), ("wording", self.wording), ("codes", self.codes)):
            if len({name.lower() for name in names}) < len(names):
                raise ValueError(f"`{key}` has two names that differ only in their letter case; remove one")
        group_of: dict[str, str] = {}
        for group, columns in self.groups.items():
            for column in columns:
                if (other := group_of.setdefault(column.lower(), group)) != group:
                    raise ValueError(f"'{column}' is in the groups '{other}' and '{group}'; keep it in one")
        for key, named in (("wording", self.wording), ("codes", self.codes), ("exclude", self.exclude)):
            for name in named:
                if (group := group_of.get(name.lower(), name)).lower() != name.lower():
                    raise ValueError(
                        f"`{key}` names '{name}', which is cited only as part of the group '{group}'; "
                        "name the group, or take the column out of it"
                    )
        return self
