# JayaLakshmi et al. (2023): RoBERTa with BiLSTM attention pooling, fused with ViT in five ways.

models:
  sum: {target: informative, architectures: {fusion: {join: sum}}}
  concatenation: {target: informative, architectures: {fusion: {join: concatenation}}}
  mean: {target: informative, architectures: {fusion: {join: mean}}}
  product: {target: informative, architectures: {fusion: {join: product}}}
  rank: {target: informative, members: [encoder, photo], vote: {rule: rank}}

sources: [crisismmd]
events: [srilanka_floods]  # docs/photos.md has the commands for each event, and across them
labels: agreed
languages: all
split: {protocol: grouped, test_events: [], test_share: 0.0, max_posts_per_event: null}
mask: {mode: none}
search: {trials: 0}
members: [fusion]

normalise:
  expand_contractions: true
  lower_case: true
  drop_stop_words: true
  drop_punctuation: true
  stem: true

architectures:
  encoder:
    checkpoint: FacebookAI/roberta-base
    frozen_share: 1.0
    class_weight: 0.5
    pooling: bilstm_attention
    epochs: 4
    learning_rate: 2.0e-4
  photo:
    checkpoint: vit_base_patch16_224.augreg2_in21k_ft_in1k
  fusion:
    kind: fusion
    text: encoder
    photo: photo
    join: sum
    width: 256
    parts_first: false
    epochs: 4
    batch_size: 32
    learning_rate: 2.0e-4
    weight_decay: 0.01
    dropout: 0.1
    class_weight: 0.5
