# The default models, with larger encoders, more data and a larger search. See docs/gpu.md.

models:
  relevance: {target: relevance, multi_task: true, split: {repeats: {kaggle: 2}}}
  hazard:
    target: hazard
    multi_task: true
    members: [encoder, keywords]
    vote: {class_bias: false}
  need: {target: need, multi_task: true}
  priority: {target: priority, multi_task: true}
  request: {target: request, multi_task: true}
  aid: {target: aid, multi_task: true}
  informative:
    target: informative
    labels: agreed
    members: [encoder, photo]
    split: {protocol: grouped}
  damage:
    target: damage
    labels: photo
    members: [photo]
    split: {protocol: grouped}
    mask: {mode: none}

multi_task:
  mask: {synonym_share: 0.4}
  architectures:
    encoder:
      class_weight: 0.25
      space:
        frozen_share: [0.0, 0.5]
        epochs: {low: 1, high: 3}
        task_weight: {low: 0.0, high: 1.0}
        source_weight: {low: 0.0, high: 0.6}

split: {max_posts_per_event: null}

mask: {ner_posts: 50000}

architectures:
  encoder:
    checkpoint: intfloat/e5-base-v2
    frozen_share: 0.0
    epochs: 3
    learning_rate: 3.0e-5
    dropout: 0.1
    space:
      learning_rate: {low: 1.0e-5, high: 6.0e-5, log: true}
  photo:
    checkpoint: vit_base_patch16_clip_quickgelu_224.openai
    frozen_share: 0.75
    epochs: 4

search: {trials: 20, minutes: 30, posts: 15000}
