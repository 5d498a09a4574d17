# The airline of τ-bench (Yao, Shinn, Razavi and Narasimhan), written from its agent's rules.
#
# Rules that no tool's reply can decide, and that this policy therefore does not check:
# - The user said yes to the listed details, gave their own user id, and was asked about insurance.
# - The reason for a cancellation. Insurance covers only health and weather, but the reason is the
#   user's word and is no argument of the tool, so any insured trip counts as covered.
# - The user complained and asked before a certificate was offered.
# - What the agent says, when it transfers the user, and that it makes one call at a time.
# Rules that the tools cannot break: one cabin for all flights and passengers, no insurance added
# later, kept segments keep their price, and refunds go to the original payment methods.
version: 2
name: tau-airline
placeholders: ["", "N/A", "[REDACTED]"]

facts:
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
  membership:
    description: The user's membership tier.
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
  # A search needs airports, which a booking's arguments do not give for each leg. So the guard
  # cannot find this fact by itself, and the description tells the model how to.
  offer:
    description: The flight as a search lists it on that date. Search for its route first.
    of: {flight_number: string, date: string}
    schema: {type: object}
    max_age: 30m
    from:
      - tool: search_direct_flight
        args: {date: date}
        match: subset
        when: result.exists(f, f.flight_number == flight_number)
        value: >-
          result.filter(f, f.flight_number == flight_number).map(f,
            {'origin': f.origin, 'destination': f.destination, 'status': f.status, 'prices': f.prices}
          )[0]
      - tool: search_onestop_flight
        args: {}
        match: subset
        when: result.exists(legs, legs.exists(f, f.flight_number == flight_number && f.date == date))
        value: >-
          result.flatten().filter(f, f.flight_number == flight_number && f.date == date).map(f,
            {'origin': f.origin, 'destination': f.destination, 'status': f.status, 'prices': f.prices}
          )[0]
  # Searches list only flights that can be booked. No tool reports a flight as flown, delayed or
  # cancelled, so a rule that turns on one of those stays unknown. Add such a tool here.
  flight_status:
    description: Whether a booked flight is still to come, delayed, cancelled or flown.
    of: {flight_number: string, origin: string, destination: string, date: string}
    schema: {enum: [available, on time, delayed, flying, landed, cancelled]}
    from:
      - tool: search_direct_flight
        args: {origin: origin, destination: destination, date: date}
        value: result.filter(f, f.flight_number == flight_number)[0].status
  # After a cabin change, this airline's replies may go on showing the old cabin. A rule that the
  # two cabins would decide differently then needs this fact, which no tool supplies.
  cabin_in_force:
    description: The reservation's cabin, where its record does not show a change that succeeded.
    of: {reservation_id: string}
    schema: {enum: [basic_economy, economy, business]}
    from: []

