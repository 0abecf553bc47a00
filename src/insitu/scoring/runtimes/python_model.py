"""A model that SQL cannot express. It is kept as a skops file, and scored by the library itself."""

import hashlib
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from insitu.errors import InsituError, ModelFileError, UnsupportedError
from insitu.frames import Table, read_columns
from insitu.ir import Column, Const, Graph, Input, Output
from insitu.ir.evaluate import Values
from insitu.ir.graph import Task
from insitu.ir.roles import with_implied_roles
from insitu.model import Model
from insitu.model.profile import Profile, profile_of
from insitu.model.relabel import Labels, changed_methods, changed_profile, output_changes
from insitu.model.verification import compare
from insitu.readers.extras import require
from insitu.readers.outputs import Method, prediction_outputs
from insitu.readers.values import Prediction, Target
from insitu.registry.artifacts import ESTIMATOR, MODEL, Artifact

_PROBE_ROWS = 50
_TOLERANCE = 1e-6  # Another processor or BLAS adds up in another order.
# Parts of scikit-learn's own estimators that skops leaves to the user to trust. They hold only numbers.
_TRUSTED = (
    "numpy.dtype",
    "sklearn.calibration._",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.gaussian_process.kernels.",
    "sklearn.metrics._dist_metrics.",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
)


