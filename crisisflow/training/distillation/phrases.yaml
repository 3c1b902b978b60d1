# A grammar of underrepresented posts: requests for help that name no hazard, and posts that resemble
# one. All are model-written and model-labelled. benchmarks/probes.csv must stay out of this file.

# A post has the `aid` labels of the slots that it used.
aid_by_slot: {water: water, food: food, shelter: shelter, clothing: clothing, medical: medical,
  medical_plight: medical, rescue_plight: rescue, trapped: rescue, missing_people: missing_people,
  ask_for_medic: medical, ask_for_rescue: rescue}

kinds:
  life_at_risk:
    {weight: 30, relevance: true, request: true, priority: critical, templates: [
      "{who} {plight}, {ask}",
      "{who} {plight} {where}. {ask}",
      "{ask}, {who} {plight}",
      "{who} {plight} and {trouble}",
      "{trouble} and {who} {plight} {where}",
      "{we} {trouble}, {ask}",
      "{group} {trapped} {where}",
      "{group} {trapped} {where}, {trouble}",
      "{ask}! {group} {trapped}",
      "{group} {trapped} and {who} {plight}",
      "{lack} {supply}, {who} {plight}"]}
  supplies_needed:
    {weight: 16, relevance: true, request: true, priority: high, templates: [
      "{lack} {supply} {site}, {ask}",
      "{lack} {supply} and {supply} {site}",
      "{group} {site} {duration} without {supply}",
      "{group} {site}. {lack} {supply}",
      "{hardship}, {lack} {supply}",
      "{hardship}. {ask}",
      "{supply} required {site} for {crowd}",
      "{bring} {supply}? {hardship}"]}
  appeal:
    {weight: 8, relevance: true, request: false, priority: low, templates: [
      "{give} {cause}",
      "{give} {cause}. {thanks}",
      "{thanks}. {give} {cause}",
      "{fundraiser} {cause}, {give}"]}
  offer:
    {weight: 6, relevance: true, request: false, priority: medium, templates: [
      "{offer} {supply} {cause}",
      "{offer} {supply} {cause}, {contact}",
      "{helper} handing out {supply} {site} {cause}"]}
  resolved:
    {weight: 4, relevance: true, request: false, priority: low, templates: [
      "{who} {safe} after the {event}. {thanks}",
      "{thanks}, {who} {safe} after the {event}"]}
  everyday_request:
    {weight: 26, relevance: false, request: false, priority: low, templates: [
      "{who} {routine}, {favour}",
      "{favour}, {who} {routine}",
      "{favour}",
      "{borrow} {item}",
      "{borrow} {item} {occasion}",
      "{crave} {treat} {occasion}",
      "{ask_lightly}, {mishap}",
      "{mishap}, {borrow} {item}",
      "{group} {leisure} {occasion}",
      "{who} {leisure_singular} {where}",
      "{give} {everyday_cause}"]}
  figurative:
    {weight: 10, relevance: false, request: false, priority: low, templates: [
      "{thing} {figure} {hazard}",
      "{thing} {figure} {hazard}, {who} {routine}",
      "{thing} {figure} {hazard}, {favour}"]}

