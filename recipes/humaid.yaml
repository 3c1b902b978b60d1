# HumAID's ten original classes on its official split. Its authors report weighted F1.

models:
  humaid: {target: humaid, sources: [humaid]}

targets:
  humaid:
    - caution_and_advice
    - displaced_people_and_evacuations
    - infrastructure_and_utility_damage
    - injured_or_dead_people
    - missing_or_found_people
    - not_humanitarian
    - other_relevant_information
    - requests_or_urgent_needs
    - rescue_volunteering_or_donation_effort
    - sympathy_and_support

languages: all
split: {protocol: official, max_posts_per_event: null}
mask: {mode: none}  # train and test share all events, so names are useful features
