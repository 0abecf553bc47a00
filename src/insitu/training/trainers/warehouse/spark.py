"""Trains XGBoost with its own distributed trainer, so that the rows stay on the Spark cluster."""

import re
import sys
from typing import Any

from insitu.errors import InsituError
from insitu.ir import Node, op
from insitu.ir.functions import MISSING
from insitu.readers.boosters.categories import code_of, level_of
from insitu.training.trainers.warehouse.last_step import LastStep

# The distributed trainer refuses these, and works them out from the cluster and the labels.
_SET_BY_SPARK = ("n_jobs", "nthread", "enable_categorical", "num_class")
_LEAST_ROWS_OF_A_WORKER = 1_000


def spark_session(relation: str) -> Any:
    """Returns the Spark session of this process that has the table, or None.

    A session of Spark Connect does not count, since XGBoost needs the cluster's own context.
    """
    module = sys.modules.get("pyspark.sql.session")
    session = module and module.SparkSession._instantiatedSession
    return session if session and session.catalog.tableExists(relation) else None


def train_on_spark(model: Any, last: LastStep, session: Any) -> Any:
    """Returns the booster. The engine computes the features, with the compiler's SQL."""
    from py4j.protocol import Py4JJavaError
    from pyspark.sql import functions
    from xgboost import spark

    features, trial = _features(last), model.get_booster()
    select, _ = last.rows.computing([*features, last.outcome(), last.weight()])
    *values, label, weight = (functions.col(f"value_{number}") for number in range(len(features) + 2))
    missing = functions.lit(float("nan")).cast("float")
    vector = functions.array(*(functions.coalesce(value.cast("float"), missing) for value in values))
    rows = session.sql(select).select(vector.alias("features"), label.alias("label"), weight.alias("weight"))

    slots = session.sparkContext.defaultParallelism // int(session.conf.get("spark.task.cpus", "1"))
    settings = {
        "num_workers": max(1, min(slots, last.rows.count // _LEAST_ROWS_OF_A_WORKER)),
        "n_estimators": model.get_num_boosting_rounds(),
        "missing": model.missing,
        "feature_names": trial.feature_names,
        "feature_types": trial.feature_types,
        "callbacks": model.callbacks,
        "weight_col": "weight" if last.rows.weight else None,
        "verbose": False,
        **model.get_xgb_params(),
    }
    own = (*_SET_BY_SPARK, "objective") if len(last.classes) else _SET_BY_SPARK
    settings = {name: value for name, value in settings.items() if value is not None and name not in own}
    last.say(f"Training {type(model).__name__} on {settings['num_workers']} Spark workers")
    trainer = spark.SparkXGBClassifier if len(last.classes) else spark.SparkXGBRegressor
    try:
        return trainer(**settings).fit(rows).get_booster()
    except Py4JJavaError as error:
        # The cause is the last exception in the stack traces of the driver and the worker.
        causes = re.findall(r"^\S*(?:Error|Exception): .*|^Caused by: .*", str(error), re.MULTILINE)
        raise InsituError(
            f"XGBoost failed on the Spark cluster: {(causes or [str(error)])[-1][:500]}\n"
            "It needs xgboost on every worker, and a cluster with a fixed number of executors."
        ) from error


def _features(last: LastStep) -> list[Node]:
    """Returns the values as XGBoost reads them: a category as its code, and a sparse zero as missing."""
    frame, nodes = last.given.frame, []
    for number, feature in enumerate(frame):
        node = feature.node
        if frame.named and last.given.sample.dtypes.iloc[number] == "category":
            categories = tuple(last.given.sample.dtypes.iloc[number].categories)
            node = code_of(level_of(feature, categories, last.reader))
        nodes.append(op("if", op("equal", node, 0), MISSING, node) if frame.sparse else node)
    return nodes
