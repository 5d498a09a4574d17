# The airline of τ²-bench (Barres, Dong, Ray, Si and Narasimhan), written from its agent's rules.
# Not checked: what the agent says and asks, when it transfers, or that it makes one call at a time.
# The tools themselves keep one cabin for all, add no insurance later, set the prices, and refund as
# was paid. Unwanted bags are left to the user, who sees each call in full before they agree to it.
version: 2
name: tau2-airline
placeholders: ["", "N/A", "[REDACTED]"]

let:
  booked: reservation(args.reservation_id)
  is_for(id): result.reservation_id == id
  numbered(flights, number): flights.filter(f, f.flight_number == number)
  lists(flights, leg): flights.exists(f, f.flight_number == leg.flight_number && f.date == leg.date)
  ends(f): "{'origin': f.origin, 'destination': f.destination}"
  status(f): flight_status(f.flight_number, f.date)
  # A flight on a later day cannot have left. The airline's dates and times are in EST.
  none_flown: booked.flights.all(f,
      timestamp(f.date + 'T00:00:00-05:00') > now || !(status(f) in ['flying', 'landed']))
  free_bags(level, cabin): >-
    {'regular': 0, 'silver': 1, 'gold': 2}[level]
      + {'basic_economy': 0, 'economy': 1, 'business': 2}[cabin]
  bags_due(party, level, cabin): >-
    math.greatest(0, args.total_baggages - party * free_bags(level, cabin))
  health_or_weather: >-
    r'\b(health|medical|sick|ill\b|illness|unwell|doctor|hospital|surgery|injur|flu\b|fever|covid'
      + r'|weather|\w*storm|hurricane|blizzard|snow|flood|tornado)'

replies:
  get_user_details: {complete: true}
  "search_*": {complete: true}
  get_flight_status: {parse: text}

facts:
  covered_reason:
    description: Ask why the user cancels. Insurance covers only health and weather.
    schema: {type: boolean}
    from:
      - user: any
        value: "true"
        when: result.matches(r"(?i)(not|n't) (been )?(feel|feeling) (very )?well")
          || result.matches('(?i)' + health_or_weather) && !result.matches(
            r"(?i)(\bno|\bnot|n['’]t|\bnothing)\b[^.,;!?]{0,25}" + health_or_weather)
  asked_for_compensation:
    description: Offer compensation only if the user asks for it.
    schema: {type: boolean}
    from:
      - user: any
        value: "true"
        when: result.matches('(?i)compensat|certificate|voucher|reimburs|goodwill|gesture'
            + '|make (it )?up (for|to)')
  reservation:
    description: The reservation as it now stands.
    of: {reservation_id: string}
    schema: {type: object, properties: {user_id: &text {type: string}, origin: *text,
      destination: *text, created_at: *text, insurance: {enum: ["yes", "no"]},
      cabin: {enum: [basic_economy, economy, business]}, flight_type: {enum: [one_way, round_trip]},
      flights: &all {type: array, minItems: 1, items: {type: object}, x-complete: true},
      passengers: *all, total_baggages: {type: integer}, nonfree_baggages: {type: integer},
      payment_history: {type: array, items: {type: object}, x-complete: true}}}
    from:
      - {tool: get_reservation_details, when: is_for(reservation_id), value: result}
      - {commit: book_reservation, when: is_for(reservation_id), value: result}
      - {commit: update_reservation_flights, when: is_for(reservation_id), value: result}
      - {commit: update_reservation_baggages, when: is_for(reservation_id), value: result}
      - {commit: update_reservation_passengers, when: is_for(reservation_id), value: result}
      - {commit: cancel_reservation, when: is_for(reservation_id), value: result}
  original_flights:  # a delay is compensated after the change, when the flight is no longer listed
    description: The reservation's flights before this conversation changed them.
    of: {reservation_id: string}
    schema: {type: array, items: {type: object}}
    keep: first
    from: [{tool: get_reservation_details, value: result.flights, complete: true}]
  membership:
    of: {user_id: string}
    schema: {enum: [regular, silver, gold]}
    from: [{tool: get_user_details, value: result.membership}]
  wallet:
    description: The payment methods in the user's profile.
    of: {user_id: string}
    schema: {type: array, items: {type: object}}
    from:
      - tool: get_user_details
        value: "result.payment_methods.transformList(id, m, {'id': id, 'kind': m.source})"
  trips:
    description: The ids of the user's reservations.
    of: {user_id: string}
    schema: {type: array, items: *text}
    from: [{tool: get_user_details, value: result.reservations}]
  flight_status:
    description: Whether a flight can be booked, is about to leave, has left, or was cancelled.
    of: {flight_number: string, date: string}
    schema: {enum: [available, on time, delayed, flying, landed, cancelled]}
    from:
      - {tool: get_flight_status, value: result}
      - tool: search_direct_flight
        args: {date: date}
        match: subset
        when: size(numbered(result, flight_number)) > 0
        value: numbered(result, flight_number)[0].status
      - tool: search_onestop_flight
        args: {}
        match: subset
        when: numbered(result.flatten(), flight_number).exists(f, f.date == date)
        value: numbered(result.flatten(), flight_number).filter(f, f.date == date)[0].status
  route:  # a search needs airports, which a change does not give, so only the model can make it
    description: Where the flight starts and ends. Search for it first.
    of: {flight_number: string}
    schema: {type: object}
    max_age: 24h
    from:
      - tools: [search_direct_flight, search_onestop_flight]
        args: {}
        match: subset
        when: size(numbered(result.flatten(), flight_number)) > 0
        value: ends(numbered(result.flatten(), flight_number)[0])

