"""The one list of metrics, which serves training, `promote` and `expect`.

catalog        each metric's name and direction, and the models that have it
estimates      a value with its interval, and the paired difference between two models
in_numpy       the metrics of rows in memory
in_sql         the same metrics as SQL, for any batches of rows
in_warehouse   estimates for a table that is too large to fetch
"""
