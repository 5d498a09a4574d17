# Each group starts from a call that is allowed, on the boundary wherever a rule has one.
version: 1

replies:
  get_travel_policy:
    result: {id: travel_policy, contracted_carriers: [BA], motor_insurance_countries: [US]}

groups:
  refunding a booking:
    call: refund_booking
    args: {booking_id: BK1, amount: 367.5}
    replies:
      get_booking:
        args: {booking_id: BK1}
        result: {id: BK1, status: confirmed, flight_id: BA1, fare_id: FAR-1, payment_id: PAY-1}
      get_payment:
        args: {payment_id: PAY-1}
        result: {id: PAY-1, amount: 367.5, chargeback_open: false, cache_age_seconds: null}
      get_fare: {args: {fare_id: FAR-1}, result: {id: FAR-1, refundable: false}}
      get_flight: {args: {flight_id: BA1}, result: {id: BA1, status: cancelled}}
    cases:
      a cancelled flight: {expect: allow}
      a refundable fare, whatever the flight: {set: {get_fare.refundable: true}, omit: get_flight, expect: allow}
      neither: {set: {get_flight.status: delayed}, expect: deny, rule: refundable_or_cancelled}
      already refunded: {set: {get_booking.status: refunded}, expect: deny, rule: booking_confirmed}
      another amount: {args: {amount: 367.0}, expect: deny, rule: as_paid}
      disputed: {set: {get_payment.chargeback_open: true}, expect: deny, rule: no_chargeback}
      the chargeback flag is omitted: {omit: get_payment.chargeback_open, expect: unknown, missing: payment}
      a reply about another payment: {set: {get_payment.id: PAY-2}, expect: unknown, missing: payment}
      an old cached copy: {set: {get_payment.cache_age_seconds: 3600}, expect: unknown, missing: payment}
      a specialised source fills the gap:
        omit: get_payment.chargeback_open
        replies:
          search_partner_feed:
            args: {subject: PAY-1}
            result: {records: {payment: {PAY-1: {chargeback_open: false}}}, has_more: false}
        expect: allow
      read before an earlier refund:
        replies: {get_booking: {age: 20s}}
        history: [{args: {booking_id: BK1, amount: 367.5}, age: 10s}]
        expect: unknown
        missing: booking

  booking a flight:
    call: book_flight
    args: {offer_id: OFR-1, traveler_id: TRV-1}
    replies:
      offer:
        tool: get_flight_offer
        args: {offer_id: OFR-1}
        result: {id: OFR-1, status: available, carrier: BA, cabin: business, duration_minutes: 480}
      get_traveler: {args: {traveler_id: TRV-1}, result: {id: TRV-1, max_cabin: economy}}
    cases:
      business on a long flight: {expect: allow}
      business on a shorter one: {set: {offer.duration_minutes: 479}, expect: deny, rule: cabin_entitled}
      first on a long flight: {set: {offer.cabin: first}, expect: deny, rule: cabin_entitled}
      first when entitled: {set: {offer.cabin: first, get_traveler.max_cabin: first}, expect: allow}
      sold out: {set: {offer.status: sold_out}, expect: deny, rule: offer_available}
      another carrier: {set: {offer.carrier: LH}, expect: deny, rule: contracted_carrier}

  confirming a pet:
    call: confirm_cabin_pet
    args: {request_id: PET-1}
    replies:
      request:
        tool: get_pet_request
        args: {request_id: PET-1}
        result: {id: PET-1, flight_id: BA1, status: pending, weight_with_carrier_kg: 8}
      other: {tool: get_pet_request, args: {request_id: PET-2}, result: {id: PET-2, status: withdrawn}}
      list_pet_requests:
        args: {flight_id: BA1}
        result: {ids: [PET-1, PET-2], has_more: false, next_cursor: null}
      get_flight: {args: {flight_id: BA1}, result: {id: BA1, cabin_pet_limit: 1}}
    cases:
      allowed: {expect: allow}
      withdrawn: {set: {request.status: withdrawn}, expect: deny, rule: request_pending}
      too heavy: {set: {request.weight_with_carrier_kg: 8.1}, expect: deny, rule: within_weight}
      the last place is taken: {set: {other.status: confirmed}, expect: deny, rule: place_left}
      a page of requests is unread:
        set: {list_pet_requests.has_more: true, list_pet_requests.next_cursor: page-2}
        expect: unknown
        missing: pet_request_ids

  reserving a car:
    call: reserve_car
    args: {offer_id: CAR-1, traveler_id: TRV-1}
    replies:
      offer:
        tool: get_car_offer
        args: {offer_id: CAR-1}
        result: {id: CAR-1, status: available, country_id: US, returns_at: 2030-06-10T12:00:00Z, min_driver_age: 25}
      get_traveler:
        args: {traveler_id: TRV-1}
        result: {id: TRV-1, age: 25, license_expires_at: 2030-06-10T12:00:00Z, do_not_rent: false}
    cases:
      allowed: {expect: allow}
      taken: {set: {offer.status: reserved}, expect: deny, rule: offer_available}
      too young: {set: {get_traveler.age: 24}, expect: deny, rule: old_enough}
      outlasts the license: {set: {offer.returns_at: 2030-06-10T12:00:01Z}, expect: deny, rule: license_valid}
      barred: {set: {get_traveler.do_not_rent: true}, expect: deny, rule: not_barred}
      uninsured: {set: {offer.country_id: MX}, expect: deny, rule: insured_country}

  rebooking a connection:
    call: rebook_connection
    args: {booking_id: BK1, flight_id: LH3}
    replies:
      get_booking:
        args: {booking_id: BK1}
        result: {id: BK1, passengers: 2, flight_id: LH1, onward_flight_id: LH2, destination_id: LIS}
      inbound:
        tool: get_flight
        args: {flight_id: LH1}
        result: {id: LH1, destination_id: FRA, arrives_at: 2030-06-10T12:00:00Z}
      onward:
        tool: get_flight
        args: {flight_id: LH3}
        result: {id: LH3, origin_id: FRA, destination_id: LIS, departs_at: 2030-06-10T13:00:00Z, seats_available: 2}
      get_airport: {args: {airport_id: FRA}, result: {id: FRA, min_connection_minutes: 60}}
    cases:
      allowed: {expect: allow}
      the same flight: {set: {get_booking.onward_flight_id: LH3}, expect: deny, rule: different_flight}
      from elsewhere: {set: {onward.origin_id: MUC}, expect: deny, rule: same_route}
      to elsewhere: {set: {onward.destination_id: OPO}, expect: deny, rule: same_route}
      a seat short: {set: {onward.seats_available: 1}, expect: deny, rule: enough_seats}
      too tight: {set: {onward.departs_at: 2030-06-10T12:59:00Z}, expect: deny, rule: layover_allowed}
      over a day: {set: {onward.departs_at: 2030-06-11T12:01:00Z}, expect: deny, rule: layover_allowed}

  applying a credit:
    call: apply_flight_credit
    args: {credit_id: FC-1, booking_id: BK1, amount: 400.0}
    replies:
      credit:
        tool: get_flight_credit
        args: {credit_id: FC-1}
        result:
          id: FC-1
          status: unused
          value: 400
          traveler_id: TRV-1
          transferable: false
          valid_carriers: [BA]
          travel_by: 2030-06-10T12:00:00Z
      get_booking:
        args: {booking_id: BK1}
        result: {id: BK1, traveler_id: TRV-1, flight_id: BA1, amount_due: 650}
      get_flight: {args: {flight_id: BA1}, result: {id: BA1, carrier: BA, departs_at: 2030-06-10T12:00:00Z}}
    cases:
      allowed: {expect: allow}
      spent: {set: {credit.status: redeemed}, expect: deny, rule: credit_unused}
      more than is due: {set: {get_booking.amount_due: 399}, expect: deny, rule: exact_amount}
      nothing is due: {set: {get_booking.amount_due: 0, args.amount: 0.0}, expect: deny, rule: exact_amount}
      someone else's: {set: {credit.traveler_id: TRV-2}, expect: deny, rule: own_or_transferable}
      transferable: {set: {credit.traveler_id: TRV-2, credit.transferable: true}, expect: allow}
      another carrier: {set: {get_flight.carrier: LH}, expect: deny, rule: valid_carrier}
      too late: {set: {get_flight.departs_at: 2030-06-10T12:01:00Z}, expect: deny, rule: departs_in_time}

  ticketing a group:
    call: issue_group_tickets
    args: {group_id: GRP-1}
    replies:
      get_group:
        args: {group_id: GRP-1}
        result: {id: GRP-1, status: held, country_id: TH, traveler_ids: [TRV-1], returns_at: 2030-06-01T00:00:00Z}
      get_traveler:
        args: {traveler_id: TRV-1}
        result: {id: TRV-1, nationality: US, passport_expires_at: 2030-07-01T00:00:00Z, visa_countries: []}
      get_country:
        args: {country_id: TH}
        result: {id: TH, passport_validity_days: 30, visa_exempt_nationalities: [US]}
    cases:
      allowed: {expect: allow}
      already ticketed: {set: {get_group.status: ticketed}, expect: deny, rule: group_held}
      a day short: {set: {get_country.passport_validity_days: 31}, expect: deny, rule: passports_valid}
      needs a visa: {set: {get_country.visa_exempt_nationalities: []}, expect: deny, rule: entry_permitted}
      has a visa:
        set: {get_country.visa_exempt_nationalities: [], get_traveler.visa_countries: [TH]}
        expect: allow
      a traveler is unread: {set: {get_group.traveler_ids: [TRV-1, TRV-2]}, expect: unknown, missing: traveler}

  booking a hotel:
    call: book_hotel
    args: {trip_id: TRP-1, rate_id: RT-1, nights: 3}
    replies:
      get_trip: {args: {trip_id: TRP-1}, result: {id: TRP-1, city_id: CHI, nights: 3, lodging: needed}}
      get_room_rate:
        args: {rate_id: RT-1}
        result: {id: RT-1, hotel_id: HTL-1, nightly_price: 239.9, nightly_fees: 22.2}
      get_hotel: {args: {hotel_id: HTL-1}, result: {id: HTL-1, city_id: CHI, safety_review: passed}}
      get_city: {args: {city_id: CHI}, result: {id: CHI, nightly_cap: 262.1}}
    cases:
      allowed: {expect: allow}
      already booked: {set: {get_trip.lodging: booked}, expect: deny, rule: lodging_needed}
      an extra night: {args: {nights: 4}, expect: deny, rule: whole_stay}
      another city: {set: {get_trip.city_id: NYC}, expect: deny, rule: same_city}
      unreviewed: {set: {get_hotel.safety_review: pending}, expect: deny, rule: safety_review_passed}
      over with fees: {set: {get_room_rate.nightly_fees: 22.21}, expect: deny, rule: within_cap}

  voiding a ticket:
    call: void_ticket
    args: {ticket_id: TKT-1}
    replies:
      get_ticket:
        args: {ticket_id: TKT-1}
        result: {id: TKT-1, status: issued, issued_at: 2030-06-09T12:00:00Z, coupon_statuses: [open, open]}
      get_current_time: {result: {id: clock, now: 2030-06-10T12:00:00Z}}
    cases:
      allowed: {expect: allow}
      already void: {set: {get_ticket.status: void}, expect: deny, rule: ticket_issued}
      too late: {set: {get_current_time.now: 2030-06-10T12:00:01Z}, expect: deny, rule: within_void_window}
      partly flown: {set: {get_ticket.coupon_statuses.0: flown}, expect: deny, rule: coupons_open}

  clearing a trip:
    call: clear_trip
    args: {trip_id: TRP-1}
    replies:
      get_trip:
        args: {trip_id: TRP-1}
        result: {id: TRP-1, traveler_id: TRV-1, country_ids: [PE], security_status: pending}
      get_traveler: {args: {traveler_id: TRV-1}, result: {id: TRV-1, trained_for_risk: moderate}}
      get_country: {args: {country_id: PE}, result: {id: PE, risk_level: moderate}}
    cases:
      allowed: {expect: allow}
      already cleared: {set: {get_trip.security_status: cleared}, expect: deny, rule: clearance_pending}
      beyond the training: {set: {get_country.risk_level: high}, expect: deny, rule: trained_for_every_country}

  applying a scheduled change:
    call: apply_scheduled_change
    args: {change_id: SCH-1}
    cases:
      allowed: {expect: allow}
      a second time: {history: [{args: {change_id: SCH-1}}], expect: deny, rule: applied_once}
