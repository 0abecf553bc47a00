"""A model that SQL cannot express. It is kept as a skops file, and scored by the library itself."""

import hashlib
import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from insitu.errors import InsituError, ModelFileError, UnsupportedError
from insitu.frames import read_columns
from insitu.ir import Column, Const, Graph, Input, Output
from insitu.ir.evaluate import Values
from insitu.ir.graph import Task
from insitu.ir.roles import with_implied_roles
from insitu.ir.serialize import read_graph, write_graph
from insitu.model import Model
from insitu.model.compiler import describe
from insitu.model.intervals import computed_bounds, without_bounds
from insitu.model.profile import Profile, profile_of
from insitu.model.project_code import ProjectCode
from insitu.model.relabel import Labels, changed_methods, changed_profile, output_changes
from insitu.model.scorer import scored_rows
from insitu.model.verification import compare
from insitu.readers.extras import require
from insitu.readers.outputs import Method, prediction_outputs
from insitu.readers.values import Prediction, Target
from insitu.registry.artifacts import ESTIMATOR, MODEL, Artifact
from insitu.scoring.runtimes import python_inputs, stored_estimator

_TOLERANCE = 1e-6  # Another processor or BLAS adds up in another order.
# The rows that are scored one at a time, to see whether the project's code looks at other rows.
_ROWS_TRIED_ALONE = 40


