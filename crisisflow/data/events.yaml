# Keywords by hazard. An event has the first hazard with a keyword in its name.
hazards:
  earthquake: [earthquake, earthquakes]
  flood: [flood, floods]
  hurricane: [hurricane, cyclone, typhoon]
  wildfire: [wildfire, wildfires, bushfire, bushfires]
  tornado: [tornado, tornadoes]
  explosion: [explosion, bombing, bombings, refinery]
  volcano: [volcano, eruption]
  other: [collapse, crash, fire, haze, meteor, shooting, shootings, attacks, hostage, covid]

# The hazards of events whose names have no keyword.
exceptions:
  dragon_storms_2020: flood
  edenville_dam_failure_2020: flood
  storm_ciara_2020: other
  storm_dennis_2020: other
  storm_jorge_2020: other
  tennessee_derecho_2020: other
  tropical_storm_cristobal_2020: hurricane

# An event that is in several corpora has one name.
aliases:
  # CrisisMMD's names, to HumAID's and IDRISI's.
  california_wildfires: california_wildfires_2017
  hurricane_harvey: hurricane_harvey_2017
  hurricane_irma: hurricane_irma_2017
  hurricane_maria: hurricane_maria_2017
  iraq_iran_earthquake: iraq_iran_earthquake_2017
  mexico_earthquake: puebla_mexico_earthquake_2017
  srilanka_floods: srilanka_floods_2017
  # TREC-IS's names, split into words, to CrisisLex's and HumAID's. Its other shared events match.
  earthquake_bohol_2013: bohol_earthquake_2013
  fire_colorado_2012: colorado_wildfires_2012
  fire_ymm_2016: canada_wildfires_2016
  flood_colorado_2013: colorado_floods_2013
  la_airport_shooting_2013: la_airport_shootings_2013
