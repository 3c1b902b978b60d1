# CrisisMMD's official split for the severity of damage. It needs all 18,082 images.

models:
  damage:
    target: damage
    sources: [crisismmd]

labels: photo
languages: all
split: {protocol: official, max_posts_per_event: null}
mask: {mode: none}
members: [photo]

architectures:
  photo: {checkpoint: vit_base_patch16_clip_quickgelu_224.openai}