@dataclass(frozen=True)
class PythonModel:
    """An estimator with its inputs, outputs and profile. Each output's node only names the library's answer.

    `probes` are made-up rows, on which a stored estimator must repeat its answers. `dtypes` has pandas's name
    for each column's type in training. `bounds` computes the intervals, which are the last of the outputs.
    """

    estimator: Any
    version: str
    task: Task
    description: str
    inputs: tuple[Column, ...]
    outputs: tuple[Output, ...]
    profile: Profile | None
    probes: Mapping[str, list[Any]]
    dtypes: Mapping[str, str] = field(default_factory=dict)
    bounds: Graph | None = None

    runtime = "python"
    tolerance = _TOLERANCE

    @property
    def graph(self) -> Graph:
        return Graph(self.inputs, ())

    @staticmethod
    def of(estimator: Any, sample: pd.DataFrame, unseen: pd.DataFrame) -> "PythonModel":
        """`sample` is what it was fitted on, and `unseen` the rows that give the profile of its outputs."""
        task, outputs, _ = _answers_of(estimator)
        inputs, dtypes = python_inputs.inputs_of(sample), {str(n): str(t) for n, t in sample.dtypes.items()}
        description = describe(estimator)
        origin, definitions = stored_estimator.fingerprint(estimator)
        values = read_columns(sample, inputs)
        profile = profile_of(Graph(inputs, ()), *values)
        probes = python_inputs.made_up_rows(inputs, values[0], profile)
        model = PythonModel(estimator, "", task, description, inputs, outputs, None, probes, dtypes)
        model._require_answers(sample.head(1000), tries_rows_alone=bool(definitions))
        answers = model.numbers(unseen)
        answered = ~np.isnan(answers[outputs[0].name])
        scores = profile_of(
            Graph((), outputs), {name: v[answered] for name, v in answers.items()}, answered.sum()
        )
        return replace(model, profile=replace(profile, outputs=scores.outputs))._versioned(origin)

    def _require_answers(self, rows: pd.DataFrame, tries_rows_alone: bool) -> None:
        """Raises an error unless some rows get an answer, and one that the rows beside them do not change."""
        if (scored := rows[scored_rows(self.outputs, self.predict(rows))].reset_index(drop=True)).empty:
            try:
                self.estimator.predict(rows)
                cause = "It takes them only in their original types."
            except Exception as error:  # It may be the user's own code.
                cause = f"It raised {type(error).__name__}: {str(error)[:300]}"
            raise InsituError(f"{self.description} gives no answer for rows of {', '.join(rows)}. {cause}")
        if tries_rows_alone and (results := self._call(scored)):
            tried = scored.head(_ROWS_TRIED_ALONE)
            together = {
                name: way.pick(results[way.name])[: len(tried)] for name, way in self._methods.items()
            }
            alone = [self.predict(tried[row : row + 1]) for row in range(len(tried))]
            joined = {name: np.concatenate([each[name] for each in alone]) for name in together}
            # Rounding can settle a tie between neighbours differently, which is no fault of the code.
            if compare(joined, together, _TOLERANCE).mismatches > 1:
                raise UnsupportedError(
                    f"{self.description} answers differently for a row alone than among other rows, so its "
                    "scores would depend on the batch. Compute means, ranks and dummies in `fit`."
                )

    def relabelled(self, labels: Labels) -> "PythonModel":
        outputs = tuple(
            replace(output, labels=labels.get(output.name, output.labels)) for output in self.outputs
        )
        if [output.labels for output in outputs] == [output.labels for output in self.outputs]:
            return self
        profile = self.profile and changed_profile(
            self.profile, output_changes(self.task, self.outputs, labels)
        )
        return replace(self, outputs=outputs, profile=profile)._versioned(self.version)

    def with_bounds(self, bounds: Graph) -> "PythonModel":
        outputs = (*without_bounds(self.outputs), *bounds.outputs)
        return replace(self, outputs=outputs, bounds=bounds)._versioned(self.version)

    def without_profile(self) -> "PythonModel":
        """Returns the model for a sample that it was not fitted on, which says nothing about training."""
        return replace(self, profile=None)._versioned(stored_estimator.fingerprint(self.estimator)[0])

    def _versioned(self, origin: str) -> "PythonModel":
        content = origin + json.dumps(self._signature, sort_keys=True)
        return replace(self, version=hashlib.sha256(content.encode()).hexdigest()[:12])

    @property
    def _signature(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "description": self.description,
            "inputs": [[column.name, column.kind] for column in self.inputs],
            "outputs": [[output.name, output.labels] for output in without_bounds(self.outputs)],
            "profile": self.profile and self.profile.to_json(),
            **({"bounds": write_graph(self.bounds, self.task)} if self.bounds else {}),
        }

    @cached_property
    def _methods(self) -> dict[str, Method]:
        """Says where the library gives each output, under the labels that this model has now."""
        task, own, methods = _answers_of(self.estimator)
        labels = {output.name: output.labels for output in self.outputs if output.labels}
        return changed_methods(methods, output_changes(task, own, labels))

    def artifacts(self) -> dict[str, Artifact]:
        document = {
            "signature": self._signature,
            "dtypes": self.dtypes,
            "definitions": stored_estimator.fingerprint(self.estimator)[1],
            "probes": self.probes,
            "answers": {name: values.tolist() for name, values in self._probe_answers().items()},
            "scikit-learn": require("sklearn").__version__,
        }
        model = replace(Artifact.packing(json.dumps(document).encode()), settings={"runtime": "python"})
        return {MODEL: model, ESTIMATOR: Artifact.packing(stored_estimator.dump(self.estimator))}

    @staticmethod
    def load(
        version: str,
        artifacts: Mapping[str, Artifact],
        trusted: Sequence[str],
        code: ProjectCode | None = None,
    ) -> "PythonModel":
        """Loads a stored model. Its library may have changed, so it must repeat its recorded answers."""
        document, dumped = json.loads(artifacts[MODEL].unpacked()), artifacts[ESTIMATOR].unpacked()
        definitions, signature = document.get("definitions", {}), _read_signature(document)
        try:
            estimator = stored_estimator.load(version, dumped, definitions, code or ProjectCode(), trusted)
            model = PythonModel(
                estimator, version, probes=document["probes"], dtypes=document.get("dtypes", {}), **signature
            )
            recorded = {
                output.name: np.array(document["answers"][output.name], object if output.labels else float)
                for output in model.outputs
            }
            if compare(recorded, model._probe_answers(), _TOLERANCE).ok:
                return model
            fault = "gives other answers than it did"
        except InsituError:
            raise
        except Exception as error:
            fault = f"cannot be loaded ({type(error).__name__}: {error})"
        raise ModelFileError(
            f"Version {version} was stored under scikit-learn {document['scikit-learn']}, and under "
            f"{require('sklearn').__version__} it {fault}. Match its libraries"
            f"{' and code' * bool(definitions)}, or train again."
        )

    def predict(self, data: Any) -> dict[str, Values]:
        """Returns the outputs by name. A row that the library refuses has none."""
        return self._predict(python_inputs.plain_frame(read_columns(data, self.inputs)[0], self.inputs))

    def _probe_answers(self) -> dict[str, Values]:
        return self._predict(self._probe_frame)

    @cached_property
    def _probe_frame(self) -> pd.DataFrame:
        return python_inputs.plain_frame(self.probes, self.inputs)

    def _predict(self, frame: pd.DataFrame) -> dict[str, Values]:
        answers = {each.name: np.full(len(frame), None if each.labels else np.nan) for each in self.outputs}
        # A gap turns a column of integers into floats, which must not happen to the other rows.
        left, gaps = python_inputs.changes_types(frame, self.dtypes), frame.isna()
        if not left.all() and not self._answer(frame, np.flatnonzero(~left), answers):
            left[:] = True
        # Rows with the same gaps are mostly refused together, which spares asking about each.
        rows = np.flatnonzero(left)
        groups = (rows[at] for at in gaps[left].groupby(list(gaps.columns)).indices.values())
        pending = [group for group in groups if not self._refuses_gaps(gaps.iloc[group[0]])]
        while pending:
            if not self._answer(frame, part := pending.pop(), answers) and len(part) > 1:
                pending += np.array_split(part, min(len(part), 8))
        if self.bounds:
            columns = {str(name): column.to_numpy() for name, column in frame.items()}
            answers |= computed_bounds(self.bounds, columns, answers["prediction"])
        return answers

    def numbers(self, data: Any) -> dict[str, Values]:
        """Returns what `predict` does, with each label as its position among the labels."""
        answers = self.predict(data)
        for output in self.outputs:
            if output.labels:
                positions = {label: position for position, label in enumerate(output.labels)}
                answers[output.name] = np.array(
                    [positions.get(v, np.nan) for v in answers[output.name]], float
                )
        return answers

    def _refuses_gaps(self, gaps: pd.Series) -> bool:
        whole = self._probe_frame.dropna().head(1)
        if whole.empty or not gaps.any():
            return False
        with_gaps = whole.mask(gaps.to_numpy()[None])
        return self._call(self._typed(whole)) is not None and self._call(self._typed(with_gaps)) is None

    def _typed(self, frame: pd.DataFrame) -> pd.DataFrame:
        return python_inputs.with_types(frame, self.dtypes)

    def _answer(self, frame: pd.DataFrame, rows: Values, answers: dict[str, Values]) -> bool:
        results = self._call(self._typed(frame.iloc[rows]))
        for name, method in self._methods.items() if results else ():
            answers[name][rows] = method.pick(results[method.name]).tolist()  # type: ignore[index]
        return results is not None

    def _call(self, frame: pd.DataFrame) -> dict[str, Any] | None:
        """Returns each method's answers, or None if the estimator refuses one of the rows or drops it."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                names = {method.name for method in self._methods.values()}
                # The user's own code may change the frame that it is given.
                results = {name: getattr(self.estimator, name)(frame.copy()) for name in names}
            except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
                return None
        return results if len(results["predict"]) == len(frame) else None


def _read_signature(document: Mapping[str, Any]) -> dict[str, Any]:
    if "outline" in document:  # The first release stored these facts as a saved model of constants.
        old = Model.from_json(document["outline"])
        signature = PythonModel(
            None, "", old.task, old.description, old.inputs, old.outputs, old.profile, {}
        )._signature
    else:
        signature = document["signature"]
    named = (Output(name, Input(name), labels and tuple(labels)) for name, labels in signature["outputs"])
    outputs = with_implied_roles(Graph((), tuple(named)), signature["task"]).outputs
    bounds = read_graph(signature["bounds"], signature["task"]) if "bounds" in signature else None
    return signature | {
        "inputs": tuple(Column(*column) for column in signature["inputs"]),
        "outputs": (*outputs, *(bounds.outputs if bounds else ())),
        "bounds": bounds,
        "profile": signature["profile"] and Profile.from_json(signature["profile"]),
    }


def _answers_of(estimator: Any) -> tuple[Task, tuple[Output, ...], dict[str, Method]]:
    """Returns an estimator's task, its outputs as the compiler would name them, and where it gives each."""
    prediction = _prediction(estimator)
    outputs, methods = prediction_outputs(prediction)
    return prediction.task, tuple(replace(output, node=Input(output.name)) for output in outputs), methods