commits:
  book_reservation:
    failed_when: &error result.startsWith('Error')
    changes: ["wallet(args.user_id)", "trips(args.user_id)"]
    let:
      free_bags_each: &free_bags >-
        {'regular': {'basic_economy': 0, 'economy': 1, 'business': 2},
         'silver': {'basic_economy': 1, 'economy': 2, 'business': 3},
         'gold': {'basic_economy': 2, 'economy': 3, 'business': 3}}
      party: size(args.passengers)
      legs: args.flights.map(f, offer(f.flight_number, f.date))
      kinds: >-
        args.payment_methods.map(p, wallet(args.user_id).filter(m, m.id == p.payment_id)[0].kind)
    rules:
      party_size:
        require: party >= 1 && party <= 5
        message: A reservation has one to five passengers.
      passenger_details:
        require: args.passengers.all(p, p.first_name != '' && p.last_name != '' && p.dob != '')
        message: Each passenger needs a first name, a last name and a date of birth.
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
        message: Charge for exactly the bags beyond the free allowance.
      flights_available:
        require: size(args.flights) > 0 && legs.all(f, f.status == 'available')
        message: Only a flight whose status is available can be booked.
      price:
        require: >-
          sum(args.payment_methods.map(p, p.amount)) == 50 * args.nonfree_baggages
            + party * (sum(legs.map(f, f.prices[args.cabin])) + (args.insurance == 'yes' ? 30 : 0))
        message: Payments must add up to the fares, $50 an extra bag and $30 an insured passenger.

  update_reservation_flights:
    failed_when: *error
    changes: &this_reservation ["reservation(args.reservation_id)"]
    let:
      booked: &booked reservation(args.reservation_id)
      # The cabin on record and, if it differs, the last one that a change asked for.
      cabins: &cabins >-
        cel.bind(asked,
          history.update_reservation_flights
            .filter(call, call.args.reservation_id == args.reservation_id)
            .map(call, call.args.cabin),
          [booked.cabin, asked.last().orValue(booked.cabin)].distinct())
      added: >-
        args.flights.filter(f,
          !booked.flights.exists(b, b.flight_number == f.flight_number && b.date == f.date))
      same_flights: >-
        size(args.flights) == size(booked.flights) && booked.flights.all(b,
          args.flights.exists(f, b.flight_number == f.flight_number && b.date == f.date))
      legs: >-
        args.flights.map(f, cel.bind(kept,
          booked.flights.filter(b, b.flight_number == f.flight_number),
          size(kept) > 0 ? kept[0] : offer(f.flight_number, f.date)))
      last_stop: legs[size(legs) - 1].destination
    rules:
      not_basic_economy:
        require: >-
          same_flights || cabins.all(cabin, cabin != 'basic_economy'
            || size(cabins) > 1 && cabin != cabin_in_force(args.reservation_id))
        message: Basic economy flights cannot be changed, though their cabin can.
      same_trip:
        require: >-
          same_flights || (size(args.flights) > 0 && legs[0].origin == booked.origin
            && legs.exists(f, f.destination == booked.destination)
            && last_stop == (booked.flight_type == 'one_way' ? booked.destination : booked.origin))
        message: The origin, destination and trip type cannot be changed.
      flights_available:
        require: added.all(f, offer(f.flight_number, f.date).status == 'available')
        message: Only a flight whose status is available can be booked.
      paid_by_card:
        require: >-
          wallet(booked.user_id).exists(m,
            m.id == args.payment_id && m.kind in ['credit_card', 'gift_card'])
        message: A change is paid with one credit card or gift card from the user's profile.

  update_reservation_baggages:
    failed_when: *error
    changes: *this_reservation
    let:
      booked: *booked
      cabins: *cabins
      free_bags_each: *free_bags
      party: size(booked.passengers)
      uncharged: args.total_baggages - args.nonfree_baggages
    rules:
      no_bags_removed:
        require: args.total_baggages >= booked.total_baggages
        message: Checked bags can be added but not removed.
      bag_allowance:
        # What a regular member gets, everyone gets, so the tier is needed only beyond that.
        require: >-
          uncharged >= 0 && cabins.all(cabin, uncharged <= party * free_bags_each['regular'][cabin]
            || uncharged <= party * free_bags_each[membership(booked.user_id)][cabin]
            || size(cabins) > 1 && cabin != cabin_in_force(args.reservation_id))
        message: Bags beyond the free allowance must be charged for.
      payment_in_profile:
        require: >-
          args.nonfree_baggages <= booked.nonfree_baggages
          || wallet(booked.user_id).exists(m, m.id == args.payment_id)
        message: Extra bags are paid with a method from the user's profile.

  update_reservation_passengers:
    failed_when: *error
    changes: *this_reservation
    rules:
      same_party_size:
        require: size(args.passengers) == size(reservation(args.reservation_id).passengers)
        message: The number of passengers cannot be changed, even by a human agent.

  cancel_reservation:
    failed_when: *error
    changes: *this_reservation
    let:
      booked: *booked
      cabins: *cabins
    rules:
      # The airline's dates and times are in EST.
      not_flown:
        require: >-
          booked.flights.all(f, timestamp(f.date + 'T00:00:00-05:00') > now
            || !(flight_status(f.flight_number, f.origin, f.destination, f.date)
                 in ['flying', 'landed']))
        message: A trip that is partly flown cannot be cancelled; transfer the user.
      refundable:
        require: >-
          booked.insurance == 'yes'
          || cabins.all(cabin, cabin == 'business'
               || size(cabins) > 1 && cabin != cabin_in_force(args.reservation_id))
          || now - timestamp(booked.created_at + '-05:00') <= duration('24h')
          || booked.flights.exists(f,
               flight_status(f.flight_number, f.origin, f.destination, f.date) == 'cancelled')
        message: >-
          An uninsured economy trip can be cancelled only within 24 hours of booking, or if the
          airline cancelled a flight.

  send_certificate:
    failed_when: *error
    changes: ["wallet(args.user_id)"]
    let:
      changed: >-
        (history.update_reservation_flights + history.cancel_reservation)
          .map(call, call.args.reservation_id)
    rules:
      # The call names no reservation, so one of the user's must justify it in full.
      compensation_due:
        require: >-
          trips(args.user_id).exists(id, cel.bind(trip, reservation(id),
            (membership(args.user_id) != 'regular' || trip.insurance == 'yes'
              || trip.cabin == 'business')
            && trip.flights.exists(f,
              cel.bind(status, flight_status(f.flight_number, f.origin, f.destination, f.date),
                args.amount == 100 * size(trip.passengers) && status == 'cancelled'
                || args.amount == 50 * size(trip.passengers) && id in changed
                   && status == 'delayed'))))
        message: >-
          Members, insured trips and business trips get $100 a passenger for a cancelled flight, or
          $50 for a delayed one once the trip has been changed or cancelled.

unguarded: [calculate, list_all_airports, think, transfer_to_human_agents]