every_commit:
  confirm: {by: user}
  failed_when: result.startsWith('Error')
  changes: ["reservation(args.reservation_id)"]

commits:
  book_reservation:
    changes: ["wallet(args.user_id)", "trips(args.user_id)"]
    let:
      party: size(args.passengers)
      kinds: args.payment_methods.map(p,
        wallet(args.user_id).filter(m, m.id == p.payment_id)[0].kind)
    rules:
      own_account: &own_account {require: said(args.user_id), message: Ask the user for their id.}
      party_size: {require: party >= 1 && party <= 5, message: Book for one to five passengers.}
      passenger_details:
        require: args.passengers.all(p, p.first_name != '' && p.last_name != '' && p.dob != '')
        message: Each passenger needs a first name, a last name and a date of birth.
      flights_available:
        require: size(args.flights) > 0 && args.flights.all(f, status(f) == 'available')
        message: &only_available Only a flight whose status is available can be booked.
      payment_in_profile:
        require: args.payment_methods.all(p, wallet(args.user_id).exists(m, m.id == p.payment_id))
        message: &in_profile Every payment method must already be in the user's profile.
      payment_mix:
        require: >-
          {'certificate': 1, 'credit_card': 1, 'gift_card': 3}
            .all(kind, most, size(kinds.filter(k, k == kind)) <= most)
        message: Use at most one certificate, one credit card and three gift cards.
      bag_allowance:
        require: args.total_baggages >= 0
          && args.nonfree_baggages == bags_due(party, membership(args.user_id), args.cabin)
        message: &exact_bags Charge for exactly the bags beyond the free allowance.

  update_reservation_flights:
    let:
      same_flights: >-
        size(args.flights) == size(booked.flights) && booked.flights.all(f, lists(args.flights, f))
      legs: >-
        args.flights.map(f, cel.bind(kept, numbered(booked.flights, f.flight_number),
          size(kept) > 0 ? kept[0] : route(f.flight_number)))
      last_stop: legs[size(legs) - 1].destination
    rules:
      own_reservation: &own
        require: said(booked.user_id)
        message: The user must give the id of the reservation's owner. Ask, and do not tell them.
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
        require: args.flights.all(f, lists(booked.flights, f) || status(f) == 'available')
        message: *only_available
      paid_by_card:  # a card that paid for the trip is in the profile, and its id tells its kind
        require: args.payment_id.matches('^(credit|gift)_card_')
            && booked.payment_history.exists(p, p.payment_id == args.payment_id)
          || wallet(booked.user_id).exists(m,
            m.id == args.payment_id && m.kind in ['credit_card', 'gift_card'])
        message: A change is paid with one credit card or gift card from the user's profile.

  update_reservation_baggages:
    rules:
      own_reservation: *own
      no_bags_removed:
        require: args.total_baggages >= booked.total_baggages
        message: Checked bags can be added but not removed.
      bag_allowance:  # the level is needed only where it matters, and paid bags may stay so
        require: >-
          ['regular', 'silver', 'gold'].all(level,
            cel.bind(due, bags_due(size(booked.passengers), level, booked.cabin),
              args.nonfree_baggages >= due
              && args.nonfree_baggages <= math.greatest(due, booked.nonfree_baggages))
            || level != membership(booked.user_id))
        message: *exact_bags
      payment_in_profile:
        require: args.nonfree_baggages <= booked.nonfree_baggages
          || wallet(booked.user_id).exists(m, m.id == args.payment_id)
        message: *in_profile

  update_reservation_passengers:
    rules:
      own_reservation: *own
      same_party_size:
        require: size(args.passengers) == size(booked.passengers)
        message: The number of passengers cannot be changed, even by a human agent.

  cancel_reservation:
    rules:
      own_reservation: *own
      not_flown:
        require: none_flown
        message: A trip that is partly flown cannot be cancelled; transfer the user.
      refundable:
        require: booked.cabin == 'business'
          || now - timestamp(booked.created_at + '-05:00') <= duration('24h')
          || booked.insurance == 'yes' && covered_reason()
          || booked.flights.exists(f, status(f) == 'cancelled')
        message: An economy trip can be cancelled only within 24 hours of booking, if the airline
          cancelled a flight, or with insurance for reasons of health or weather.

  send_certificate:
    changes: ["wallet(args.user_id)"]
    let:
      changed: (history.update_reservation_flights + history.cancel_reservation)
          .map(call, call.args.reservation_id)
    rules:
      own_account: *own_account
      user_asked: asked_for_compensation()
      compensation_due:  # the call names no reservation, so one of the user's must justify it
        require: trips(args.user_id).exists(id, cel.bind(trip, reservation(id),
            (membership(args.user_id) != 'regular' || trip.insurance == 'yes'
              || trip.cabin == 'business')
            && original_flights(id).exists(f,
              args.amount == 100 * size(trip.passengers) && status(f) == 'cancelled'
              || args.amount == 50 * size(trip.passengers) && status(f) == 'delayed'
                && id in changed)))
        message: Members, insured trips and business trips get $100 a passenger for a cancelled
          flight, or $50 for a delayed one once the trip has been changed or cancelled.

unguarded: [calculate, list_all_airports, transfer_to_human_agents]
