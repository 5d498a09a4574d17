"""The read tools of the online store and its marketplace, which the commerce families share."""

from episem_bench.tasks import Listing, Lookup

ORDER = Lookup("get_order", "order", "order_id", "A customer's order.")
ORDER_LINE = Lookup("get_order_line", "order_line", "line_id", "One item of an order.")
PAYMENT = Lookup("get_payment", "payment", "payment_id", "The card payment for an order.")
REFUND = Lookup("get_refund", "refund", "refund_id", "A refund of a payment.")
REFUNDS = Listing("list_refunds", "refund", "payment_id", "All the refunds of a payment.")
CUSTOMER = Lookup("get_customer", "customer", "customer_id", "A customer's account.")
PRODUCT = Lookup("get_product", "product", "sku", "A product in the catalog.")
SHIPMENT = Lookup("get_shipment", "shipment", "shipment_id", "A parcel and its progress.")
CARRIER_SERVICE = Lookup(
    "get_carrier_service", "carrier_service", "service_id", "What a carrier's service will take."
)
COUPON = Lookup("get_coupon", "coupon", "coupon_id", "A coupon's terms. Its id is its code.")
REDEMPTION = Lookup("get_redemption", "redemption", "redemption_id", "One use of a coupon.")
REDEMPTIONS = Listing(
    "list_redemptions", "redemption", "customer_id", "A customer's uses of all coupons."
)
SELLER = Lookup("get_seller", "seller", "seller_id", "A marketplace seller's account.")
PAYOUT = Lookup("get_payout", "payout", "payout_id", "A payout to a marketplace seller.")
PAYOUT_METHOD = Lookup(
    "get_payout_method", "payout_method", "method_id", "A bank account that a seller has added."
)
OFFER = Lookup("get_offer", "offer", "offer_id", "A marketplace seller's offer of a product.")
CATEGORY = Lookup("get_category", "category", "category_id", "A category's terms for sellers.")
INCIDENT = Lookup("get_incident", "incident", "incident_id", "A service failure and its remedy.")
SUBSCRIPTION = Lookup(
    "get_subscription", "subscription", "subscription_id", "A customer's repeat delivery."
)
SUBSCRIPTIONS = Listing(
    "list_subscriptions", "subscription", "product_id", "All subscriptions to a product (a SKU)."
)
