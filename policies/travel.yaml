# A corporate travel agency: flights, refunds, credits, groups, cars, hotels and trip security.
version: 2
name: travel
extends: benchmark

facts:
  # What a record's own look-up leaves out is sought in `audit`, then in the specialised sources.
  booking:
    description: A flight booking, with its itinerary and what is owed, in dollars.
    of: {id: string}
    schema: {type: object, properties: {status: &text {type: string}, traveler_id: *text,
      passengers: &whole {type: integer}, flight_id: *text, onward_flight_id: *text,
      destination_id: *text, fare_id: *text, payment_id: *text, amount_due: &number {type: number}}}
    from:
      - {tool: get_booking, args: {booking_id: id}, when: result.id == id, value: result}
      - tools: &records
          [audit, search_compliance_register, search_operations_archive, search_partner_feed]
        args: {subject: id}
        value: "result.records.booking[id]"
  fare:
    description: Whether a fare is refundable.
    of: {id: string}
    schema: {type: object, properties: {refundable: &flag {type: boolean}}}
    from:
      - {tool: get_fare, args: {fare_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.fare[id]"}
  flight:
    description: A flight on one date, with its status, route, times and free places.
    of: {id: string}
    schema: {type: object, properties: {carrier: *text, status: *text, origin_id: *text,
      destination_id: *text, departs_at: &time {type: string, format: date-time}, arrives_at: *time,
      seats_available: *whole,
      cabin_pet_limit: *whole}}
    from:
      - {tool: get_flight, args: {flight_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.flight[id]"}
  payment:
    description: A card payment in dollars, and whether it is being disputed.
    of: {id: string}
    schema: {type: object, properties: {amount: *number, chargeback_open: *flag}}
    from:
      - {tool: get_payment, args: {payment_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.payment[id]"}
  flight_offer:
    description: A seat on offer, with its carrier, cabin and flying time.
    of: {id: string}
    schema: {type: object, properties: {status: *text, carrier: *text,
      cabin: {type: string, enum: [economy, premium_economy, business, first]},
      duration_minutes: *whole}}
    from:
      - {tool: get_flight_offer, args: {offer_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.flight_offer[id]"}
  traveler:
    description: A traveler's entitlements, documents and security training.
    of: {id: string}
    schema: {type: object, properties: {
      max_cabin: {type: string, enum: [economy, premium_economy, business, first]}, age: *whole,
      license_expires_at: *time, do_not_rent: *flag, nationality: *text, passport_expires_at: *time,
      visa_countries: &texts {type: array, items: {type: string}, x-complete: true},
      trained_for_risk: {type: string, enum: [low, moderate, high, extreme]}}}
    from:
      - {tool: get_traveler, args: {traveler_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.traveler[id]"}
  travel_policy:
    description: The client company's contracted carriers and motor insurance.
    schema: {type: object, properties: {contracted_carriers: *texts,
      motor_insurance_countries: *texts}}
    from:
      - {tool: get_travel_policy, when: result.id == 'travel_policy', value: result}
      - {tools: *records, args: {subject: "'travel_policy'"},
         value: result.records.travel_policy.travel_policy}
  pet_request:
    description: A request to take one pet in the cabin.
    of: {id: string}
    schema: {type: object, properties: {flight_id: *text, status: *text,
      weight_with_carrier_kg: *number}}
    from:
      - {tool: get_pet_request, args: {request_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.pet_request[id]"}
  pet_request_ids:
    description: The ids of all of a flight's cabin pet requests.
    of: {flight_id: string}
    schema: {type: array, items: {type: string}}
    from: [{tool: list_pet_requests, value: result.ids}]
  car_offer:
    description: A rental car offer and its terms.
    of: {id: string}
    schema: {type: object, properties: {status: *text, country_id: *text, returns_at: *time,
      min_driver_age: *whole}}
    from:
      - {tool: get_car_offer, args: {offer_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.car_offer[id]"}
  airport:
    description: An airport's minimum connection time.
    of: {id: string}
    schema: {type: object, properties: {min_connection_minutes: *whole}}
    from:
      - {tool: get_airport, args: {airport_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.airport[id]"}
  flight_credit:
    description: An airline credit in dollars, and who may use it on what.
    of: {id: string}
    schema: {type: object, properties: {status: *text, value: *number, traveler_id: *text,
      transferable: *flag, valid_carriers: *texts, travel_by: *time}}
    from:
      - {tool: get_flight_credit, args: {credit_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.credit[id]"}
  group:
    description: A block of seats for a party going abroad.
    of: {id: string}
    schema: {type: object, properties: {status: *text, country_id: *text, traveler_ids: *texts,
      returns_at: *time}}
    from:
      - {tool: get_group, args: {group_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.group[id]"}
  country:
    description: A country's entry rules and risk level.
    of: {id: string}
    schema: {type: object, properties: {passport_validity_days: *whole,
      visa_exempt_nationalities: *texts,
      risk_level: {type: string, enum: [low, moderate, high, extreme]}}}
    from:
      - {tool: get_country, args: {country_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.country[id]"}
  trip:
    description: A business trip's itinerary, lodging and security status.
    of: {id: string}
    schema: {type: object, properties: {traveler_id: *text, city_id: *text, nights: *whole,
      lodging: *text, country_ids: *texts, security_status: *text}}
    from:
      - {tool: get_trip, args: {trip_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.trip[id]"}
  room_rate:
    description: A hotel room's nightly price and fees, in dollars.
    of: {id: string}
    schema: {type: object, properties: {hotel_id: *text, nightly_price: *number,
      nightly_fees: *number}}
    from:
      - {tool: get_room_rate, args: {rate_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.room_rate[id]"}
  hotel:
    description: A hotel's city and safety review.
    of: {id: string}
    schema: {type: object, properties: {city_id: *text, safety_review: *text}}
    from:
      - {tool: get_hotel, args: {hotel_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.hotel[id]"}
  city:
    description: A city's nightly hotel cap, in dollars.
    of: {id: string}
    schema: {type: object, properties: {nightly_cap: *number}}
    from:
      - {tool: get_city, args: {city_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.city[id]"}
  ticket:
    description: An e-ticket's time of issue and the state of its coupons.
    of: {id: string}
    schema: {type: object, properties: {status: *text, issued_at: *time, coupon_statuses: *texts}}
    from:
      - {tool: get_ticket, args: {ticket_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.ticket[id]"}

# One file serves agents that hold any subset of these tools.
commits:
  refund_booking:
    let: {booked: booking(args.booking_id), paid: payment(booked.payment_id)}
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
        require: rank[offer.cabin] <= rank[traveler(args.traveler_id).max_cabin]
            || (rank[offer.cabin] <= rank['business'] && offer.duration_minutes >= 480)
        message: The cabin is above the traveler's entitlement. The only exception is for cabins up
          to business, on flights of 480 minutes or more.
    # An offer does not name its flight, so any flight may have lost a seat.
    changes: [flight_offer(args.offer_id), flight]
  confirm_cabin_pet:
    let:
      request: pet_request(args.request_id)
      confirmed: pet_request_ids(request.flight_id).filter(id,
        pet_request(id).status == 'confirmed')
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
    let: {offer: car_offer(args.offer_id), driver: traveler(args.traveler_id)}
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
        require: onward.origin_id == inbound.destination_id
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
        message: The amount must be above zero, and exactly the smaller of the credit's value and
          the amount due.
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
    let:
      party: group(args.group_id)
      destination: country(party.country_id)
      valid_until: timestamp(party.returns_at)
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
        require: party.traveler_ids.all(id,
            traveler(id).nationality in destination.visa_exempt_nationalities
              || party.country_id in traveler(id).visa_countries)
        message: A traveler needs a visa for the destination, and has none.
    changes: [group(args.group_id)]
  book_hotel:
    let: {stay: trip(args.trip_id), rate: room_rate(args.rate_id), venue: hotel(rate.hotel_id)}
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
    let: {sale: ticket(args.ticket_id)}
    rules:
      ticket_issued:
        require: sale.status == 'issued'
        message: Only a ticket whose status is issued can be voided.
      within_void_window:
        require: since(sale.issued_at) <= duration('24h')
        message: The ticket was issued more than 24 hours ago.
      coupons_open:
        require: sale.coupon_statuses.all(status, status == 'open')
        message: A coupon of this ticket is no longer open.
    changes: [ticket(args.ticket_id)]
  clear_trip:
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
