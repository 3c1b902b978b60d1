# The default image models on CrisisMMD's Sri Lanka floods, and on the images with a damage label.

models:
  informative:
    target: informative
    events: [srilanka_floods]
    labels: agreed
    members: [encoder, photo]
    vote: {rule: learned}
  photos: {target: informative, events: [srilanka_floods]}
  damage:
    target: damage
    architectures: {photo: {checkpoint: vit_base_patch16_clip_quickgelu_224.openai}}

labels: photo
split: {protocol: grouped, test_share: 0.0, max_posts_per_event: null}
mask: {mode: none}
members: [photo]
