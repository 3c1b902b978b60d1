# A two-step cascade of four-member BERT ensembles, compared with a flat seven-class model.
# To fit two cores: one split, 200 posts per event, and only BERT's top layer is fine-tuned.

models:
  step-1: {target: relevance}
  step-2:
    target: need
    relabel: {not_humanitarian: null}
    architectures: {encoder: {resample: true}}
  flat:
    target: flat
    labels_from: [need, relevance]
    relabel: {not_humanitarian: not_disaster, disaster: null}

cascades:
  two-step: {first: step-1, then: step-2, beside: flat}

targets:
  flat:
    - caution_and_advice
    - affected_individuals
    - infrastructure_damage
    - donations_and_volunteering
    - sympathy_and_support
    - other_useful_information
    - not_disaster

sources: [crisislex_t26]
languages: all
split: {protocol: grouped, test_share: 0.03, folds: 9, trained_folds: 1, max_posts_per_event: 200}
mask: {mode: none}
normalise: {expand_abbreviations: true, lower_case: true}
search: {trials: 0}
members: [encoder, non-linear, stacked, bilstm]
vote: {rule: majority_of_members}

architectures:
  encoder:  # plain BERT, the paper's baseline
    checkpoint: google-bert/bert-base-uncased
    frozen_share: 0.92
    pooling: cls
    epochs: 1
    learning_rate: 1.5e-4
  non-linear: {like: encoder, head_layers: 1}
  stacked: {like: encoder, head_layers: 10}
  bilstm: {like: encoder, pooling: bilstm}
