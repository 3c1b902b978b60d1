# The pipeline's configuration. See docs/configuration.md in crisisflow's repository.

models:  # a model may override `seed` and every top-level key below it
  relevance:
    target: relevance
    multi_task: true  # trains one encoder with the other such models, and has its own head
    split:
      max_posts_per_event: 1500
      max_posts_per_source: {crisislex_t26: 6000, messages: 2500, messages_pleas: 2000}
      repeats: {kaggle: 2, messages_pleas: 2}  # disaster words in other senses, and help requests
  hazard:
    target: hazard
    multi_task: true
    members: [encoder, keywords]
    split: {max_posts_per_event: 300}
    vote: {class_bias: false}  # the label is the event's, so a bias would fit a few events
  need:
    target: need
    multi_task: true
    split: {max_posts_per_event: 1000, max_posts_per_source: {crisislex_t26: 9000, crisismmd: 2500}}
  priority:
    target: priority
    multi_task: true
    metric: macro_f1
    split: {max_posts_per_event: 500}
  request:
    target: request
    multi_task: true
    metric: macro_f1
    split: {max_posts_per_event: 500, max_posts_per_source: {messages: 2500, messages_pleas: 2000}}
  aid:
    target: aid
    multi_task: true
    metric: macro_f1
    split: {max_posts_per_source: {messages: 4000}}
  informative:
    target: informative
    labels: agreed
    members: [encoder, photo]
    search: {trials: 0}  # a search lowers its loss by at most 0.001
    split: {protocol: grouped, test_share: 0.0, max_posts_per_event: 1000}
  damage:
    target: damage
    labels: photo
    members: [photo]
    split: {protocol: grouped, test_share: 0.0, max_posts_per_event: null}
    mask: {mode: none}
    architectures: {photo: {checkpoint: vit_base_patch16_clip_quickgelu_224.openai}}

multi_task:  # overrides for the models with `multi_task: true`
  mask: {synonym_share: 0.4}
  architectures:
    encoder:
      frozen_share: 0.84
      epochs: 1
      min_steps: 400  # a small training set gets more epochs, up to 4
      class_weight: 0.25
      space:
        task_weight: {low: 0.0, high: 0.6}
        source_weight: {low: 0.0, high: 0.6}
    tfidf:
      space:
        c: {low: 0.5, high: 30.0, log: true}

distilled:
  triage:  # a small multi-task student, distilled from the text ensembles
    teachers:  # the model for each target; only relevance is required
      relevance: relevance
      hazard: hazard
      need: need
      priority: priority
      request: request
      aid: aid
    recall: 0.98  # target recall for relevant posts, on validation events
    request_recall: 0.995  # the same for help requests, which also pass by their own probability
    margin: 0.01  # maximum accuracy loss to a teacher, before falling back to a slower variant
    macro_f1: [priority, request]  # imbalanced targets, whose labels maximize macro F1 instead
    gate_loss: 0.01  # maximum fraction of recall lost to the linear gate; 0 disables the gate
    gate_pleas: 0.95  # minimum recall of the gate on help requests
    lessons: {posts: 30000, written_share: 0.08, holdout_share: 0.15}  # the transfer set
    student:
      checkpoint: intfloat/e5-small-v2
      layers: 3
      train_embeddings: true
      max_tokens: 96
      epochs: 2
      batch_size: 32
      learning_rate: 3.0e-4
      weight_decay: 0.01
      label_share:  # weight of the true label; 0 for a target that is not listed
        relevance: 0.5
        need: 0.5
        priority: 0.3
        request: 0.5
        aid: 0.5
    multilingual:  # a second student, for the posts that are not in the teachers' `languages`
      lessons:
        posts: 13000  # maximum training posts in other languages; 0 disables this student
        english_posts: 5000  # posts of the first student's transfer set that it also trains on
        min_posts: 200  # relevant training posts that a language needs; any other is flagged
        min_test_posts: 50  # the test posts that it needs
        test_events: [dragon_storms_2020, guatemala_earthquake_2012, sardinia_floods_2013]
        test_share: 0.1  # these two add to the teachers' test posts
      student:
        checkpoint: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
        layers: 12  # all frozen
        max_tokens: 96
        epochs: 4
        batch_size: 128
        learning_rate: 5.0e-4
        weight_decay: 0.01

targets:
  relevance: [disaster, not_disaster]
  hazard: [earthquake, flood, hurricane, wildfire, tornado, explosion, volcano, other]
  need:
    - caution_and_advice
    - affected_individuals
    - infrastructure_damage
    - donations_and_volunteering
    - sympathy_and_support
    - other_useful_information
    - not_humanitarian
  priority: [low, medium, high, critical]
  request: [request, not_request]
  aid: [water, food, shelter, clothing, medical, rescue, missing_people]
  informative: [informative, not_informative]
  damage: [severe, mild, little_or_none]

multi_label: [aid]  # the targets of which a post can have several classes, or none

