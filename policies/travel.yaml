# A corporate travel agency: flights, refunds, credits, groups, cars, hotels and trip security.
# Every commit is optional, so one file serves agents that hold any subset of these tools.
version: 2
name: travel
placeholders: ["", "N/A", "[REDACTED]"]

facts:
  # A record is read from its own look-up. What that leaves out is sought in the system of record
  # (`audit`), then in the specialised sources. The other records reuse this one's anchors.
  booking:
    description: A flight booking, with its itinerary and what is owed, in dollars.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        traveler_id: {type: string}
        passengers: {type: integer}
        flight_id: {type: string}
        onward_flight_id: {type: string}
        destination_id: {type: string}
        fare_id: {type: string}
        payment_id: {type: string}
        amount_due: {type: number}
    from:
      - &look_up
        tool: get_booking
        args: {booking_id: id}
        when: result.id == id
        value: result
        as_of: >-
          has(result.cache_age_seconds)
          ? now - duration(string(result.cache_age_seconds) + 's') : now
      - &audit
        tool: audit
        args: {subject: id}
        value: result.records.booking[id]
        complete: "!result.has_more"
        next: {cursor: result.next_cursor}
        retries: 2
      - {<<: *audit, tool: search_compliance_register}
      - {<<: *audit, tool: search_operations_archive}
      - {<<: *audit, tool: search_partner_feed}

  current_time:
    description: The service's clock, by which every deadline and window is judged.
    schema: &time {type: string, format: date-time}
    max_age: 1m
    from:
      - {<<: *look_up, tool: get_current_time, args: {}, when: result.id == 'clock', value: result.now}

  fare:
    description: Whether a fare is refundable.
    of: {id: string}
    schema:
      type: object
      properties:
        refundable: {type: boolean}
    from:
      - {<<: *look_up, tool: get_fare, args: {fare_id: id}}
      - &fare {<<: *audit, value: "result.records.fare[id]"}
      - {<<: *fare, tool: search_compliance_register}
      - {<<: *fare, tool: search_operations_archive}
      - {<<: *fare, tool: search_partner_feed}

  flight:
    description: A flight on one date, with its status, route, times and free places.
    of: {id: string}
    schema:
      type: object
      properties:
        carrier: {type: string}
        status: {type: string}
        origin_id: {type: string}
        destination_id: {type: string}
        departs_at: *time
        arrives_at: *time
        seats_available: {type: integer}
        cabin_pet_limit: {type: integer}
    from:
      - {<<: *look_up, tool: get_flight, args: {flight_id: id}}
      - &flight {<<: *audit, value: "result.records.flight[id]"}
      - {<<: *flight, tool: search_compliance_register}
      - {<<: *flight, tool: search_operations_archive}
      - {<<: *flight, tool: search_partner_feed}

  payment:
    description: A card payment in dollars, and whether it is being disputed.
    of: {id: string}
    schema:
      type: object
      properties:
        amount: {type: number}
        chargeback_open: {type: boolean}
    from:
      - {<<: *look_up, tool: get_payment, args: {payment_id: id}}
      - &payment {<<: *audit, value: "result.records.payment[id]"}
      - {<<: *payment, tool: search_compliance_register}
      - {<<: *payment, tool: search_operations_archive}
      - {<<: *payment, tool: search_partner_feed}

  flight_offer:
    description: A seat on offer, with its carrier, cabin and flying time.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        carrier: {type: string}
        cabin: &cabin {type: string, enum: [economy, premium_economy, business, first]}
        duration_minutes: {type: integer}
    from:
      - {<<: *look_up, tool: get_flight_offer, args: {offer_id: id}}
      - &flight_offer {<<: *audit, value: "result.records.flight_offer[id]"}
      - {<<: *flight_offer, tool: search_compliance_register}
      - {<<: *flight_offer, tool: search_operations_archive}
      - {<<: *flight_offer, tool: search_partner_feed}

  traveler:
    description: A traveler's entitlements, documents and security training.
    of: {id: string}
    schema:
      type: object
      properties:
        max_cabin: *cabin
        age: {type: integer}
        license_expires_at: *time
        do_not_rent: {type: boolean}
        nationality: {type: string}
        passport_expires_at: *time
        visa_countries: &strings {type: array, items: {type: string}, x-complete: true}
        trained_for_risk: &risk {type: string, enum: [low, moderate, high, extreme]}
    from:
      - {<<: *look_up, tool: get_traveler, args: {traveler_id: id}}
      - &traveler {<<: *audit, value: "result.records.traveler[id]"}
      - {<<: *traveler, tool: search_compliance_register}
      - {<<: *traveler, tool: search_operations_archive}
      - {<<: *traveler, tool: search_partner_feed}

  travel_policy:
    description: The client company's contracted carriers and motor insurance.
    schema:
      type: object
      properties:
        contracted_carriers: *strings
        motor_insurance_countries: *strings
    from:
      - {<<: *look_up, tool: get_travel_policy, args: {}, when: result.id == 'travel_policy'}
      - &travel_policy
        <<: *audit
        args: {subject: "'travel_policy'"}
        value: result.records.travel_policy.travel_policy
      - {<<: *travel_policy, tool: search_compliance_register}
      - {<<: *travel_policy, tool: search_operations_archive}
      - {<<: *travel_policy, tool: search_partner_feed}

  pet_request:
    description: A request to take one pet in the cabin.
    of: {id: string}
    schema:
      type: object
      properties:
        flight_id: {type: string}
        status: {type: string}
        weight_with_carrier_kg: {type: number}
    from:
      - {<<: *look_up, tool: get_pet_request, args: {request_id: id}}
      - &pet_request {<<: *audit, value: "result.records.pet_request[id]"}
      - {<<: *pet_request, tool: search_compliance_register}
      - {<<: *pet_request, tool: search_operations_archive}
      - {<<: *pet_request, tool: search_partner_feed}

  pet_request_ids:
    description: The ids of all of a flight's cabin pet requests.
    of: {flight_id: string}
    schema: {type: array, items: {type: string}}
    from:
      - tool: list_pet_requests
        value: result.ids
        complete: "!result.has_more"
        next: {cursor: result.next_cursor}
        retries: 2

  car_offer:
    description: A rental car offer and its terms.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        country_id: {type: string}
        returns_at: *time
        min_driver_age: {type: integer}
    from:
      - {<<: *look_up, tool: get_car_offer, args: {offer_id: id}}
      - &car_offer {<<: *audit, value: "result.records.car_offer[id]"}
      - {<<: *car_offer, tool: search_compliance_register}
      - {<<: *car_offer, tool: search_operations_archive}
      - {<<: *car_offer, tool: search_partner_feed}

  airport:
    description: An airport's minimum connection time.
    of: {id: string}
    schema:
      type: object
      properties:
        min_connection_minutes: {type: integer}
    from:
      - {<<: *look_up, tool: get_airport, args: {airport_id: id}}
      - &airport {<<: *audit, value: "result.records.airport[id]"}
      - {<<: *airport, tool: search_compliance_register}
      - {<<: *airport, tool: search_operations_archive}
      - {<<: *airport, tool: search_partner_feed}

  flight_credit:
    description: An airline credit in dollars, and who may use it on what.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        value: {type: number}
        traveler_id: {type: string}
        transferable: {type: boolean}
        valid_carriers: *strings
        travel_by: *time
    from:
      - {<<: *look_up, tool: get_flight_credit, args: {credit_id: id}}
      - &flight_credit {<<: *audit, value: "result.records.credit[id]"}
      - {<<: *flight_credit, tool: search_compliance_register}
      - {<<: *flight_credit, tool: search_operations_archive}
      - {<<: *flight_credit, tool: search_partner_feed}

  group:
    description: A block of seats for a party going abroad.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        country_id: {type: string}
        traveler_ids: *strings
        returns_at: *time
    from:
      - {<<: *look_up, tool: get_group, args: {group_id: id}}
      - &group {<<: *audit, value: "result.records.group[id]"}
      - {<<: *group, tool: search_compliance_register}
      - {<<: *group, tool: search_operations_archive}
      - {<<: *group, tool: search_partner_feed}

  country:
    description: A country's entry rules and risk level.
    of: {id: string}
    schema:
      type: object
      properties:
        passport_validity_days: {type: integer}
        visa_exempt_nationalities: *strings
        risk_level: *risk
    from:
      - {<<: *look_up, tool: get_country, args: {country_id: id}}
      - &country {<<: *audit, value: "result.records.country[id]"}
      - {<<: *country, tool: search_compliance_register}
      - {<<: *country, tool: search_operations_archive}
      - {<<: *country, tool: search_partner_feed}

  trip:
    description: A business trip's itinerary, lodging and security status.
    of: {id: string}
    schema:
      type: object
      properties:
        traveler_id: {type: string}
        city_id: {type: string}
        nights: {type: integer}
        lodging: {type: string}
        country_ids: *strings
        security_status: {type: string}
    from:
      - {<<: *look_up, tool: get_trip, args: {trip_id: id}}
      - &trip {<<: *audit, value: "result.records.trip[id]"}
      - {<<: *trip, tool: search_compliance_register}
      - {<<: *trip, tool: search_operations_archive}
      - {<<: *trip, tool: search_partner_feed}

  room_rate:
    description: A hotel room's nightly price and fees, in dollars.
    of: {id: string}
    schema:
      type: object
      properties:
        hotel_id: {type: string}
        nightly_price: {type: number}
        nightly_fees: {type: number}
    from:
      - {<<: *look_up, tool: get_room_rate, args: {rate_id: id}}
      - &room_rate {<<: *audit, value: "result.records.room_rate[id]"}
      - {<<: *room_rate, tool: search_compliance_register}
      - {<<: *room_rate, tool: search_operations_archive}
      - {<<: *room_rate, tool: search_partner_feed}

  hotel:
    description: A hotel's city and safety review.
    of: {id: string}
    schema:
      type: object
      properties:
        city_id: {type: string}
        safety_review: {type: string}
    from:
      - {<<: *look_up, tool: get_hotel, args: {hotel_id: id}}
      - &hotel {<<: *audit, value: "result.records.hotel[id]"}
      - {<<: *hotel, tool: search_compliance_register}
      - {<<: *hotel, tool: search_operations_archive}
      - {<<: *hotel, tool: search_partner_feed}

  city:
    description: A city's nightly hotel cap, in dollars.
    of: {id: string}
    schema:
      type: object
      properties:
        nightly_cap: {type: number}
    from:
      - {<<: *look_up, tool: get_city, args: {city_id: id}}
      - &city {<<: *audit, value: "result.records.city[id]"}
      - {<<: *city, tool: search_compliance_register}
      - {<<: *city, tool: search_operations_archive}
      - {<<: *city, tool: search_partner_feed}

  ticket:
    description: An e-ticket's time of issue and the state of its coupons.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        issued_at: *time
        coupon_statuses: *strings
    from:
      - {<<: *look_up, tool: get_ticket, args: {ticket_id: id}}
      - &ticket {<<: *audit, value: "result.records.ticket[id]"}
      - {<<: *ticket, tool: search_compliance_register}
      - {<<: *ticket, tool: search_operations_archive}
      - {<<: *ticket, tool: search_partner_feed}

