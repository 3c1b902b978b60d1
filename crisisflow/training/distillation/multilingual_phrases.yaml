# A grammar of the posts that the corpora lack outside English: off-topic posts, requests, and most
# hazards. Every language has every kind, so that no label follows from the language. All are
# model-written and model-labelled. benchmarks/language_probes.csv must stay out of this file.

aid_by_slot: {water: water, food: food, shelter: shelter, clothing: clothing, medical: medical,
  injury: medical, trapped: rescue, missing: missing_people}

kinds:
  life_at_risk:
    {weight: 18, relevance: true, request: true, priority: critical, templates: [
      "{ask}", "{trapped}", "{ask}, {trapped}", "{trapped}, {trouble}", "{trapped}. {ask}",
      "{injury}, {ask}", "{injury}, {trouble}", "{missing}, {ask}", "{trouble}, {ask}"]}
  supplies_needed:
    {weight: 12, relevance: true, request: true, priority: high, templates: [
      "{lack} {supply}", "{lack} {supply}, {ask}", "{lack} {supply}, {supply}",
      "{trouble}, {lack} {supply}"]}
  appeal:
    {weight: 4, relevance: true, request: false, priority: low, need: donations_and_volunteering,
      templates: ["{appeal}", "{appeal}. {sympathy}"]}
  sympathy:
    {weight: 3, relevance: true, request: false, priority: low, need: sympathy_and_support,
      templates: ["{sympathy}", "{sympathy}, {sympathy}"]}
  earthquake: {weight: 2, relevance: true, hazard: earthquake, templates: ["{earthquake} {effect}"]}
  flood: {weight: 2, relevance: true, hazard: flood, templates: ["{flood} {effect}"]}
  hurricane: {weight: 2, relevance: true, hazard: hurricane, templates: ["{hurricane} {effect}"]}
  wildfire: {weight: 2, relevance: true, hazard: wildfire, templates: ["{wildfire} {effect}"]}
  explosion: {weight: 2, relevance: true, hazard: explosion, templates: ["{explosion} {effect}"]}
  off_topic:
    {weight: 53, relevance: false, request: false, priority: low, need: not_humanitarian, templates: [
      "{chat}", "{chat}, {chat}", "{chat}. {chat}", "{news}", "{news}. {chat}", "{favor}",
      "{chat}, {favor}"]}

shared_slots:
  supply: ["{water}", "{food}", "{shelter}", "{clothing}", "{medical}"]