def _prediction(estimator: Any) -> Prediction:
    """Returns the shape of an estimator's answers, with a blank for each."""
    from sklearn.base import is_classifier, is_outlier_detector, is_regressor

    blank = Const(0.0)
    if not hasattr(estimator, "predict"):
        raise UnsupportedError(f"{type(estimator).__name__} has no `predict`. End the pipeline with a model.")
    if is_classifier(estimator):
        labels = tuple(np.asarray(estimator.classes_).tolist())
        if hasattr(estimator, "predict_proba"):
            return Prediction(
                "classification", (Target(blank, labels, probabilities=(blank,) * len(labels)),)
            )
        scores = (
            (blank,) * (len(labels) if labels[2:] else 1) if hasattr(estimator, "decision_function") else ()
        )
        return Prediction("classification", (Target(blank, labels, scores=scores),))
    if is_outlier_detector(estimator):
        return Prediction("outlier_detection", (Target(blank, (-1, 1), scores=(blank,)),))
    if is_regressor(estimator):
        return Prediction("regression", (Target(blank),))
    last = estimator
    while hasattr(last, "steps"):
        last = last.steps[-1][1]
    centres = getattr(last, "cluster_centers_", getattr(last, "means_", ()))
    return Prediction("clustering", (Target(blank, tuple(range(len(centres))) or None),))
