"""Fits, measures, checks and registers a model. It runs on a laptop or in a warehouse's Python runtime.

train, adopt                     the two ways to a new version; `settings` says how, `outcome` what came of it
input_table, holdout, columns    the training table, its split and its features; `rows` holds the three
trainers/, dataset               fitting, and the rows in memory
estimator, weights, parameters   the user's estimator: building it, weighting it, and describing it
fitting, choice/                 one fit in memory, and the choice of a model where the user names none
folds, validation, leaks         cross-validation by the hold-out's rule, and features that leak the label
labels, numbered_classes         the positive class and the clusters' numbers
metrics, comparison, recording   measuring one version, and several on the same rows
refit, contest                   fitting on all rows once measured, and judging against the champion
fitted_rows, definitions         what a version was fitted on, and what its columns meant
serving, upkeep, promotion       a version's artifacts, keeping them current, and choosing the champion
in_dbt, provenance               where training runs, and who ran it
"""