slots_by_language:
  ar:
    ask: [ساعدونا, أنقذونا, النجدة, الحقونا, أرجوكم أرسلوا فريق إنقاذ, نداء استغاثة عاجل, نحتاج مساعدة فورا]
    trapped: [نحن محاصرون في الطابق العلوي, عائلة عالقة في السيارة, يوجد ناس تحت الأنقاض,
      لا نستطيع الخروج من المنزل, احنا محبوسين في البدروم]
    injury: [أبي مصاب وينزف, طفلة فقدت الوعي, عندنا جرحى ونحتاج إسعاف]
    missing: [أخي مفقود منذ الأمس, لا نعرف شيئا عن أهلنا]
    trouble: [الماء يرتفع, سقط السقف علينا, لم يصل إلينا أحد, تهدم بيتنا, الطريق مقطوع]
    lack: [نحتاج, ليس لدينا, بحاجة ماسة إلى, أرسلوا لنا]
    water: [ماء نظيف, مياه]
    food: [طعام, حليب للأطفال]
    shelter: [خيام, مأوى]
    clothing: [ملابس]
    medical: [دواء, طبيب]
    appeal: [تبرعوا لإغاثة المتضررين, حملة لجمع التبرعات لضحايا الكارثة, باب التطوع مفتوح لمساعدة المنكوبين]
    sympathy: [قلوبنا مع الضحايا, خالص التعازي لأسر الضحايا, اللهم ارحم الموتى واشف الجرحى]
    earthquake: [زلزال قوي, هزة أرضية]
    flood: [فيضان النهر, سيل جارف]
    hurricane: [إعصار مداري, الإعصار]
    wildfire: [حريق الغابات, حريق في الأحراش]
    explosion: [انفجار ضخم, تفجير قنبلة]
    effect: [يضرب شمال البلاد, يدمر عشرات المنازل, يخلف قتلى وجرحى, يجبر السكان على الإخلاء]
    chat: [صباح الخير يا جماعة, عندي امتحان بكرة, المسلسل حلو جدا, اشتقت لأيام الجامعة, ههههه والله صادق,
      رايح السوق مع أمي, الدوام طويل اليوم, أحب هذه الأغنية, جمعة مباركة, الحمد لله على كل حال,
      طبخت كبسة للغداء, تعبان وأبغى أنام, مبروك الزواج يا صاحبي, الجو جميل والشمس طالعة,
      الصديق الحقيقي لا يتغير, قاعد ألعب بلايستيشن]
    news: [المنتخب يتأهل إلى النهائي, خصم خمسين بالمئة على العطور, الوزير يفتتح معرض الكتاب,
      ارتفاع مؤشر البورصة, الفنانة تطرح ألبومها الجديد, مطلوب محاسب للعمل في شركة,
      البرلمان يناقش الميزانية, للبيع سيارة بحالة ممتازة]
    favor: [أحتاج قهوة, ساعدوني أختار فستان, من عنده قلم, تابعوني وأتابعكم, أريد تذكرة للحفلة]
  es:
    ask: [ayuda, auxilio, socorro, ayúdennos por favor, manden a los rescatistas, vengan rápido, sáquennos de aquí]
    trapped: [estamos atrapados en el segundo piso, hay una familia atrapada en un carro,
      hay gente bajo los escombros, no podemos salir de la casa, seguimos aislados sin rescate]
    injury: [mi papá está herido y sangra mucho, una niña está inconsciente, hay heridos y no llega la ambulancia]
    missing: [mi hermano está desaparecido desde ayer, no sabemos nada de nuestra familia]
    trouble: [el agua sigue subiendo, se nos cayó el techo, nadie ha venido, perdimos la casa, el camino está cortado]
    lack: [necesitamos, no tenemos, nos urge, por favor traigan]
    water: [agua potable, agua]
    food: [comida, leche para los bebés]
    shelter: [carpas, un refugio]
    clothing: [ropa seca]
    medical: [medicinas, un médico]
    appeal: [dona para los damnificados, abrimos un centro de acopio para las víctimas, se buscan voluntarios para el albergue]
    sympathy: [nuestras oraciones por las víctimas, mucha fuerza a los afectados, mi pésame a las familias]
    earthquake: [fuerte terremoto, un sismo]
    flood: [la inundación, la crecida del río]
    hurricane: [el huracán, un ciclón tropical]
    wildfire: [un incendio forestal, el fuego en el monte]
    explosion: [una explosión, el estallido de una bomba]
    effect: [golpea el norte del país, destruye decenas de viviendas, deja muertos y heridos, obliga a evacuar]
    chat: [buenos días a todos, mañana tengo examen, la serie está buenísima, extraño la universidad,
      jajaja tienes razón, voy al centro con mi mamá, qué largo se hace el trabajo, me encanta esta canción,
      por fin es viernes, gracias a Dios por todo, hice lasaña para almorzar, tengo un sueño terrible,
      felicidades por la boda amigo, hace un día precioso, un amigo de verdad no cambia, estoy jugando a la play]
    news: [la selección pasa a la final, cincuenta por ciento de descuento en perfumes,
      el ministro inaugura la feria del libro, la bolsa cierra al alza, la cantante lanza su nuevo disco,
      empresa busca contador, el congreso debate el presupuesto, vendo coche en buen estado]
    favor: [necesito un café, ayúdenme a elegir vestido, quién tiene un bolígrafo, sígueme y te sigo, quiero una entrada para el concierto]
  fr:
    ask: [au secours, à l'aide, aidez-nous s'il vous plaît, envoyez les secours, venez vite, sauvez-nous]
    trapped: [nous sommes bloqués à l'étage, une famille est coincée dans une voiture,
      il y a des gens sous les décombres, on ne peut pas sortir de la maison, nous attendons d'être évacués]
    injury: [mon père est blessé et saigne, une fillette est inconsciente, il y a des blessés et pas d'ambulance]
    missing: [mon frère a disparu depuis hier, nous sommes sans nouvelles de notre famille]
    trouble: [l'eau continue de monter, le toit s'est effondré, personne n'est venu, notre maison est détruite, la route est coupée]
    lack: ["il nous faut", "apportez-nous", "nous demandons d'urgence", "il nous manque"]
    water: [de l'eau potable, de l'eau]
    food: [de la nourriture, du lait pour les bébés]
    shelter: [des tentes, un abri]
    clothing: [des vêtements secs]
    medical: [des médicaments, un médecin]
    appeal: [faites un don pour les sinistrés, une collecte est ouverte pour les victimes, on cherche des bénévoles pour le centre d'accueil]
    sympathy: [nos pensées vont aux victimes, courage aux sinistrés, mes condoléances aux familles]
    earthquake: [un fort séisme, un tremblement de terre]
    flood: [l'inondation, la crue de la rivière]
    hurricane: [l'ouragan, un cyclone tropical]
    wildfire: [un feu de forêt, l'incendie de broussailles]
    explosion: [une explosion, une bombe]
    effect: [frappe le nord du pays, détruit des dizaines de maisons, fait des morts et des blessés, force les habitants à évacuer]
    chat: [bonjour tout le monde, j'ai un examen demain, cette série est géniale, la fac me manque,
      mdr tu as raison, je vais en ville avec ma mère, la journée de boulot est longue, j'adore cette chanson,
      enfin vendredi, merci pour tout, j'ai fait des lasagnes à midi, j'ai trop sommeil,
      félicitations pour ton mariage, il fait un temps superbe, un vrai ami ne change pas, je joue à la console]
    news: [l'équipe nationale se qualifie pour la finale, moitié prix sur les parfums,
      le ministre inaugure le salon du livre, la bourse termine en hausse, la chanteuse sort son nouvel album,
      entreprise recherche comptable, les députés débattent du budget, vends voiture en bon état]
    favor: [j'ai besoin d'un café, aidez-moi à choisir une robe, qui a un stylo, abonnez-vous à ma chaîne, je cherche une place pour le concert]
  ht:
    ask: [anmwey, sekou, ede nou tanpri, voye sekouris pou nou, vin sove nou, fè vit souple]
    trapped: [nou bloke anwo kay la, gen yon fanmi ki kwense nan yon machin, gen moun anba dekonm,
      nou pa ka soti nan kay la, dlo a antoure nou]
    injury: [papa m blese l ap senyen, yon ti fi pèdi konesans, gen moun blese e pa gen anbilans]
    missing: [frè m disparèt depi yè, nou pa gen nouvèl fanmi nou]
    trouble: [dlo a ap monte, do kay la tonbe sou nou, pèsonn poko vini, kay nou kraze, wout la koupe]
    lack: [nou bezwen, nou pa gen, voye ban nou, tanpri pote]
    water: [dlo potab, dlo]
    food: [manje, lèt pou bebe yo]
    shelter: [tant, kote pou dòmi]
    clothing: [rad]
    medical: [medikaman, doktè]
    appeal: [fè yon don pou sinistre yo, n ap ranmase lajan pou viktim yo, vin fè volontè nan abri a]
    sympathy: [n ap priye pou viktim yo, kouraj pou tout sinistre yo, kondoleyans pou fanmi yo]
    earthquake: [yon gwo tranblemanntè, goudougoudou]
    flood: [inondasyon an, rivyè ki debòde a]
    hurricane: [siklòn nan, yon gwo siklòn]
    wildfire: [yon dife nan forè, dife nan raje]
    explosion: [yon eksplozyon, yon bonm]
    effect: [frape nò peyi a, kraze anpil kay, touye plizyè moun, fòse moun yo evakye]
    chat: [bonjou tout moun, m gen egzamen demen, feyton an bèl anpil, m sonje lè m te lekòl,
      ou gen rezon monchè, m pral nan mache ak manman m, travay la long jodi a, m renmen mizik sa a,
      vandredi a rive, mèsi Bondye pou tout bagay, m kwit diri ak pwa, dòmi nan je m,
      konpliman pou maryaj la, jounen an bèl, yon bon zanmi pa janm chanje, m ap jwe domino]
    news: [seleksyon an kalifye pou final la, tout pafen yo a mwatye pri, minis la louvri fwa liv la,
      dola a desann jodi a, chantèz la lage yon nouvo albòm, kanaval la ap kòmanse dimanch,
      depite yo ap diskite bidjè a, m ap vann yon machin]
    favor: [m bezwen yon ti kafe, ede m chwazi yon wòb, kiyès ki gen yon plim, pataje videyo m nan, m vle yon tikè pou bal la]
  it:
    ask: [aiuto, aiutateci, soccorso, mandate i soccorsi per favore, fate presto, tirateci fuori]
    trapped: [siamo bloccati al secondo piano, una famiglia è intrappolata in auto,
      ci sono persone sotto le macerie, non riusciamo a uscire di casa, siamo ancora isolati]
    injury: [mio padre è ferito e perde sangue, una bambina è svenuta, ci sono feriti e l'ambulanza non arriva]
    missing: [mio fratello è disperso da ieri, non abbiamo notizie della nostra famiglia]
    trouble: [l'acqua continua a salire, ci è crollato il tetto, non è venuto nessuno, abbiamo perso la casa, la strada è interrotta]
    lack: [abbiamo bisogno di, non abbiamo, siamo senza, per favore portateci]
    water: [acqua potabile, acqua]
    food: [cibo, latte per i neonati]
    shelter: [tende, un riparo]
    clothing: [vestiti asciutti]
    medical: [medicine, un medico]
    appeal: [dona per gli sfollati, aperta una raccolta fondi per le vittime, cercasi volontari per il campo di accoglienza]
    sympathy: [una preghiera per le vittime, forza a tutte le persone colpite, condoglianze alle famiglie]
    earthquake: [un forte terremoto, una scossa]
    flood: [l'alluvione, l'esondazione del fiume]
    hurricane: [l'uragano, un ciclone tropicale]
    wildfire: [un incendio boschivo, il rogo nella pineta]
    explosion: [un'esplosione, lo scoppio di una bomba]
    effect: [colpisce il nord del paese, distrugge decine di case, causa morti e feriti, costringe all'evacuazione]
    chat: [buongiorno a tutti, domani ho un esame, questa serie è bellissima, mi manca l'università,
      ahahah hai ragione, vado in centro con mia madre, al lavoro non passa più, adoro questa canzone,
      finalmente è venerdì, grazie di tutto, ho fatto le lasagne a pranzo, ho un sonno tremendo,
      auguri per il matrimonio, che bella giornata di sole, un vero amico non cambia, sto giocando alla play]
    news: [la nazionale va in finale, profumi a metà prezzo, il ministro inaugura il salone del libro,
      la borsa chiude in rialzo, la cantante pubblica il nuovo album, azienda cerca contabile,
      il parlamento discute il bilancio, vendo auto in ottime condizioni]
    favor: [ho bisogno di un caffè, aiutatemi a scegliere un vestito, chi ha una penna, seguitemi e ricambio, cerco un biglietto per il concerto]
  pt:
    ask: [socorro, ajuda, nos ajudem por favor, mandem o resgate, venham rápido, tirem a gente daqui]
    trapped: [estamos presos no segundo andar, tem uma família presa no carro,
      há pessoas sob os escombros, não conseguimos sair de casa, continuamos ilhados]
    injury: [meu pai está ferido e sangrando, uma menina está desacordada, há feridos e a ambulância não chega]
    missing: [meu irmão está desaparecido desde ontem, não temos notícias da nossa família]
    trouble: [a água continua subindo, o teto desabou, ninguém apareceu, perdemos a casa, a estrada está bloqueada]
    lack: [precisamos de, não temos, estamos sem, por favor tragam]
    water: [água potável, água]
    food: [comida, leite para os bebês]
    shelter: [barracas, abrigo]
    clothing: [roupas secas]
    medical: [remédios, um médico]
    appeal: [doe para os desabrigados, estamos arrecadando doações para as vítimas, seja voluntário no abrigo]
    sympathy: [nossas orações pelas vítimas, muita força aos atingidos, meus pêsames às famílias]
    earthquake: [forte terremoto, um tremor de terra]
    flood: [a enchente, a cheia do rio]
    hurricane: [o furacão, um ciclone tropical]
    wildfire: [um incêndio florestal, o fogo na mata]
    explosion: [uma explosão, a detonação de uma bomba]
    effect: [atinge o norte do país, destrói dezenas de casas, deixa mortos e feridos, obriga moradores a evacuar]
    chat: [bom dia pessoal, amanhã tenho prova, essa novela é muito boa, saudade da faculdade,
      kkkkk você tem razão, vou ao shopping com a minha mãe, o trabalho hoje não acaba, amo essa música,
      finalmente é sexta, graças a Deus por tudo, fiz lasanha no almoço, tô com muito sono,
      parabéns pelo casamento amigo, que dia lindo de sol, amigo de verdade não muda, tô jogando videogame]
    news: [seleção garante vaga na final, perfumes pela metade do preço, ministro inaugura a feira do livro,
      bolsa fecha em alta, cantora lança novo álbum, empresa contrata contador,
      congresso discute o orçamento, vendo carro em ótimo estado]
    favor: [preciso de um café, me ajudem a escolher um vestido, quem tem uma caneta, me segue que eu sigo de volta, quero um ingresso pro show]
  tl:
    ask: [saklolo, tulong po, tulungan niyo po kami, paki rescue po, pls send help po, iligtas niyo kami, need po ng rescue]
    trapped: [na-trap po kami sa second floor, may pamilyang stranded sa kotse, may mga taong natabunan,
      hindi kami makalabas ng bahay, nasa bubong na po sila]
    injury: [sugatan ang tatay ko at duguan, may batang nawalan ng malay, may mga sugatan at walang ambulansya]
    missing: [nawawala ang kapatid ko mula kahapon, wala kaming balita sa pamilya namin]
    trouble: [tumataas na ang tubig, bumagsak ang kisame, wala pang dumarating, nawasak ang bahay namin, lampas tao na ang baha]
    lack: [kailangan po namin ng, wala na kaming, need po namin ng, pakidalhan kami ng]
    water: [malinis na tubig, inuming tubig]
    food: [pagkain, gatas para sa mga sanggol]
    shelter: [tolda, matutuluyan]
    clothing: [tuyong damit]
    medical: [gamot, doktor]
    appeal: [mag-donate para sa mga nasalanta, tumatanggap kami ng donasyon para sa mga biktima, mag-volunteer tayo sa evacuation center]
    sympathy: [ipagdasal natin ang mga biktima, ingat po sa lahat ng apektado, nakikiramay kami sa mga pamilya]
    earthquake: [malakas na lindol, pagyanig ng lupa]
    flood: [malalim na baha, pag-apaw ng ilog]
    hurricane: [malakas na bagyo, super typhoon]
    wildfire: [sunog sa gubat, sunog sa kabundukan]
    explosion: [malakas na pagsabog, pagsabog ng bomba]
    effect: [tumama sa hilaga ng bansa, sumira ng maraming bahay, nag-iwan ng mga patay at sugatan, nagpalikas sa mga residente]
    chat: [magandang umaga po sa lahat, may exam ako bukas, ang ganda ng teleserye, miss ko na ang college,
      hahaha tama ka, punta kami ng mall ni mama, ang tagal ng uwian sa work, favorite ko itong kanta,
      sa wakas Biyernes na, salamat po sa lahat, nagluto ako ng adobo, antok na antok na ako,
      congrats sa kasal mo pare, ang ganda ng araw ngayon, ang tunay na kaibigan hindi nagbabago, naglalaro ako ng basketball]
    news: [pasok sa finals ang koponan, kalahating presyo ang mga pabango, binuksan ng kalihim ang book fair,
      tumaas ang piso kontra dolyar, may bagong album ang singer, naghahanap ng accountant ang kumpanya,
      tinalakay ng senado ang badyet, binebenta ko ang kotse ko]
    favor: [kailangan ko ng kape, tulungan niyo akong pumili ng damit, sino may ballpen, pa-follow naman po, gusto ko ng ticket sa concert]
