# Kaggle's "Disaster Tweets": relevance only, trained on all labeled rows, evaluated out of fold.

models:
  relevance:
    target: relevance
    sources: [kaggle]

split: {protocol: grouped, test_events: [], test_share: 0.0}

# The competition's train and test sets cover the same news, so names are useful features.
mask: {mode: none}
languages: all  # there are no help requests, so no language is exempt from the negative class
