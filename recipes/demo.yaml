# The bundled sample: a few hundred model-written posts about fictional events.

models:
  relevance: {target: relevance, multi_task: true}
  request: {target: request, multi_task: true, members: [encoder]}
  # These have no neural member, which keeps the demo short.
  hazard: {target: hazard, members: [keywords], mask: {mode: none}}
  need: {target: need, members: [tfidf], mask: {mode: none}}
  priority: {target: priority, members: [tfidf], mask: {mode: none}}
  aid: {target: aid, members: [tfidf], mask: {mode: none}}

distilled:
  triage:
    margin: 0.1  # a target has 30 to 50 validation posts, so one error is up to 3 points
    student:
      checkpoint: sentence-transformers/all-MiniLM-L6-v2
      train_embeddings: false
      epochs: 4
      batch_size: 16
    # This only exercises the second student: its encoder is English, and it supports no language.
    multilingual:
      lessons: {min_posts: 5}
      student: {checkpoint: sentence-transformers/all-MiniLM-L6-v2, layers: 1, batch_size: 16}

split:
  test_events: [denholm_floods_2023, tavira_bay_earthquake_2022]

mask: {min_event_posts: 20}

architectures:
  encoder:
    checkpoint: sentence-transformers/all-MiniLM-L6-v2
    frozen_share: 0.84
    epochs: 3
    batch_size: 16
    learning_rate: 3.0e-4
    space:
      learning_rate: {low: 2.0e-4, high: 6.0e-4, log: true}

search: {trials: 3}
