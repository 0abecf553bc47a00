# Run `insitu generate` after changing this file.
features:
  listener_features:
    description: What each synthetic listener had done by each cutoff, and whether they then fell silent.
    events: fct_listens
    entity: user_id
    time: listened_at
    event_key: listen_id
    cutoffs: {every: 2w, start: 2025-01-06}
    columns:
      listens_28d:                  {agg: count, window: 28d}
      active_days_28d:              {agg: active_days, window: 28d}
      completion_rate_28d:          {agg: mean, of: is_completed, window: 28d}
      recency_weighted_listens_hl7: {agg: decayed_sum, half_life: 7d}
      p_silent_14d:                 {agg: weibull_silence, horizon: 14d}
    labels:
      churned:                      {agg: none, window: 14d}

models:
  churn:
    description: Whether a listener will be silent for the next 14 days. All the data is synthetic.
    key: [user_id, as_of]
    input: listeners_to_score
    train:
      input: listeners_to_learn_from
      target: churned
      estimator: ml/churn.py:logistic  # the demo trains its challenger from ml/churn.py:boosted
      holdout: {time: as_of, since: 2025-03-17}
    shadow: true  # score the challenger too
    reasons: 3
    monitor:
      time: as_of
      period: month
      segments: plan
      labels: {input: listener_features, column: churned}
      expect: {auc: 0.8}