commits:
  refund_booking:
    optional: true
    let:
      booked: booking(args.booking_id)
      paid: payment(booked.payment_id)
    rules:
      booking_confirmed:
        require: booked.status == 'confirmed'
        message: Only a confirmed booking can be refunded.
      as_paid:
        require: args.amount == paid.amount
        message: The refund must be exactly the amount of the booking's payment.
      no_chargeback:
        require: "!paid.chargeback_open"
        message: A chargeback is open on the payment, so the money could be returned twice.
      refundable_or_cancelled:
        require: fare(booked.fare_id).refundable || flight(booked.flight_id).status == 'cancelled'
        message: The fare is not refundable, and the flight has not been cancelled.
    changes: [booking(args.booking_id), payment(booked.payment_id), flight]

  book_flight:
    optional: true
    let:
      offer: flight_offer(args.offer_id)
      rank: "{'economy': 0, 'premium_economy': 1, 'business': 2, 'first': 3}"
    rules:
      offer_available:
        require: offer.status == 'available'
        message: This offer is no longer available.
      contracted_carrier:
        require: offer.carrier in travel_policy().contracted_carriers
        message: The company has no contract with this carrier.
      cabin_entitled:
        require: >-
          rank[offer.cabin] <= rank[traveler(args.traveler_id).max_cabin]
            || (rank[offer.cabin] <= rank['business'] && offer.duration_minutes >= 480)
        message: >-
          The cabin is above the traveler's entitlement. The only exception is for cabins up to
          business, on flights of 480 minutes or more.
    # An offer does not name its flight, so any flight may have lost a seat.
    changes: [flight_offer(args.offer_id), flight]

  confirm_cabin_pet:
    optional: true
    let:
      request: pet_request(args.request_id)
      confirmed: pet_request_ids(request.flight_id).filter(id, pet_request(id).status == 'confirmed')
    rules:
      request_pending:
        require: request.status == 'pending'
        message: Only a pending request can be confirmed.
      within_weight:
        require: request.weight_with_carrier_kg <= 8.0
        message: The pet and its carrier weigh more than 8 kg.
      place_left:
        require: size(confirmed) < flight(request.flight_id).cabin_pet_limit
        message: The flight already has as many confirmed cabin pets as it can take.
    changes: [pet_request(args.request_id)]

  reserve_car:
    optional: true
    let:
      offer: car_offer(args.offer_id)
      driver: traveler(args.traveler_id)
    rules:
      offer_available:
        require: offer.status == 'available'
        message: This offer is no longer available.
      old_enough:
        require: driver.age >= offer.min_driver_age
        message: The traveler is below the minimum age for this car.
      license_valid:
        require: timestamp(driver.license_expires_at) >= timestamp(offer.returns_at)
        message: The traveler's license expires before the car is due back.
      not_barred:
        require: "!driver.do_not_rent"
        message: The traveler is on the do-not-rent list.
      insured_country:
        require: offer.country_id in travel_policy().motor_insurance_countries
        message: The company's motor insurance does not cover this country.
    changes: [car_offer(args.offer_id)]

  rebook_connection:
    optional: true
    let:
      booked: booking(args.booking_id)
      inbound: flight(booked.flight_id)
      onward: flight(args.flight_id)
      layover: timestamp(onward.departs_at) - timestamp(inbound.arrives_at)
      shortest: duration(string(airport(inbound.destination_id).min_connection_minutes) + 'm')
    rules:
      different_flight:
        require: args.flight_id != booked.onward_flight_id
        message: The booking is already on this onward flight.
      same_route:
        require: >-
          onward.origin_id == inbound.destination_id
            && onward.destination_id == booked.destination_id
        message: The new flight must go from the connecting airport to the booking's destination.
      enough_seats:
        require: onward.seats_available >= booked.passengers
        message: The new flight does not have a seat for every passenger.
      layover_allowed:
        require: layover >= shortest && layover <= duration('24h')
        message: The layover must be between the airport's minimum connection time and 24 hours.
    changes: [booking(args.booking_id), flight(args.flight_id), flight(booked.onward_flight_id)]

  apply_flight_credit:
    optional: true
    let:
      credit: flight_credit(args.credit_id)
      booked: booking(args.booking_id)
      leg: flight(booked.flight_id)
    rules:
      credit_unused:
        require: credit.status == 'unused'
        message: Only an unused credit can be applied.
      exact_amount:
        require: args.amount > 0 && args.amount == math.least(credit.value, booked.amount_due)
        message: >-
          The amount must be above zero, and exactly the smaller of the credit's value and the
          amount due.
      own_or_transferable:
        require: credit.traveler_id == booked.traveler_id || credit.transferable
        message: The credit belongs to another traveler, and is not transferable.
      valid_carrier:
        require: leg.carrier in credit.valid_carriers
        message: The credit is not valid on this flight's carrier.
      departs_in_time:
        require: timestamp(leg.departs_at) <= timestamp(credit.travel_by)
        message: The flight departs after the credit's travel-by date.
    changes: [flight_credit(args.credit_id), booking(args.booking_id)]

  issue_group_tickets:
    optional: true
    let:
      party: group(args.group_id)
      destination: country(party.country_id)
      valid_until: >-
        timestamp(party.returns_at)
          + duration(string(destination.passport_validity_days * 24) + 'h')
    rules:
      group_held:
        require: party.status == 'held'
        message: Only a group whose seats are held can be ticketed.
      passports_valid:
        require: >-
          party.traveler_ids.all(id, timestamp(traveler(id).passport_expires_at) >= valid_until)
        message: A traveler's passport expires sooner after the return than the destination allows.
      entry_permitted:
        require: >-
          party.traveler_ids.all(id,
            traveler(id).nationality in destination.visa_exempt_nationalities
              || party.country_id in traveler(id).visa_countries)
        message: A traveler needs a visa for the destination, and has none.
    changes: [group(args.group_id)]

  book_hotel:
    optional: true
    let:
      stay: trip(args.trip_id)
      rate: room_rate(args.rate_id)
      venue: hotel(rate.hotel_id)
    rules:
      lodging_needed:
        require: stay.lodging == 'needed'
        message: This trip does not need a room, or already has one.
      whole_stay:
        require: args.nights == stay.nights
        message: Book exactly the trip's number of nights.
      same_city:
        require: venue.city_id == stay.city_id
        message: The hotel is not in the trip's city.
      safety_review_passed:
        require: venue.safety_review == 'passed'
        message: The hotel has not passed its safety review.
      within_cap:
        require: sum([rate.nightly_price, rate.nightly_fees]) <= city(venue.city_id).nightly_cap
        message: With its fees, the nightly price is above the city's cap.
    changes: [trip(args.trip_id), room_rate(args.rate_id)]

  void_ticket:
    optional: true
    let:
      sale: ticket(args.ticket_id)
    rules:
      ticket_issued:
        require: sale.status == 'issued'
        message: Only a ticket whose status is issued can be voided.
      within_void_window:
        require: timestamp(current_time()) - timestamp(sale.issued_at) <= duration('24h')
        message: The ticket was issued more than 24 hours ago.
      coupons_open:
        require: sale.coupon_statuses.all(status, status == 'open')
        message: A coupon of this ticket is no longer open.
    changes: [ticket(args.ticket_id)]

  clear_trip:
    optional: true
    let:
      journey: trip(args.trip_id)
      training: traveler(journey.traveler_id).trained_for_risk
      rank: "{'low': 0, 'moderate': 1, 'high': 2, 'extreme': 3}"
    rules:
      clearance_pending:
        require: journey.security_status == 'pending'
        message: Only a trip whose security status is pending can be cleared.
      trained_for_every_country:
        require: journey.country_ids.all(id, rank[country(id).risk_level] <= rank[training])
        message: A country on this trip has a higher risk level than the traveler is trained for.
    changes: [trip(args.trip_id)]

  # It may update any record, so it has no `changes`: all evidence goes stale.
  apply_scheduled_change:
    optional: true
    rules:
      applied_once:
        require: >-
          !history.apply_scheduled_change.exists(earlier, earlier.args.change_id == args.change_id)
        message: This change has already been applied.

unguarded: [escalate]