slots:
  who: [my mother, my father, my brother, my sister, my husband, our baby, my little girl, my boy,
    my grandfather, my aunt, an old man, a pregnant woman, our neighbor, my friend, a family,
    my cousin, a disabled man, one of the kids, somebody, my uncle, my nan, our lodger, my partner,
    my dad, my mum, the lady next door, a toddler, my niece]
  group: [we are, "we're", I am, "I'm", my parents are, three families are, about forty people are,
    our whole street is, my kids and I are, twelve of us are, some students are, the patients are,
    two old ladies are, my flatmates are]
  crowd: [eighty families, the children, 350 evacuees, the wounded, everyone who got out,
    dozens of survivors, the old people]
  where: [upstairs, on the top floor, in the cellar, on a rooftop, in a car, at the church,
    behind the market, near the bridge, at 27 Park Road, in flat 6, in the loft, on the second floor,
    by the railway, at the farm, in our street, inside the factory, in the lift, on the terrace,
    on the balcony, in the bathroom, on top of the garage, at home, in the library]
  site: [in the camp, at the church, in our district, at the sports centre, in ward 9, at the mosque,
    on the football field, by the old mill, in our hamlet, at the temple, on the east side, here]
  duration: [for three days, since Sunday, for a week now, for the second night, for 48 hours]

  plight: ["{rescue_plight}", "{rescue_plight}", "{medical_plight}", "{medical_plight}", "{missing_people}"]
  supply: ["{water}", "{food}", "{shelter}", "{clothing}", "{medical}", "{other_supply}"]
  rescue_plight: [is trapped, is stuck and can't get out, is buried, is under the rubble, is stranded,
    is in a wheelchair and all alone, is crushed by a beam, is clinging to a tree, is still inside,
    is screaming for help, needs to be evacuated, is wedged under a wall, has to be airlifted]
  medical_plight: [is badly hurt, is injured, has a broken leg, is unconscious, can barely breathe,
    is losing blood, has run out of medicine, depends on a machine that has no power, is in labour,
    is very sick, will not last the night, has severe burns, is having seizures,
    is diabetic and has had no injection for days, has a deep head wound, has a high fever]
  missing_people: [is missing, has been missing since yesterday, never came back, cannot be found,
    was swept away, has not been heard from since it happened, is still unaccounted for,
    got separated from us when we fled]
  trapped: [trapped, stranded, marooned, stuck and can't get out, surrounded by water, walled in,
    waiting to be rescued, unable to escape, buried, cut off from any help]
  water: [clean water, bottled water, safe water, water, purification tablets]
  food: [food, rice, milk for the babies, anything to eat, meals, bread, rations]
  shelter: [tents, somewhere to sleep, plastic sheeting, shelter, a dry place to stay]
  clothing: [dry clothes, warm clothes, shoes, coats, clothes for the children]
  medical: [medicine, bandages, antibiotics, a nurse, first aid kits, heart pills, blood donors]
  other_supply: [fuel, batteries, torches, soap, sanitary pads, heating, electricity]
  we: [we are alone here and, we lost everything and, I am scared and, I am hurt and,
    there are nine of us and, "we can't leave and", "I can't move and"]
  trouble: [the water is getting higher, the power is off, there is no signal, the door is jammed,
    the ceiling came down, the smoke is getting thick, the walls are cracking, the road is gone,
    my phone is about to die, the emergency line does not answer, no one has come,
    the ambulance cannot get through, it is up to our chests, there is no way down,
    we are running out of air, the flames are getting closer, the floor is giving way]
  hardship: [we lost our house, no aid has arrived, the children are starving, we lost everything,
    people are getting ill, we spend the nights outdoors, every road out is blocked,
    the babies are freezing, the authorities have abandoned us, our homes are destroyed]
  ask: [please help, please send help, send someone, please hurry, come quickly, who can get there,
    can anybody reach us, please share this, help us, urgent, I beg you, is anyone nearby, pls help,
    mayday, "{ask_for_medic}", "{ask_for_rescue}", "{ask_for_rescue}"]
  ask_for_medic: [call an ambulance, we need a medic, get a paramedic here]
  ask_for_rescue: [send a rescue team, tell the rescuers, we need a boat, get us out, save us]
  lack: [we have no, there is no more, desperate for, still waiting for, we badly need,
    running out of, we ran out of, in dire need of, please bring, we are begging for]
  bring: [can someone bring, who can deliver, where can we get, could anybody spare]

  give: [please donate, donate now, text GIVE to 70070, chip in what you can, give today,
    click the link to contribute, make a donation, help us raise money, every dollar counts so give,
    buy a ticket, you can donate online]
  cause: [for the flood victims, to support earthquake relief, for families hit by the hurricane,
    for the wildfire recovery fund, to help the survivors rebuild, for disaster relief,
    for those affected by the cyclone, for the evacuees]
  fundraiser: [we are holding a benefit concert, our company is matching gifts, all proceeds are,
    I started a fundraiser, the bake sale is]
  thanks: [thank you all, every bit helps, God bless, so grateful, please retweet, stay strong]
  offer: [I can offer, we have spare, our shop is giving away, we are donating, happy to provide,
    our club has collected, we just delivered]
  helper: [volunteers are, the Red Cross is, our team is, soldiers are, local businesses are]
  contact: [message me, just ask, free of charge, come and collect, DM for details]
  safe: [is safe, was found alive and well, is back home, got out in time, is doing fine]
  event: [flood, earthquake, storm, fire, landslide, explosion]

  routine: [is late again, is stuck in a queue, has a birthday tomorrow, is moving house,
    lost the remote, is coming for dinner, wants a new bike, has an exam on Friday, is still asleep,
    is hooked on this show, is stuck on level nine, forgot the tickets, is bored, has a job interview,
    is missing the beach, is buried in coursework, is trapped in a group chat, has a slight cold]
  favour: [any gift ideas, please send chocolate, can anyone recommend a plumber, wish us luck,
    help me pick a name, someone bring pizza, does anyone know a good film, I need a ride to the gym,
    please vote for us, please follow me back, someone text me, who wants to hang out, lol,
    anybody want to study together, please like my video, I need new music]
  borrow: [does anybody have, who can spare, could I borrow, can somebody bring me, I really need,
    looking for, where can I buy, please somebody get me, we need, urgently need]
  item: [a pen, a ladder, an umbrella, a USB cable, a ticket for the gig, a babysitter, a drummer,
    the lecture notes, a Netflix login, a costume, a hair tie, a fourth for tennis, headphones,
    a better laptop, a flatmate, a calculator, a dog sitter, the wifi password, a haircut]
  crave: [I need, desperate for, dying for, we ran out of, please bring, would kill for, starving for]
  treat: [a nap, ice cream, a burger, snacks, a cold beer, some tea, a massage, junk food, a day off,
    sparkling water, new shoes, a hug]
  occasion: [tonight, for the weekend, before class, for the party, asap, at the office, today, lol,
    for the wedding, after work]
  ask_lightly: [help, please help, send help, save me, SOS, someone rescue me, urgent]
  mishap: [my printer is jammed, I can't decide what to watch, I ate the whole cake, I can't sleep,
    my code won't compile, I forgot my password, this lecture never ends, I can't stop shopping,
    my cat is sitting on me, I have nothing to post, my playlist is gone, I can't get out of bed]
  leisure: [having a barbecue, watching the match, stuck on this crossword, waiting for the bus,
    going swimming, out of ideas, playing cards, on the way to the cinema]
  leisure_singular: [is sunbathing, is having a nap, is practising the violin, is painting,
    is watching the fireworks, is hiding the presents]
  everyday_cause: [for my marathon, to support our podcast, for the school trip, for our new album]

  thing: [my inbox, that match, my hair, this album, the meeting, our date, my bedroom, her speech,
    the new season, my diet, his cooking, the sale, that exam, our defence, the comment section,
    Monday]
  figure: [was an absolute, hit me like a, looks like it met a, is one big, went off like a,
    is a bit of a, turned into a right, felt like a, is a walking]
  hazard: [disaster, catastrophe, hurricane, tornado, earthquake, flood, tsunami, wildfire, explosion,
    avalanche, volcano, train wreck, storm, bomb, landslide, emergency]
