# The airline of τ-bench (Yao, Shinn, Razavi and Narasimhan), written from its agent's rules.
# Not checked: what the agent says, when it transfers, that it makes one call at a time, that the
# user asked for a certificate, and why they cancel, so any insured trip counts as covered.
# The tools themselves keep one cabin for all, add no insurance later, and refund as was paid.
version: 2
name: tau-airline
placeholders: ["", "N/A", "[REDACTED]"]

let:
  booked: reservation(args.reservation_id)
  is_for(id): result.reservation_id == id
  numbered(flights, number): flights.filter(f, f.flight_number == number)
  lists(flights, leg): flights.exists(f, f.flight_number == leg.flight_number && f.date == leg.date)
  on_sale(f): offer(f.flight_number, f.date).status == 'available'
  status(f): flight_status(f.flight_number, f.origin, f.destination, f.date)
  terms(f): "{'origin': f.origin, 'destination': f.destination, 'status': f.status,
    'fare': f.prices}"
  free_bags(level, cabin): >-
    math.least(3, {'regular': 0, 'silver': 1, 'gold': 2}[level]
      + {'basic_economy': 0, 'economy': 1, 'business': 2}[cabin])
  # After a cabin change, replies may go on showing the old cabin. A rule must then hold in both.
  changes_to(id): history.update_reservation_flights.filter(call, call.args.reservation_id == id)
  cabin_asked: changes_to(args.reservation_id).map(call, call.args.cabin).last()
  cabins: "[booked.cabin, cabin_asked.orValue(booked.cabin)].distinct()"
  ruled_out(cabin): size(cabins) > 1 && cabin != cabin_in_force(args.reservation_id)

replies: {get_user_details: {complete: true}, "search_*": {complete: true}}

facts:
  reservation:
    of: {reservation_id: string}
    schema: {type: object, properties: {user_id: &text {type: string}, origin: *text,
      destination: *text, created_at: *text, insurance: {enum: ["yes", "no"]},
      cabin: &cabin {enum: [basic_economy, economy, business]},
      flight_type: {enum: [one_way, round_trip]}, total_baggages: {type: integer},
      flights: &all {type: array, minItems: 1, items: {type: object}, x-complete: true},
      passengers: *all, nonfree_baggages: {type: integer}}}
    from:
      - {tool: get_reservation_details, when: is_for(reservation_id), value: result}
      - {commit: book_reservation, when: is_for(reservation_id), value: result}
      - {commit: update_reservation_flights, when: is_for(reservation_id), value: result}
      - {commit: update_reservation_baggages, when: is_for(reservation_id), value: result}
      - {commit: update_reservation_passengers, when: is_for(reservation_id), value: result}
      - {commit: cancel_reservation, when: is_for(reservation_id), value: result}
  cabin_in_force: {of: {reservation_id: string}, schema: *cabin, from: [],
    description: "The reservation's cabin, where its record does not show a change that succeeded."}
  membership: {of: {user_id: string}, schema: {enum: [regular, silver, gold]},
    from: [{tool: get_user_details, value: result.membership}]}
  trips: {of: {user_id: string}, schema: {type: array, items: *text},
    from: [{tool: get_user_details, value: result.reservations}]}
  wallet:
    of: {user_id: string}
    schema: {type: array, items: {type: object}}
    from:
      - tool: get_user_details
        value: "result.payment_methods.transformList(id, m, {'id': id, 'kind': m.source})"
  offer:  # a search needs airports, which a booking does not give, so only the model can make it
    description: The flight as a search lists it on that date. Search for its route first.
    of: {number: string, date: string}
    schema: {type: object}
    max_age: 30m
    from:
      - {tool: search_direct_flight, args: {date: date}, match: subset,
        when: "size(numbered(result, number)) > 0", value: "terms(numbered(result, number)[0])"}
      - {tool: search_onestop_flight, args: {}, match: subset,
        when: "numbered(result.flatten(), number).exists(f, f.date == date)",
        value: "terms(numbered(result.flatten(), number).filter(f, f.date == date)[0])"}
  flight_status:  # searches list only what can be booked, so any other status stays unknown
    of: {number: string, origin: string, destination: string, date: string}
    schema: {enum: [available, on time, delayed, flying, landed, cancelled]}
    from:
      - tool: search_direct_flight
        args: {origin: origin, destination: destination, date: date}
        value: numbered(result, number)[0].status

every_commit:
  confirm: {by: user}
  failed_when: result.startsWith('Error')
  changes: ["reservation(args.reservation_id)"]

