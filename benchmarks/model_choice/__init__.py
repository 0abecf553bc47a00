"""The model that insitu chooses with no `estimator`, beside FLAML's, on public tables."""
