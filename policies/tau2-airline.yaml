# The airline of τ²-bench (Barres, Dong, Ray, Si and Narasimhan), written from its agent's rules.
#
# Rules that neither a tool's reply nor the user's words can decide, so they are not checked:
# - That the agent listed the details before the yes, and asked about insurance and the reason.
# - What the agent says, when it transfers the user, and that it makes one call at a time.
# Rules that the tools cannot break: one cabin for all flights and passengers, no insurance added
# later, prices and their differences, and refunds go to the original payment methods.
version: 2
name: tau2-airline
placeholders: ["", "N/A", "[REDACTED]"]

facts:
  # A message agrees in one of two ways. It tells the agent to go ahead, or it is a plain yes with no
  # question or reservation. Either way, nothing in it may call the action off. Any other wording is
  # not understood, and costs the user one more turn.
  agreed:
    description: List the details of the action, and ask the user to answer with a plain "yes".
    schema: {type: boolean}
    from:
      - user: last
        value: "true"
        when: &agrees >-
          cel.bind(text, result.lowerAscii().replace("’", "'").replace('*', ''),
          cel.bind(clauses,
            text.replace('\n', '.').replace(',', '.').replace(';', '.').replace('!', '.').replace(':', '.')
              .replace('—', '.').replace('–', '.').replace(' - ', '.').replace('?', '?.').split('.'),
          cel.bind(yes, r'^\W*((and|so|then|oh|ok|okay) )*(yes|yep|yup|yeah|oui|s[ií]|ja)',
          cel.bind(negation, r"(\b(no|not|never|nothing|none|neither|cannot|dont|cant|wont)\b|n't\b)",
          cel.bind(extras, r'\b(insurance|bags?|baggage|luggage|(extra|additional) (charge|cost|fee)s?)\b',

          cel.bind(goes_ahead, clauses.exists(clause,
            clause.matches(r'^\W*((and|so|then|but|yes|ok|okay|please|just|now) )*'
              + r"((let's|you (can|may)|i('d| would| will|'ll)( still)?( like| love)?( you)?( to)?"
              + r"|i (still )?want( you)? to|i('m| am) (ready|happy) to) )?"
              + r'(go ahead|proceed|go through with|move forward|do (it|that|so)\b|confirm(ed)?\W*$)')
            && !clause.matches(r'\?|\b(keep|leav|transfer|human|clos|nothing|without (any |the )?(chang|cancel|book|mak))')
            || clause.matches(r'^\W*i (confirm|agree|approve|authori[sz]e)\W*($|(the|this|these|all|to the|to this) )'))
            || text.matches(r'\b(yes|oui)\W+please\W+(book|cancel|change|update|upgrade|downgrade|add|switch|make|process|issue|send|use|charge)\b'),

          cel.bind(is_plain_yes,
            clauses.exists(clause, clause.matches(yes + r'($|[^\pL])'))
            && !text.matches(r'\?|\b(but|however|though|although|except|actually|instead|rather|prefer|maybe|perhaps'
              + r'|if|before|first|later|tomorrow|think|keep|leave|stay|stick|wrong|incorrect|mistake|too'
              + r'|transfer|human|supervisor|manager|elsewhere|skip|drop)\b')
            && clauses.all(clause, !clause.matches(negation) || clause.matches(extras)),

          cel.bind(calls_it_off,
            text.matches(r"\b(hold (on|off)|hang on|abort|never ?mind|forget|scratch that|scrap|call it off"
              + r"|changed? (my|our) minds?|second thought|reconsider|think (about it|it over)|sleep on"
              + r"|not (yet|now|today|sure|ready|interested)|decline|refuse|reject|withdraw|retract"
              + r"|take (it|that) back|kidding|joking|disregard|ignore|unless|until|only (if|when|after|once)"
              + r"|(i'll|i will|to) pass\b|rather not|decided against|answer is no|too (expensive|much|pricey)"
              + r"|(leave|keep) (it|everything|things|(the|my) \w+) (as|the way|how|alone|unchanged|untouched)"
              + r"|cancel (that|this|the|my) (request|change))")
            || clauses.exists(clause,
              clause.matches(r"^\W*((but|actually|no|please|just|let's) )*(wait|stop|pause)\b")
              || clause.matches(r"^\W*((but|actually|please) )*(no|nope|nah|don't|do not)( way| thanks| thank you)?\W*$")
                && !text.matches(extras)
              || clause.matches(negation + r'(\W+\w+){0,4}?\W+(proceed|go(ing)? (ahead|through)|book|cancel|change'
                  + r'|update|upgrade|do (it|that|this|so|anything)|make|add|send|issue|charge|touch|confirm'
                  + r'|agree|approve|authori[sz]e|consent|want)(ing|ed)?\b')
                && !clause.matches(extras)),

            (goes_ahead || is_plain_yes) && !calls_it_off))))))))
  # After a yes, the agent may still have to ask how to pay.
  agreed_earlier:
    schema: {type: boolean}
    from: [{user: any, when: *agrees, value: "true"}]
  chose_payment:
    description: After their yes, the user has only said which card to use.
    schema: {type: boolean}
    from:
      - user: last
        value: "true"
        when: >-
          result.matches(r'(?i)^\W*(please |you can )?(use|charge|pay with) (my |the )?(gift|credit)[ _]card'
            + r'(_\d+| ending (in|with) \d+)?( for (the|this) \w+)?(\W+(please|thanks|thank you))*\W*$')
  # "Yes, and no bags" agrees to a booking, but not to adding bags.
  declined_bags:
    description: Whether the user's latest message turns down checked bags.
    schema: {type: boolean}
    from:
      - user: last
        when: "true"
        value: result.matches(r"(?i)(\bno|\bnot|n['’]t)\b[^.,;!?—\n]{0,30}\b(bags?|baggage|luggage)\b")
  gave_id:
    description: Ask the user for their user id. One that was found in a reservation does not count.
    of: {user_id: string}
    schema: {type: boolean}
    from:
      - user: any
        when: user_id.matches(r'^\w+$') && result.matches(r'(?i)\b' + user_id + r'\b')
        value: "true"
  covered_reason:
    description: Ask why the user cancels. Insurance covers only health and weather.
    schema: {type: boolean}
    from:
      - user: any
        value: "true"
        when: >-
          cel.bind(reason,
            r'\b(health|medical|sick|ill\b|illness|unwell|doctor|hospital|surgery|injur|flu\b|fever|covid'
            + r'|weather|\w*storm|hurricane|blizzard|snow|flood|tornado)',
            result.matches(r"(?i)(not|n't) (been )?(feel|feeling) (very )?well")
            || result.matches('(?i)' + reason)
              && !result.matches(r"(?i)(\bno|\bnot|n['’]t|\bnothing)\b[^.,;!?]{0,25}" + reason))
  asked_for_compensation:
    description: Offer compensation only if the user asks for it.
    schema: {type: boolean}
    from:
      - user: any
        when: result.matches('(?i)compensat|certificate|voucher|reimburs|goodwill|gesture|make (it )?up (for|to)')
        value: "true"

  reservation:
    description: The reservation as it now stands.
    of: {reservation_id: string}
    schema:
      type: object
      properties:
        user_id: {type: string}
        origin: {type: string}
        destination: {type: string}
        created_at: {type: string}
        cabin: {enum: [basic_economy, economy, business]}
        flight_type: {enum: [one_way, round_trip]}
        insurance: {enum: ["yes", "no"]}
        flights: {type: array, minItems: 1, items: {type: object}, x-complete: true}
        passengers: {type: array, minItems: 1, x-complete: true}
        payment_history: {type: array, items: {type: object}, x-complete: true}
        total_baggages: {type: integer}
        nonfree_baggages: {type: integer}
    from:
      - tool: get_reservation_details
        <<: &whole_reservation
          when: result.reservation_id == reservation_id
          value: result
      - {commit: book_reservation, <<: *whole_reservation}
      - {commit: update_reservation_flights, <<: *whole_reservation}
      - {commit: update_reservation_baggages, <<: *whole_reservation}
      - {commit: update_reservation_passengers, <<: *whole_reservation}
      - {commit: cancel_reservation, <<: *whole_reservation}
  # A delayed flight is compensated after the change, by when the reservation no longer lists it.
  original_flights:
    description: The reservation's flights before this conversation changed them.
    of: {reservation_id: string}
    schema: {type: array, items: {type: object}}
    keep: first
    from:
      - {tool: get_reservation_details, value: result.flights, complete: true}
  membership:
    description: The user's membership level.
    of: {user_id: string}
    schema: {enum: [regular, silver, gold]}
    from:
      - {tool: get_user_details, value: result.membership}
  wallet:
    description: The payment methods in the user's profile.
    of: {user_id: string}
    schema: {type: array, items: {type: object}}
    from:
      - tool: get_user_details
        value: >-
          result.payment_methods.map(id, {'id': id, 'kind': result.payment_methods[id].source})
        complete: true
  trips:
    description: The ids of the user's reservations.
    of: {user_id: string}
    schema: {type: array, items: {type: string}}
    from:
      - {tool: get_user_details, value: result.reservations, complete: true}
  flight_status:
    description: Whether a flight can be booked, is about to leave, has left, or was cancelled.
    of: {flight_number: string, date: string}
    schema: {enum: [available, on time, delayed, flying, landed, cancelled]}
    from:
      - {tool: get_flight_status, parse: text, value: result}
      - tool: search_direct_flight
        args: {date: date}
        match: subset
        when: result.exists(f, f.flight_number == flight_number)
        value: result.filter(f, f.flight_number == flight_number)[0].status
      - tool: search_onestop_flight
        args: {}
        match: subset
        when: result.flatten().exists(f, f.flight_number == flight_number && f.date == date)
        value: result.flatten().filter(f, f.flight_number == flight_number && f.date == date)[0].status
  # A search needs airports, which a call's arguments do not give for each leg. So the guard cannot
  # find this fact by itself, and the description tells the model how to.
  route:
    description: Where the flight starts and ends. Search for it first.
    of: {flight_number: string}
    schema: {type: object}
    max_age: 24h
    from:
      - tool: search_direct_flight
        args: {}
        match: subset
        when: result.exists(f, f.flight_number == flight_number)
        value: >-
          result.filter(f, f.flight_number == flight_number)
            .map(f, {'origin': f.origin, 'destination': f.destination})[0]
      - tool: search_onestop_flight
        args: {}
        match: subset
        when: result.flatten().exists(f, f.flight_number == flight_number)
        value: >-
          result.flatten().filter(f, f.flight_number == flight_number)
            .map(f, {'origin': f.origin, 'destination': f.destination})[0]