@dataclass(frozen=True)
class PythonModel:
    """An estimator with its inputs, outputs and profile. Each output's node only names the library's answer.

    `probes` are made-up rows, on which a stored estimator must repeat its answers.
    """

    estimator: Any
    version: str
    task: Task
    description: str
    inputs: tuple[Column, ...]
    outputs: tuple[Output, ...]
    profile: Profile | None
    probes: Mapping[str, list[Any]]

    runtime = "python"
    tolerance = _TOLERANCE

    @property
    def graph(self) -> Graph:
        return Graph(self.inputs, ())

    @staticmethod
    def of(estimator: Any, sample: pd.DataFrame, unseen: pd.DataFrame) -> "PythonModel":
        """`sample` is what it was fitted on, and `unseen` the rows that give the profile of its outputs."""
        task, outputs, _ = _answers_of(estimator)
        kinds: dict[str, Any] = {"object": "text", "category": "text", "bool": "boolean"}
        table = Table(sample)
        for name in filter(table.holds_times, table.names):
            raise UnsupportedError(f"`runtime: python` reads no times. Derive numbers from '{name}' in SQL.")
        inputs = tuple(Column(name, kinds.get(table.dtype(name), "number")) for name in table.names)
        steps = [step for _, step in getattr(estimator, "steps", [("", estimator)])]
        description = " > ".join(type(step).__name__ for step in steps)
        # Each column is drawn apart, so that the probes are no real rows.
        draw, values = np.random.default_rng(0), read_columns(table, inputs)
        probes = {name: draw.choice(column, _PROBE_ROWS).tolist() for name, column in values[0].items()}
        model = PythonModel(estimator, "", task, description, inputs, outputs, None, probes)
        answers = model.numbers(unseen)
        answered = ~np.isnan(answers[outputs[0].name])
        scores = profile_of(
            Graph((), outputs), {name: v[answered] for name, v in answers.items()}, answered.sum()
        )
        model = replace(model, profile=replace(profile_of(model.graph, *values), outputs=scores.outputs))
        with _storing(description):
            return model._versioned(require("joblib").hash(estimator, "sha1"))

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

    def _versioned(self, origin: str) -> "PythonModel":
        content = origin + json.dumps(self._signature, sort_keys=True)
        return replace(self, version=hashlib.sha256(content.encode()).hexdigest()[:12])

    @property
    def _signature(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "description": self.description,
            "inputs": [[column.name, column.kind] for column in self.inputs],
            "outputs": [[output.name, output.labels] for output in self.outputs],
            "profile": self.profile and self.profile.to_json(),
        }

    @cached_property
    def _methods(self) -> dict[str, Method]:
        """Says where the library gives each output, under the labels that this model has now."""
        task, own, methods = _answers_of(self.estimator)
        labels = {output.name: output.labels for output in self.outputs if output.labels}
        return changed_methods(methods, output_changes(task, own, labels))

    def artifacts(self) -> dict[str, Artifact]:
        with _storing(self.description):
            dumped = require("skops.io").dumps(self.estimator)
        answers = {name: values.tolist() for name, values in self.predict(pd.DataFrame(self.probes)).items()}
        document = {
            "signature": self._signature,
            "probes": self.probes,
            "answers": answers,
            "scikit-learn": require("sklearn").__version__,
        }
        model = replace(Artifact.packing(json.dumps(document).encode()), settings={"runtime": "python"})
        return {MODEL: model, ESTIMATOR: Artifact.packing(dumped)}

    @staticmethod
    def load(version: str, artifacts: Mapping[str, Artifact], trusted: Sequence[str]) -> "PythonModel":
        """Loads a stored model. Its library may have changed, so it must repeat its recorded answers."""
        document, dumped = json.loads(artifacts[MODEL].unpacked()), artifacts[ESTIMATOR].unpacked()
        skops, signature = require("skops.io"), _read_signature(document)
        types = skops.get_untrusted_types(data=dumped)
        if unknown := [name for name in types if name not in trusted and not name.startswith(_TRUSTED)]:
            raise ModelFileError(
                f"Version {version} holds types that skops does not trust: {', '.join(unknown)}. Loading "
                "them runs their code. If you trust it, list them under the model's `trusted_types`."
            )
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                model = PythonModel(
                    skops.loads(dumped, trusted=types), version, probes=document["probes"], **signature
                )
            recorded = {
                output.name: np.array(document["answers"][output.name], object if output.labels else float)
                for output in model.outputs
            }
            same = compare(recorded, model.predict(pd.DataFrame(document["probes"])), _TOLERANCE).ok
            fault = None if same else "gives other answers than it did"
        except Exception as error:
            fault = f"cannot be loaded ({type(error).__name__}: {error})"
        if fault:
            raise ModelFileError(
                f"Version {version} was stored under scikit-learn {document['scikit-learn']}, and under "
                f"{require('sklearn').__version__} it {fault}. Match its libraries, or train again."
            )
        return model

    def predict(self, data: Any) -> dict[str, Values]:
        """Returns the outputs by name. A row that the library refuses has none."""
        columns, rows = read_columns(data, self.inputs)
        frame = pd.DataFrame(
            {name: pd.Series(v, dtype=v.dtype).fillna(np.nan) for name, v in columns.items()}
        )
        answers = {output.name: np.full(rows, None if output.labels else np.nan) for output in self.outputs}
        if not rows or self._answer(frame, np.arange(rows), answers):
            return answers
        # Rows with the same gaps are mostly refused together, which spares asking about each.
        gaps, pending = frame.isna(), []
        for group in gaps.groupby(list(gaps.columns)).indices.values():
            if not self._refuses_gaps(gaps.iloc[group[0]]):
                pending.append(group)
        while pending:
            if not self._answer(frame, part := pending.pop(), answers) and len(part) > 1:
                pending += np.array_split(part, min(len(part), 8))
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
        whole = pd.DataFrame(self.probes).dropna().head(1)
        if whole.empty or not gaps.any():
            return False
        with_gaps = whole.astype(dict.fromkeys(whole.select_dtypes(exclude="number"), object))
        with_gaps.loc[:, gaps.to_numpy()] = np.nan
        return self._call(whole) is not None and self._call(with_gaps) is None

    def _answer(self, frame: pd.DataFrame, rows: Values, answers: dict[str, Values]) -> bool:
        results = self._call(frame.iloc[rows])
        for name, method in self._methods.items() if results else ():
            answers[name][rows] = method.pick(results[method.name]).tolist()  # type: ignore[index]
        return results is not None

    def _call(self, frame: pd.DataFrame) -> dict[str, Any] | None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                names = {method.name for method in self._methods.values()}
                return {name: getattr(self.estimator, name)(frame) for name in names}
            except ValueError:
                return None


@contextmanager
def _storing(description: str) -> Iterator[None]:
    try:
        yield
    except InsituError:
        raise
    except Exception as error:
        raise UnsupportedError(
            f"{description} cannot be stored ({str(error)[:300]}). A stored estimator can hold only classes "
            "and functions of installed packages. Move yours to one, or do that step in SQL."
        ) from None


def _read_signature(document: Mapping[str, Any]) -> dict[str, Any]:
    if "outline" in document:  # The first release stored these facts as a saved model of constants.
        old = Model.from_json(document["outline"])
        signature = PythonModel(
            None, "", old.task, old.description, old.inputs, old.outputs, old.profile, {}
        )._signature
    else:
        signature = document["signature"]
    named = (Output(name, Input(name), labels and tuple(labels)) for name, labels in signature["outputs"])
    return signature | {
        "inputs": tuple(Column(*column) for column in signature["inputs"]),
        "outputs": with_implied_roles(Graph((), tuple(named)), signature["task"]).outputs,
        "profile": Profile.from_json(signature["profile"]),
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
    last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    centres = getattr(last, "cluster_centers_", getattr(last, "means_", ()))
    return Prediction("clustering", (Target(blank, tuple(range(len(centres))) or None),))
