"""`fit: warehouse`, which fits on every row of a table of any size.

trainer       the steps of a fit, from the stored rows to the fitted pipeline
stored_rows   the training side as a table, and aggregates over the compiler's SQL
pipelines     the walk through a pipeline; `transformers` fits each imputer, scaler and encoder
last_step     what the model at the end is fitted on
linear        linear models: their `losses`, their `design` table, and the `solver` with its `curvature`
boosters      XGBoost and LightGBM from batches, or XGBoost on the cluster in `spark`
"""
