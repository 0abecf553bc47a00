"""Drift and performance, as SQL. `parts` gathers what a version's plan holds for them.

bins, histograms          the training profile as bins, and today's rows in each
drift, growth             the distances between the two, and the columns that move with time alone
targets, judging          what a prediction is compared with, and how
reading, outcomes         the match of each label with what was predicted at the time
metrics/                  the one list of metrics, in NumPy and in SQL
thresholds                the probability from which the positive class is predicted
performance, limits       metrics over those matches, and what the champion's are held to
overdue                   whether labels have stopped arriving
batches                   the periods and segments that drift and performance share
"""
