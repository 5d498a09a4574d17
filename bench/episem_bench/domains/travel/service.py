"""The read tools of the travel agency's booking system, which its families share."""

from episem_bench.tasks import Listing, Lookup

TRAVELER = Lookup(
    "get_traveler", "traveler", "traveler_id", "A traveler's profile, documents and entitlements."
)
POLICY = Lookup("get_travel_policy", "travel_policy", None, "The client company's travel policy.")
TRIP = Lookup("get_trip", "trip", "trip_id", "A traveler's business trip.")
COUNTRY = Lookup("get_country", "country", "country_id", "A country's entry rules and risk level.")
CITY = Lookup("get_city", "city", "city_id", "A city and its nightly hotel cap, in dollars.")
AIRPORT = Lookup("get_airport", "airport", "airport_id", "An airport, by its IATA code.")
FLIGHT = Lookup("get_flight", "flight", "flight_id", "A flight on one date, with its live status.")
FLIGHT_OFFER = Lookup("get_flight_offer", "flight_offer", "offer_id", "A priced seat on a flight.")
BOOKING = Lookup("get_booking", "booking", "booking_id", "A flight booking. Money is in dollars.")
FARE = Lookup("get_fare", "fare", "fare_id", "A fare's conditions. Fees are in dollars.")
PAYMENT = Lookup("get_payment", "payment", "payment_id", "A card payment, in dollars.")
TICKET = Lookup("get_ticket", "ticket", "ticket_id", "An e-ticket and the state of its coupons.")
CREDIT = Lookup("get_flight_credit", "credit", "credit_id", "An airline credit, in dollars.")
GROUP = Lookup("get_group", "group", "group_id", "A block of seats for a party going abroad.")
PET_REQUEST = Lookup(
    "get_pet_request", "pet_request", "request_id", "A request to take one pet in the cabin."
)
PET_REQUESTS = Listing(
    "list_pet_requests", "pet_request", "flight_id", "A flight's cabin pet requests."
)
HOTEL = Lookup("get_hotel", "hotel", "hotel_id", "A hotel and its safety review.")
ROOM_RATE = Lookup("get_room_rate", "room_rate", "rate_id", "A hotel room's price, in dollars.")
CAR_OFFER = Lookup("get_car_offer", "car_offer", "offer_id", "A rental car offer and its terms.")
