"""Chooses a model for a user who names no estimator.

candidates   the models that may be chosen, each as the source of an estimator file
search       cross-validates them, and picks one
leaderboard  what a version records of that, and how it is shown
"""