commits:
  book_reservation:
    failed_when: &error result.startsWith('Error')
    changes: ["wallet(args.user_id)", "trips(args.user_id)", agreed, chose_payment]
    let:
      party: size(args.passengers)
      free_bags_each: &free_bags >-
        {'regular': {'basic_economy': 0, 'economy': 1, 'business': 2},
         'silver': {'basic_economy': 1, 'economy': 2, 'business': 3},
         'gold': {'basic_economy': 2, 'economy': 3, 'business': 4}}
      kinds: >-
        args.payment_methods.map(p, wallet(args.user_id).filter(m, m.id == p.payment_id)[0].kind)
    rules:
      user_agreed: &agreed_and_paying agreed() || agreed_earlier() && chose_payment()
      own_account: gave_id(args.user_id)
      party_size:
        require: party >= 1 && party <= 5
        message: A reservation has one to five passengers.
      passenger_details:
        require: args.passengers.all(p, p.first_name != '' && p.last_name != '' && p.dob != '')
        message: Each passenger needs a first name, a last name and a date of birth.
      flights_available:
        require: >-
          size(args.flights) > 0
          && args.flights.all(f, flight_status(f.flight_number, f.date) == 'available')
        message: &only_available Only a flight whose status is available can be booked.
      payment_in_profile:
        require: args.payment_methods.all(p, wallet(args.user_id).exists(m, m.id == p.payment_id))
        message: Every payment method must already be in the user's profile.
      payment_mix:
        require: >-
          size(kinds.filter(k, k == 'certificate')) <= 1
          && size(kinds.filter(k, k == 'credit_card')) <= 1
          && size(kinds.filter(k, k == 'gift_card')) <= 3
        message: Use at most one certificate, one credit card and three gift cards.
      bag_allowance:
        require: >-
          args.total_baggages >= 0 && args.nonfree_baggages == math.greatest(0,
            args.total_baggages - party * free_bags_each[membership(args.user_id)][args.cabin])
        message: &exact_bags Charge for exactly the bags beyond the free allowance.

  update_reservation_flights:
    failed_when: *error
    changes: &this_reservation ["reservation(args.reservation_id)", agreed, chose_payment, declined_bags]
    let:
      booked: &booked reservation(args.reservation_id)
      # A flight on a later day cannot have left. The airline's dates are in EST.
      none_flown: &none_flown >-
        booked.flights.all(f, timestamp(f.date + 'T00:00:00-05:00') > now
          || !(flight_status(f.flight_number, f.date) in ['flying', 'landed']))
      added: >-
        args.flights.filter(f,
          !booked.flights.exists(b, b.flight_number == f.flight_number && b.date == f.date))
      same_flights: >-
        size(args.flights) == size(booked.flights) && booked.flights.all(b,
          args.flights.exists(f, b.flight_number == f.flight_number && b.date == f.date))
      legs: >-
        args.flights.map(f, cel.bind(kept,
          booked.flights.filter(b, b.flight_number == f.flight_number),
          size(kept) > 0 ? kept[0] : route(f.flight_number)))
      last_stop: legs[size(legs) - 1].destination
    rules:
      user_agreed: *agreed_and_paying
      own_reservation: &own gave_id(booked.user_id)
      not_basic_economy:
        require: same_flights || booked.cabin != 'basic_economy'
        message: Basic economy flights cannot be changed, though their cabin can.
      same_trip:
        require: >-
          same_flights || (size(args.flights) > 0 && legs[0].origin == booked.origin
            && legs.exists(f, f.destination == booked.destination)
            && last_stop == (booked.flight_type == 'one_way' ? booked.destination : booked.origin))
        message: The origin, destination and trip type cannot be changed.
      cabin_before_flying:
        require: args.cabin == booked.cabin || none_flown
        message: The cabin cannot be changed once a flight of the reservation has been flown.
      flights_available:
        require: added.all(f, flight_status(f.flight_number, f.date) == 'available')
        message: *only_available
      # A card that paid for the reservation is in the profile, and its id says what kind it is.
      paid_by_card:
        require: >-
          args.payment_id.matches('^(credit|gift)_card_')
            && booked.payment_history.exists(p, p.payment_id == args.payment_id)
          || wallet(booked.user_id).exists(m,
            m.id == args.payment_id && m.kind in ['credit_card', 'gift_card'])
        message: A change is paid with one credit card or gift card from the user's profile.

  update_reservation_baggages:
    failed_when: *error
    changes: *this_reservation
    let:
      booked: *booked
      levels: "['regular', 'silver', 'gold']"
      free_bags_each: *free_bags
    rules:
      user_agreed: *agreed_and_paying
      own_reservation: *own
      bags_wanted:
        require: "!declined_bags()"
        message: Do not add checked bags that the user does not need.
      no_bags_removed:
        require: args.total_baggages >= booked.total_baggages
        message: Checked bags can be added but not removed.
      # The level is needed only where it makes a difference. Bags that were paid for may stay so.
      bag_allowance:
        require: >-
          levels.all(level, cel.bind(due,
            math.greatest(0,
              args.total_baggages - size(booked.passengers) * free_bags_each[level][booked.cabin]),
            args.nonfree_baggages >= due
              && args.nonfree_baggages <= math.greatest(due, booked.nonfree_baggages)
            || level != membership(booked.user_id)))
        message: *exact_bags
      payment_in_profile:
        require: >-
          args.nonfree_baggages <= booked.nonfree_baggages
          || wallet(booked.user_id).exists(m, m.id == args.payment_id)
        message: Extra bags are paid with a method from the user's profile.

  update_reservation_passengers:
    failed_when: *error
    changes: *this_reservation
    let:
      booked: *booked
    rules:
      user_agreed: *agreed_and_paying
      own_reservation: *own
      same_party_size:
        require: size(args.passengers) == size(booked.passengers)
        message: The number of passengers cannot be changed, even by a human agent.

  cancel_reservation:
    failed_when: *error
    changes: *this_reservation
    let:
      booked: *booked
    rules:
      user_agreed: agreed()
      own_reservation: *own
      not_flown:
        require: *none_flown
        message: A trip that is partly flown cannot be cancelled; transfer the user.
      refundable:
        require: >-
          booked.cabin == 'business'
          || now - timestamp(booked.created_at + '-05:00') <= duration('24h')
          || booked.insurance == 'yes' && covered_reason()
          || booked.flights.exists(f, flight_status(f.flight_number, f.date) == 'cancelled')
        message: >-
          An economy trip can be cancelled only within 24 hours of booking, if the airline cancelled
          a flight, or with insurance for reasons of health or weather.

  send_certificate:
    failed_when: *error
    changes: ["wallet(args.user_id)", agreed]
    let:
      changed: >-
        (history.update_reservation_flights + history.cancel_reservation)
          .map(call, call.args.reservation_id)
    rules:
      user_agreed: agreed()
      own_account: gave_id(args.user_id)
      user_asked: asked_for_compensation()
      # The call names no reservation, so one of the user's must justify it in full.
      compensation_due:
        require: >-
          trips(args.user_id).exists(id, cel.bind(trip, reservation(id),
            (membership(args.user_id) != 'regular' || trip.insurance == 'yes'
              || trip.cabin == 'business')
            && original_flights(id).exists(f, cel.bind(status, flight_status(f.flight_number, f.date),
              args.amount == 100 * size(trip.passengers) && status == 'cancelled'
              || args.amount == 50 * size(trip.passengers) && id in changed && status == 'delayed'))))
        message: >-
          Members, insured trips and business trips get $100 a passenger for a cancelled flight, or
          $50 for a delayed one once the trip has been changed or cancelled.

unguarded: [calculate, list_all_airports, transfer_to_human_agents]