validation:
  max_bad_share: 0.05  # maximum fraction of rejected rows per file

clean:
  html: drop  # or keep, as for the next three
  links: drop
  emails: drop
  mentions: drop
  hashtags: split  # or keep, drop
  emoji: drop  # or words, keep

copies:
  similarity: 0.7  # Jaccard similarity threshold for near-duplicates

scratch:
  max_gb: 20  # cache size limit for .crisisflow, with least-recently-used eviction

seed: 13

sources: all  # or a list, as for `events`
events: all
labels: post  # or photo: each image's label; or agreed: where text and image labels match

languages: [en]  # or all. The ensembles flag other languages, and give them no negative class

# The primary metric, for the search, the decision rule and promotion:
metric: accuracy  # or macro_f1, recall:CLASS, average_precision:CLASS

split:
  protocol: unseen-events  # or grouped, official
  test_events:
    - australia_bushfire_2013
    - bohol_earthquake_2013
    - colorado_floods_2013
    - glasgow_helicopter_crash_2013
    - typhoon_yolanda_2013
    - west_texas_explosion_2013
    - puebla_mexico_earthquake_2017
    - kerala_floods_2018
    - cyclone_idai_2019
  min_hazard_events: 3  # a hazard with fewer events has none held out
  test_share: 0.05  # fraction of all other posts; their duplicates are excluded from training
  test_sources: auto  # or a list of your sources, which are then split like a public corpus
  folds: 5
  trained_folds: all  # or a count; 1 is a single train/validation split
  max_posts_per_event: 700  # cap on training posts; null for no cap
  max_posts_per_source: {}
  repeats: {}  # oversampling factor by source

mask:
  mode: lexicon  # or ner, none
  ner_model: dslim/distilbert-NER
  ner_posts: 8000
  swap_share: 0.3  # fraction of training posts whose names are replaced instead of masked
  synonym_share: 0.0  # fraction of training posts whose hazard words are replaced with synonyms
  min_event_posts: 300
  min_event_rate: 0.01
  min_event_share: 0.8

normalise:  # English normalization after masking, for the paper recipes
  expand_contractions: false
  expand_abbreviations: false
  lower_case: false
  drop_stop_words: false
  drop_punctuation: false
  lemmatise: false
  stem: false

members: [encoder, tfidf]  # the ensemble's architectures, each with all its folds

architectures:
  encoder:
    kind: encoder
    checkpoint: intfloat/e5-small-v2
    frozen_share: 0.75  # fraction of frozen layers; 0 is full fine-tuning, which suits a GPU
    max_tokens: 96
    pooling: mean  # or cls, bilstm, bilstm_attention
    head_layers: 0
    extras: []  # tags, time
    epochs: 2
    batch_size: 32
    learning_rate: 2.0e-4
    weight_decay: 0.01
    dropout: 0.0
    class_weight: 0.0  # exponent of the inverse class frequency; 1 balances the classes
    source_weight: 0.0  # likewise for the sources
    task_weight: 0.0  # likewise for the heads of a multi-task encoder
    space:  # search space; the first trial uses the values above
      learning_rate: {low: 1.0e-4, high: 4.0e-4, log: true}
  photo:
    kind: photo
    checkpoint: vit_base_patch32_clip_quickgelu_224.openai
    pretrained: true
    size: 224
    runtime: onnx_int8  # of a frozen backbone; or onnx: float32; or torch, which can use a GPU
    several: mean  # aggregation over a post's images; or `or`: the maximum for the first class
    class_weight: 0.0
    c: 0.002
    frozen_share: 1.0  # below 1, the last blocks are fine-tuned with the five values below
    epochs: 2
    batch_size: 32
    learning_rate: 3.0e-5
    weight_decay: 0.01
    dropout: 0.0
    space:
      c: {low: 0.0005, high: 0.03, log: true}
  keywords:
    kind: keywords
    c: 1.0
    class_weight: 0.0
  tfidf:  # also the baseline
    kind: tfidf
    max_ngram: 2
    c: 5.0
    class_weight: 0.5

search:
  trials: 8
  early_stopping: 4  # stop after this many trials without a gain; null never stops early
  minutes: 15
  posts: 3000

vote:
  rule: learned  # or mean, majority, majority_of_members, auto, rank, borda, or
  class_bias: true  # the calibration fits a bias for each class
  balance: null  # 0 to 1: from the best `metric` to balanced classes; null follows class_weight
  holdout_share: 0.1  # the training posts held out to select the rule for `auto`, as a fraction

promotion:  # checks that a challenger must pass to become the champion
  mode: auto  # or manual: wait for `crisisflow promote`
  margin: 0.01  # maximum loss in the primary metric
  class_margin: 0.05  # maximum loss of recall in any class
  source_margin: 0.03  # maximum loss of the primary metric in any source
  must_catch: must_catch.csv  # posts that must be classified correctly; null for none
