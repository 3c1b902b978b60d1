# CrisisMMD's official agreed-label splits, text only.

models:
  informative: {target: informative}
  humanitarian: {target: need}

sources: [crisismmd]
labels: agreed
languages: all
split: {protocol: official, folds: 10, trained_folds: 2, max_posts_per_event: null}
mask: {mode: none}  # train and test share all events, so names are useful features
search: {trials: 0}
