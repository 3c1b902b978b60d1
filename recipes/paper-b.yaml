# HFFD (MediaEval 2022): multilingual BERT on body, hashtags and date, OR-fused with a ResNet.

models:
  hybrid: {target: informative, vote: {rule: or}}
  learned: {target: informative, vote: {rule: learned}}
  body: {target: informative, members: [encoder], architectures: {encoder: {extras: []}}}
  body-tags: {target: informative, members: [encoder], architectures: {encoder: {extras: [tags]}}}

clean: {hashtags: drop}  # from the body, because `tags` encodes them separately
events: [srilanka_floods]
labels: agreed
languages: all
split: {protocol: grouped, test_share: 0.0, max_posts_per_event: null}
mask: {mode: none}
search: {trials: 0}
members: [encoder, photo]

architectures:
  encoder:
    checkpoint: google-bert/bert-base-multilingual-cased
    frozen_share: 0.92
    class_weight: 0.5
    extras: [tags, time]
    learning_rate: 1.0e-4
  photo:
    checkpoint: resnet50.a1_in1k
    size: 160
    frozen_share: 0.9
    epochs: 1
    several: or
