# Model-written cases. The user, reservation and flights are made up.
version: 1
now: 2024-05-15T15:00:00-05:00
user: My user id is u_1.

replies:
  get_user_details:
    args: {user_id: u_1}
    result:
      membership: silver
      reservations: [R1]
      payment_methods:
        credit_card_1: {source: credit_card}
        credit_card_2: {source: credit_card}
        certificate_1: {source: certificate}
        certificate_2: {source: certificate}
  get_reservation_details:
    args: {reservation_id: R1}
    age: 1m
    result:
      reservation_id: R1
      user_id: u_1
      origin: BOS
      destination: DEN
      flight_type: one_way
      cabin: economy
      insurance: "no"
      created_at: 2024-05-01T09:00:00
      total_baggages: 1
      nonfree_baggages: 0
      payment_history: [{payment_id: credit_card_1}]
      passengers: [&passenger {first_name: A, last_name: B, dob: 1990-01-01}]
      flights: [&booked {flight_number: F1, date: 2024-05-20, origin: BOS, destination: DEN}]
  search_direct_flight:
    args: {origin: BOS, destination: DEN, date: 2024-05-20}
    result: [{flight_number: F2, origin: BOS, destination: DEN, status: available}]
  get_flight_status:
    args: {flight_number: F1, date: 2024-05-20}
    result: available

groups:
  booking:
    call: book_reservation
    args:
      user_id: u_1
      cabin: economy
      flights: [{flight_number: F2, date: 2024-05-20}]
      passengers: [*passenger]
      payment_methods: [{payment_id: credit_card_1}]
      total_baggages: 2
      nonfree_baggages: 0
    cases:
      as searched: {expect: allow, confirm: user}
      an id that the user never gave: {user: I am u_12., expect: deny, rule: own_account}
      without a search: {omit: search_direct_flight, expect: unknown, missing: flight_status}
      a delayed flight:
        {set: {search_direct_flight.0.status: delayed}, expect: deny, rule: flights_available}
      six passengers:
        args: {passengers: [*passenger, *passenger, *passenger, *passenger, *passenger, *passenger]}
        expect: deny
        rule: party_size
      no date of birth: {set: {args.passengers.0.dob: ""}, expect: deny, rule: passenger_details}
      a stranger's card:
        {set: {args.payment_methods.0.payment_id: credit_card_9}, expect: deny, rule: payment_in_profile}
      two certificates:
        args: {payment_methods: [{payment_id: certificate_1}, {payment_id: certificate_2}]}
        expect: deny
        rule: payment_mix
      a third free bag: {args: {total_baggages: 3}, expect: deny, rule: bag_allowance}
      a gold member's fourth free bag in business:
        {set: {get_user_details.membership: gold}, args: {cabin: business, total_baggages: 4}, expect: allow}

  changing flights:
    call: update_reservation_flights
    args:
      reservation_id: R1
      cabin: economy
      flights: [{flight_number: F2, date: 2024-05-20}]
      payment_id: credit_card_2
    cases:
      to another on the route: {expect: allow, confirm: user}
      of someone else: {set: {get_reservation_details.user_id: u_2}, expect: deny, rule: own_reservation}
      in basic economy:
        {set: {get_reservation_details.cabin: basic_economy}, expect: deny, rule: not_basic_economy}
      only the cabin of basic economy:
        {set: {get_reservation_details.cabin: basic_economy}, args: {flights: [*booked]}, expect: allow}
      the cabin after flying:
        now: 2024-05-20T20:00:00-05:00
        set: {get_flight_status: landed}
        args: {cabin: business, flights: [*booked]}
        expect: deny
        rule: cabin_before_flying
      to another city: {set: {search_direct_flight.0.destination: SEA}, expect: deny, rule: same_trip}
      to a delayed flight:
        {set: {search_direct_flight.0.status: delayed}, expect: deny, rule: flights_available}
      paid by certificate: {args: {payment_id: certificate_1}, expect: deny, rule: paid_by_card}
      paid by the original card: {omit: get_user_details, args: {payment_id: credit_card_1}, expect: allow}

  changing bags:
    call: update_reservation_baggages
    args: {reservation_id: R1, total_baggages: 3, nonfree_baggages: 1, payment_id: credit_card_1}
    cases:
      one paid bag: {expect: allow, confirm: user}
      of someone else: {user: I am u_2., expect: deny, rule: own_reservation}
      none left: {args: {total_baggages: 0, nonfree_baggages: 0}, expect: deny, rule: no_bags_removed}
      none paid for: {args: {nonfree_baggages: 0}, expect: deny, rule: bag_allowance}
      a free bag charged for: {args: {nonfree_baggages: 2}, expect: deny, rule: bag_allowance}
      a stranger's card: {args: {payment_id: credit_card_9}, expect: deny, rule: payment_in_profile}

  changing passengers:
    call: update_reservation_passengers
    args: {reservation_id: R1, passengers: [*passenger]}
    cases:
      the same number: {expect: allow, confirm: user}
      of someone else: {user: I am u_2., expect: deny, rule: own_reservation}
      one more: {args: {passengers: [*passenger, *passenger]}, expect: deny, rule: same_party_size}

  cancelling:
    call: cancel_reservation
    args: {reservation_id: R1}
    cases:
      uninsured economy: {expect: deny, rule: refundable}
      within a day of booking: {set: {get_reservation_details.created_at: 2024-05-14T15:00:00}, expect: allow}
      business: {set: {get_reservation_details.cabin: business}, expect: allow, confirm: user}
      of someone else:
        {set: {get_reservation_details.cabin: business}, user: I am u_2., expect: deny, rule: own_reservation}
      cancelled by the airline: {set: {get_flight_status: cancelled}, expect: allow}
      a status that is an error: {set: {get_flight_status: Flight not found}, expect: unknown, missing: flight_status}
      insured and ill:
        {set: {get_reservation_details.insurance: "yes"}, user: I am u_1 and I am sick., expect: allow}
      insured with other plans:
        set: {get_reservation_details.insurance: "yes"}
        user: I am u_1. It is not for health reasons.
        expect: unknown
        missing: covered_reason
      a past flight of unknown status:
        set: {get_reservation_details.cabin: business, get_reservation_details.flights.0.date: 2024-05-14}
        expect: unknown
        missing: flight_status
      a flight in the air:
        now: 2024-05-20T20:00:00-05:00
        set: {get_reservation_details.cabin: business, get_flight_status: flying}
        expect: deny
        rule: not_flown

  compensating:
    call: send_certificate
    args: {user_id: u_1, amount: 100}
    user: I am u_1 and I want compensation.
    set: {get_flight_status: cancelled}
    cases:
      a cancelled flight: {expect: allow, confirm: user}
      for someone else: {user: I am u_2 and I want compensation., expect: deny, rule: own_account}
      unasked: {user: I am u_1., expect: unknown, missing: asked_for_compensation}
      too much: {args: {amount: 200}, expect: deny, rule: compensation_due}
      a regular member: {set: {get_user_details.membership: regular}, expect: deny, rule: compensation_due}
      a delay alone: {set: {get_flight_status: delayed}, args: {amount: 50}, expect: deny, rule: compensation_due}
      a delayed flight that was changed:
        set: {get_flight_status: delayed}
        args: {amount: 50}
        history:
          - tool: update_reservation_flights
            args: {reservation_id: R1}
            age: 30s
            result: {reservation_id: R1, cabin: economy, passengers: [*passenger]}
        expect: allow
