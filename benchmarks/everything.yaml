# The recipe of everything.py. `relevance` masks and trains on every post, to show how its stages
# scale. The networks train on a capped number of posts; training.py benchmarks them.

models:
  relevance: {target: relevance, members: [tfidf], split: {max_posts_per_event: null}}
  hazard: {target: hazard, members: [keywords], split: {max_posts_per_event: 400}}
  need: {target: need, split: {max_posts_per_event: 60}}

distilled:
  triage: {margin: 0.5, lessons: {posts: 2000}, student: {epochs: 1}}

split: {test_events: [glasgow_helicopter_crash_2013], min_hazard_events: 1, test_share: 0.001}
mask: {ner_posts: 1000}
architectures: {encoder: {epochs: 1}}
search: {trials: 2, posts: 600}
