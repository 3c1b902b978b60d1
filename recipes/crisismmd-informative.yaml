# CrisisMMD's official agreed-label split for the informative task. It needs all 18,082 images.

models:
  informative:
    target: informative
    sources: [crisismmd]

labels: agreed
languages: all
split: {protocol: official, max_posts_per_event: null}
mask: {mode: none}  # train and test share all events, so names are useful features
members: [encoder, photo]
