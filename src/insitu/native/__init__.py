"""Scores tree ensembles with a library's compiled loop, between two pieces of SQL.

division    which ensembles leave the SQL, and the graphs that run before and after them
coding      their features as small whole numbers, which every loop compares exactly
loops/      an ensemble as XGBoost's, CatBoost's or scikit-learn's own model
sums        the function that an engine calls for each batch of rows
"""
