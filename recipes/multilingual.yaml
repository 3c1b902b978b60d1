# The default text models with a cross-lingually aligned encoder. The default `triage` is multilingual
# without this recipe, which is for ensembles that read other languages.

models:
  relevance:
    target: relevance
    multi_task: true
    split:
      max_posts_per_event: 2000
      max_posts_per_source: {crisislex_t26: 6000, messages: 2500, messages_pleas: 2000}
      repeats: {kaggle: 2, messages_pleas: 2}
  hazard:
    target: hazard
    multi_task: true
    members: [encoder, keywords]
    split: {max_posts_per_event: 300}
    vote: {class_bias: false}
  need: {target: need, multi_task: true}
  priority: {target: priority, multi_task: true}
  request: {target: request, multi_task: true, split: {max_posts_per_source: {messages: 2500}}}
  aid: {target: aid, multi_task: true, split: {max_posts_per_source: {messages: 4000}}}

multi_task:
  architectures: {encoder: {epochs: 1, class_weight: 0.25}}

distilled:
  triage:
    gate_loss: 0  # the gate's vocabulary covers only the training languages
    student:
      checkpoint: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
      layers: 12
      train_embeddings: false
      learning_rate: 5.0e-5

languages: [ar, de, en, es, fr, hi, id, it, ja, pt, ru, tr, ur, zh]
members: [encoder]  # TF-IDF's vocabulary covers only the training languages

architectures:
  encoder:
    checkpoint: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    # Fine-tuning on mostly English posts degrades the alignment, so more layers are frozen.
    frozen_share: 0.84
    learning_rate: 1.0e-4
    space: {}
