# Fontalis et al. (ICPRAM 2023): ten architectures on three tasks, with cleaning and masking ablated.
# To fit two cores: one split, 150 posts per event, and one fine-tuned layer per encoder.

models:
  binary:
    target: relevance
    members: [tfidf, feed-forward, cnn, bilstm, bert, distilbert, albert, roberta, xlm-r]
    search: {trials: 5}
  unmasked: {target: relevance, mask: {mode: none}}
  # The preprocessing ablation. `binary` is the reference, with all steps enabled.
  no-stemming: {target: relevance, normalise: {stem: false}}
  no-lemmas-or-stemming: {target: relevance, normalise: {stem: false, lemmatise: false}}
  stop-words-kept: {target: relevance, normalise: {drop_stop_words: false}}
  none-of-the-three:
    target: relevance
    normalise: {stem: false, lemmatise: false, drop_stop_words: false}
  with-off-topic:  # adds 5,000 off-topic posts of T6; `relabel` excludes its on-topic posts
    target: relevance
    sources: [kaggle, crisislex_t6]
    labels_from: [hazard, relevance]
    relabel: {earthquake: null, flood: null, hurricane: null, tornado: null, explosion: null}
    split: {max_posts_per_event: null, max_posts_per_source: {crisislex_t6: 5000}}
  hazards:
    target: merged
    sources: &all [kaggle, crisislex_t26, humaid]
    labels_from: [hazard, relevance]
    relabel: {disaster: general, other: null, not_disaster: null}
  merged:
    target: merged
    sources: *all
    labels_from: [hazard, relevance]
    relabel: {disaster: general, other: null}

targets:
  merged:
    [earthquake, flood, hurricane, wildfire, tornado, explosion, volcano, general, not_disaster]

clean: {hashtags: drop}
sources: [kaggle]
languages: all
split: {protocol: grouped, test_share: 0.1, folds: 9, trained_folds: 1, max_posts_per_event: 150}
mask: {mode: ner}
normalise:
  {lower_case: true, drop_stop_words: true, drop_punctuation: true, lemmatise: true, stem: true}
search: {trials: 0}
members: [tfidf, bilstm, distilbert]

architectures:
  encoder: {frozen_share: 0.92, pooling: cls, learning_rate: 1.5e-4, space: {}}
  bert: {like: encoder, checkpoint: google-bert/bert-base-uncased}
  distilbert: {like: encoder, checkpoint: distilbert/distilbert-base-uncased, frozen_share: 0.84}
  albert: {like: encoder, checkpoint: albert/albert-base-v2, learning_rate: 5.0e-5}
  roberta: {like: encoder, checkpoint: FacebookAI/roberta-base}
  xlm-r: {like: encoder, checkpoint: FacebookAI/xlm-roberta-base}
  deberta: {like: encoder, checkpoint: microsoft/deberta-base}  # add it to `members` to run it
  tfidf: {max_ngram: 1, c: 1.0, class_weight: 0.0}
  feed-forward:
    kind: words
    network: feed_forward
    vocabulary: 12000
    max_tokens: 100
    embedding: 100
    layers: 2
    width: 32
    epochs: 3
    batch_size: 32
    learning_rate: 5.0e-4
    weight_decay: 0.01
    dropout: 0.2
    class_weight: 0.0
    space: {embedding: [50, 100, 200], layers: [2, 3, 4], width: [16, 32, 64], dropout: [0, 0.1, 0.2]}
  cnn: {like: feed-forward, network: cnn}
  bilstm:
    like: feed-forward
    network: bilstm
    width: 50
    space: {embedding: [50, 100, 200], layers: [2, 3, 4], width: [10, 50, 100], dropout: [0, 0.1, 0.2]}
