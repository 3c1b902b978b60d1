# Bruneau and Tamisier (MediaEval 2019): three backbones, and an LSTM fused with image features.
# The image size is 128 pixels, to fit two cores. The paper's backbones take 224 or 299.

models:
  photos: {target: informative, events: [srilanka_floods], vote: {rule: auto}}
  photos-mixed: {target: informative, events: [srilanka_floods], members: [mixed]}
  severe: {target: severe, vote: {rule: auto}}
  severe-mixed: {target: severe, members: [mixed]}

targets:
  severe: [severe, not_severe]

labels: photo
languages: all
split: {protocol: grouped, test_share: 0.0, max_posts_per_event: null}
mask: {mode: none}
search: {trials: 0}
vote: {balance: 0.0}  # `class_weight` acts only in training
members: [mobilenet, inception, vgg]

architectures:
  photo: {size: 128, frozen_share: 0.85, epochs: 1, class_weight: 1.0}
  mobilenet:
    like: photo
    checkpoint: mobilenetv2_100
    pretrained: false
    epochs: 3
    learning_rate: 1.0e-3
  inception: {like: photo, checkpoint: inception_v3.tv_in1k}
  vgg: {like: photo, checkpoint: vgg16.tv_in1k}
  vgg-frozen: {like: photo, checkpoint: vgg16.tv_in1k, frozen_share: 1.0}
  lstm:
    kind: words
    network: lstm
    vocabulary: 12000
    layers: 1
    max_tokens: 50
    embedding: 32
    width: 100
    epochs: 5
    batch_size: 32
    learning_rate: 5.0e-4
    weight_decay: 0.01
    dropout: 0.2
    class_weight: 1.0
  mixed:
    kind: fusion
    text: lstm
    photo: vgg-frozen
    join: concatenation
    width: 100
    parts_first: true
    epochs: 4
    batch_size: 32
    learning_rate: 1.0e-4
    weight_decay: 0.01
    dropout: 0.2
    class_weight: 1.0