commits:
  book_reservation:
    changes: ["wallet(args.user_id)", "trips(args.user_id)"]
    let:
      party: size(args.passengers)
      fares: sum(args.flights.map(f, offer(f.flight_number, f.date).fare[args.cabin]))
      kinds: args.payment_methods.map(p,
        wallet(args.user_id).filter(m, m.id == p.payment_id)[0].kind)
    rules:
      own_account: &own_account {require: said(args.user_id), message: Ask the user for their id.}
      party_size: {require: party >= 1 && party <= 5, message: Book for one to five passengers.}
      passenger_details:
        require: args.passengers.all(p, p.first_name != '' && p.last_name != '' && p.dob != '')
        message: Each passenger needs a first name, a last name and a date of birth.
      payment_in_profile:
        require: args.payment_methods.all(p, wallet(args.user_id).exists(m, m.id == p.payment_id))
        message: &in_profile Every payment method must already be in the user's profile.
      payment_mix:
        require: "{'certificate': 1, 'credit_card': 1, 'gift_card': 3}
          .all(kind, most, size(kinds.filter(k, k == kind)) <= most)"
        message: Use at most one certificate, one credit card and three gift cards.
      bag_allowance:
        require: args.total_baggages >= 0 && args.nonfree_baggages == math.greatest(0,
          args.total_baggages - party * free_bags(membership(args.user_id), args.cabin))
        message: Charge for exactly the bags beyond the free allowance.
      flights_available:
        require: size(args.flights) > 0 && args.flights.all(f, on_sale(f))
        message: &only_available Only a flight whose status is available can be booked.
      price:
        require: "sum(args.payment_methods.map(p, p.amount))
          == party * (fares + (args.insurance == 'yes' ? 30 : 0)) + 50 * args.nonfree_baggages"
        message: Payments must add up to the fares, $50 an extra bag and $30 an insured passenger.
  update_reservation_flights:
    let:
      same_flights: size(args.flights) == size(booked.flights)
        && booked.flights.all(f, lists(args.flights, f))
      legs: "args.flights.map(f, cel.bind(kept, numbered(booked.flights, f.flight_number),
        size(kept) > 0 ? kept[0] : offer(f.flight_number, f.date)))"
      home: "booked.flight_type == 'one_way' ? booked.destination : booked.origin"
    rules:
      own_reservation: &own {require: said(booked.user_id), message: Ask the user for their own id.}
      not_basic_economy:
        require: same_flights || cabins.all(cabin, cabin != 'basic_economy' || ruled_out(cabin))
        message: Basic economy flights cannot be changed, though their cabin can.
      same_trip:
        require: same_flights || size(args.flights) > 0 && legs[0].origin == booked.origin
          && booked.destination in legs.map(f, f.destination)
          && legs[size(legs) - 1].destination == home
        message: The origin, destination and trip type cannot be changed.
      flights_available:
        require: args.flights.all(f, lists(booked.flights, f) || on_sale(f))
        message: *only_available
      paid_by_card:
        require: wallet(booked.user_id).exists(m,
          m.id == args.payment_id && m.kind in ['credit_card', 'gift_card'])
        message: A change is paid with one credit card or gift card from the user's profile.
  update_reservation_baggages:
    let: {uncharged: args.total_baggages - args.nonfree_baggages, party: size(booked.passengers)}
    rules:
      own_reservation: *own
      no_bags_removed:
        require: args.total_baggages >= booked.total_baggages
        message: Checked bags can be added but not removed.
      bag_allowance:  # what a regular member gets, everyone gets
        require: uncharged >= 0 && cabins.all(cabin,
          uncharged <= party * free_bags('regular', cabin)
          || uncharged <= party * free_bags(membership(booked.user_id), cabin) || ruled_out(cabin))
        message: Bags beyond the free allowance must be charged for.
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
      not_flown:  # the airline's dates and times are in EST
        require: booked.flights.all(f,
          timestamp(f.date + 'T00:00:00-05:00') > now || !(status(f) in ['flying', 'landed']))
        message: A trip that is partly flown cannot be cancelled; transfer the user.
      refundable:
        require: booked.insurance == 'yes' || cabins.all(c, c == 'business' || ruled_out(c))
          || now - timestamp(booked.created_at + '-05:00') <= duration('24h')
          || booked.flights.exists(f, status(f) == 'cancelled')
        message: After 24 hours, uninsured economy is refunded only if the airline cancelled.
  send_certificate:
    changes: ["wallet(args.user_id)"]
    let: {changed: history.update_reservation_flights + history.cancel_reservation}
    rules:
      own_account: *own_account
      compensation_due:  # the call names no reservation, so one of the user's must justify it
        require: trips(args.user_id).exists(id, cel.bind(trip, reservation(id),
          (membership(args.user_id) != 'regular' || trip.insurance == 'yes'
            || trip.cabin == 'business') && trip.flights.exists(f,
            args.amount == 100 * size(trip.passengers) && status(f) == 'cancelled'
            || args.amount == 50 * size(trip.passengers) && status(f) == 'delayed'
              && changed.exists(call, call.args.reservation_id == id))))
        message: Members, insured trips and business trips get $100 a passenger for a cancelled
          flight, or $50 for a delayed one once the trip has been changed or cancelled.

unguarded: [calculate, list_all_airports, think, transfer_to_human_agents]
