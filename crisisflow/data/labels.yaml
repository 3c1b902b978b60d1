# Maps publishers' labels to classes: source -> column -> label -> {target: class}.
# Matching ignores case, and `_` also matches spaces and dashes. `{}` leaves a post unlabeled.
# `hazard: of_event` gives a post the hazard of its event (see events.yaml).
# Several columns with one target each give a label of a multi-label target; `""` gives none.

kaggle:
  target:
    "1": {relevance: disaster}
    "0": {relevance: not_disaster}

crisislex_t6:
  label:
    on_topic: {relevance: disaster, hazard: of_event}
    off_topic: {relevance: not_disaster}

crisislex_t26:
  informativeness:
    related_and_informative: {relevance: disaster, hazard: of_event}
    related_but_not_informative: {relevance: disaster, hazard: of_event}
    not_related: {relevance: not_disaster}
    not_applicable: {}
  information_type:
    affected_individuals: {need: affected_individuals}
    caution_and_advice: {need: caution_and_advice}
    donations_and_volunteering: {need: donations_and_volunteering}
    infrastructure_and_utilities: {need: infrastructure_damage}
    other_useful_information: {need: other_useful_information}
    sympathy_and_support: {need: sympathy_and_support}
    not_applicable: {}
    not_labeled: {}

messages:
  related:
    "1": {relevance: disaster}
    "0": {relevance: not_disaster}
    "2": {}  # the annotators were unsure
  request:
    "1": {request: request}  # in a direct message; a news excerpt is left unlabeled
    "0": {request: not_request}
  water: {"1": {aid: water}, "0": {aid: ""}}
  food: {"1": {aid: food}, "0": {aid: ""}}
  shelter: {"1": {aid: shelter}, "0": {aid: ""}}
  clothing: {"1": {aid: clothing}, "0": {aid: ""}}
  medical_help: {"1": {aid: medical}, "0": {aid: ""}}
  medical_products: {"1": {aid: medical}, "0": {aid: ""}}
  search_and_rescue: {"1": {aid: rescue}, "0": {aid: ""}}
  missing_people: {"1": {aid: missing_people}, "0": {aid: ""}}

humaid:
  class_label: &humaid
    caution_and_advice:
      {need: caution_and_advice, hazard: of_event, humaid: caution_and_advice, request: not_request}
    displaced_people_and_evacuations:
      {need: affected_individuals, hazard: of_event, humaid: displaced_people_and_evacuations, request: not_request}
    infrastructure_and_utility_damage:
      {need: infrastructure_damage, hazard: of_event, humaid: infrastructure_and_utility_damage, request: not_request}
    injured_or_dead_people:
      {need: affected_individuals, hazard: of_event, humaid: injured_or_dead_people, request: not_request}
    missing_or_found_people:
      {need: affected_individuals, hazard: of_event, humaid: missing_or_found_people, request: not_request}
    other_relevant_information:
      {need: other_useful_information, hazard: of_event, humaid: other_relevant_information, request: not_request}
    requests_or_urgent_needs:
      {need: donations_and_volunteering, hazard: of_event, humaid: requests_or_urgent_needs, request: request}
    rescue_volunteering_or_donation_effort:
      {need: donations_and_volunteering, hazard: of_event, humaid: rescue_volunteering_or_donation_effort, request: not_request}
    sympathy_and_support:
      {need: sympathy_and_support, hazard: of_event, humaid: sympathy_and_support, request: not_request}
    not_humanitarian:
      {need: not_humanitarian, humaid: not_humanitarian, request: not_request}

idrisi_en:
  humaid_class: *humaid

idrisi_ar:
  info_class:
    affected_individuals_and_help: {need: affected_individuals, hazard: of_event}
    caution_advice_and_crisis_updates: {need: caution_and_advice, hazard: of_event}
    infrastructure_and_utilities_damage: {need: infrastructure_damage, hazard: of_event}
    other: {hazard: of_event}  # several classes, or any other

trecis:
  priority:
    low: {priority: low}
    medium: {priority: medium}
    high: {priority: high}
    critical: {priority: critical}
    unknown: {}
  post_type:  # derived from the post's categories
    help_request: {request: request, hazard: of_event}
    question: {hazard: of_event}  # asks for information, which may or may not be a call for help
    other: {request: not_request, hazard: of_event}
    irrelevant: {request: not_request}  # no `relevance`: CrisisLex finds most of them related

crisismmd:
  text_info:
    informative: {informative: informative, hazard: of_event}
    not_informative: {informative: not_informative}
    dont_know_or_cant_judge: {}
    nan: {}
  text_human: &humanitarian
    affected_individuals: {need: affected_individuals}
    infrastructure_and_utility_damage: {need: infrastructure_damage}
    injured_or_dead_people: {need: affected_individuals}
    missing_or_found_people: {need: affected_individuals}
    not_humanitarian: {need: not_humanitarian}
    other_relevant_information: {need: other_useful_information}
    rescue_volunteering_or_donation_effort: {need: donations_and_volunteering}
    vehicle_damage: {need: infrastructure_damage}
    dont_know_or_cant_judge: {}
    nan: {}
  image_info:
    informative: {informative: informative}
    not_informative: {informative: not_informative}
    dont_know_or_cant_judge: {}
    nan: {}
  image_human: *humanitarian
  image_damage:
    severe_damage: {damage: severe, severe: severe}
    mild_damage: {damage: mild, severe: not_severe}
    little_or_no_damage: {damage: little_or_none, severe: not_severe}
    dont_know_or_cant_judge: {}
    nan: {}
