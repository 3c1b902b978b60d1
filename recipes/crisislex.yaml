# Three CrisisLex benchmarks, each evaluated on unseen events.

models:
  t6-relevance:  # leave-one-event-out cross-validation over six events
    target: relevance
    sources: [crisislex_t6]
    split: {test_events: [], folds: 6, max_posts_per_event: 1500}
    architectures: {encoder: {epochs: 1}}
  t26-hazard:
    target: hazard
    relabel: {other: null}
    members: [encoder, keywords]
    split: {test_events: [], folds: 4}
    architectures: {encoder: {epochs: 1, class_weight: 0.5}}
  t26-need:
    target: need
    split:
      trained_folds: 2
      min_hazard_events: 1
      test_events:
        - australia_bushfire_2013
        - bohol_earthquake_2013
        - colorado_floods_2013
        - typhoon_yolanda_2013
        - west_texas_explosion_2013

sources: [crisislex_t26]
split: {test_share: 0.0}
search: {trials: 0}
