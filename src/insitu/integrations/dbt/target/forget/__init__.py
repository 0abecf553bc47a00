"""Removes one person from every table that insitu has made in a target."""

from insitu.integrations.dbt.target.forget.erase import erase, open_inventory
from insitu.integrations.dbt.target.forget.plan import ErasurePlan, plan_erasure

__all__ = ["ErasurePlan", "erase", "open_inventory", "plan_erasure"]
