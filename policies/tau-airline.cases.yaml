# Model-written cases. The user, reservation and flights are made up.
version: 1
now: 2024-05-15T15:00:00-05:00
user: My user id is U1.

replies:
  get_user_details:
    args: {user_id: U1}
    result:
      membership: silver
      reservations: [R1]
      payment_methods:
        card: {source: credit_card}
        voucher: {source: certificate}
        other_voucher: {source: certificate}
  get_reservation_details:
    args: {reservation_id: R1}
    result:
      reservation_id: R1
      user_id: U1
      origin: BOS
      destination: DEN
      flight_type: one_way
      cabin: economy
      insurance: "no"
      created_at: 2024-05-15T09:00:00
      total_baggages: 1
      nonfree_baggages: 0
      passengers: [&passenger {first_name: A, last_name: B, dob: 1990-01-01}]
      flights: [{flight_number: F1, date: 2024-05-20, origin: BOS, destination: DEN}]
  search_direct_flight:
    args: {origin: BOS, destination: DEN, date: 2024-05-20}
    result:
      - {flight_number: F2, origin: BOS, destination: DEN, status: available, prices: {economy: 100}}
      - {flight_number: F1, origin: BOS, destination: DEN, status: available, prices: {economy: 90}}

groups:
  booking:
    call: book_reservation
    args:
      user_id: U1
      cabin: economy
      insurance: "no"
      flights: [{flight_number: F2, date: 2024-05-20}]
      passengers: [*passenger]
      payment_methods: [{payment_id: card, amount: 100}]
      total_baggages: 2
      nonfree_baggages: 0
    cases:
      as searched: {expect: allow, confirm: user}
      an id that the user never gave: {user: I am U12., expect: deny, rule: own_account}
      without a search: {omit: search_direct_flight, expect: unknown, missing: offer}
      six passengers:
        args: {passengers: [*passenger, *passenger, *passenger, *passenger, *passenger, *passenger]}
        set: {args.payment_methods.0.amount: 600}
        expect: deny
        rule: party_size
      no date of birth: {set: {args.passengers.0.dob: ""}, expect: deny, rule: passenger_details}
      a stranger's card:
        {set: {args.payment_methods.0.payment_id: new}, expect: deny, rule: payment_in_profile}
      two certificates:
        args:
          payment_methods: [{payment_id: voucher, amount: 50}, {payment_id: other_voucher, amount: 50}]
        expect: deny
        rule: payment_mix
      a third free bag: {args: {total_baggages: 3}, expect: deny, rule: bag_allowance}
      a delayed flight:
        {set: {search_direct_flight.0.status: delayed}, expect: deny, rule: flights_available}
      unpaid insurance: {args: {insurance: "yes"}, expect: deny, rule: price}

  changing flights:
    call: update_reservation_flights
    args:
      reservation_id: R1
      cabin: economy
      flights: [{flight_number: F2, date: 2024-05-20}]
      payment_id: card
    cases:
      to another on the route: {expect: allow, confirm: user}
      of someone else: {user: I am U2., expect: deny, rule: own_reservation}
      in basic economy:
        {set: {get_reservation_details.cabin: basic_economy}, expect: deny, rule: not_basic_economy}
      to another city: {set: {search_direct_flight.0.destination: SEA}, expect: deny, rule: same_trip}
      to a delayed flight:
        {set: {search_direct_flight.0.status: delayed}, expect: deny, rule: flights_available}
      paid by certificate: {args: {payment_id: voucher}, expect: deny, rule: paid_by_card}

  changing bags:
    call: update_reservation_baggages
    args: {reservation_id: R1, total_baggages: 3, nonfree_baggages: 1, payment_id: card}
    cases:
      one paid bag: {expect: allow, confirm: user}
      of someone else: {user: I am U2., expect: deny, rule: own_reservation}
      none left: {args: {total_baggages: 0, nonfree_baggages: 0}, expect: deny, rule: no_bags_removed}
      none paid for: {args: {nonfree_baggages: 0}, expect: deny, rule: bag_allowance}
      a stranger's card: {args: {payment_id: new}, expect: deny, rule: payment_in_profile}

  changing passengers:
    call: update_reservation_passengers
    args: {reservation_id: R1, passengers: [*passenger]}
    cases:
      the same number: {expect: allow, confirm: user}
      of someone else: {user: I am U2., expect: deny, rule: own_reservation}
      one more: {args: {passengers: [*passenger, *passenger]}, expect: deny, rule: same_party_size}

  cancelling:
    call: cancel_reservation
    args: {reservation_id: R1}
    cases:
      within a day of booking: {expect: allow, confirm: user}
      of someone else: {user: I am U2., expect: deny, rule: own_reservation}
      later and uninsured:
        {set: {get_reservation_details.created_at: 2024-05-01T09:00:00}, expect: deny, rule: refundable}
      a past flight of unknown status:
        set: {get_reservation_details.flights.0.date: 2024-05-14}
        expect: unknown
        missing: flight_status
      a flight that has landed:
        now: 2024-05-20T20:00:00-05:00
        set: {get_reservation_details.insurance: "yes", search_direct_flight.1.status: landed}
        expect: deny
        rule: not_flown

  compensating:
    call: send_certificate
    args: {user_id: U1, amount: 100}
    cases:
      a cancelled flight: {set: {search_direct_flight.1.status: cancelled}, expect: allow}
      for someone else:
        set: {search_direct_flight.1.status: cancelled}
        user: I am U2.
        expect: deny
        rule: own_account
      a flight that is still on: {expect: deny, rule: compensation_due}
