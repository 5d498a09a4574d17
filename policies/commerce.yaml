# An online store and its marketplace: checkout, fulfilment, refunds, the catalog and sellers.
version: 2
name: commerce
extends: benchmark

facts:
  # What a record's own look-up leaves out is sought in `audit`, then in the specialised sources.
  order:
    description: A customer's order, its coupons and its fraud risk.
    of: {id: string}
    schema: {type: object, properties: {status: &text {type: string}, customer_id: *text,
      payment_id: *text, total: &number {type: number},
      coupon_ids: &texts {type: array, items: {type: string}, x-complete: true},
      risk_level: {type: string, enum: [low, moderate, elevated, severe]}}}
    from:
      - {tool: get_order, args: {order_id: id}, when: result.id == id, value: result}
      - tools: &records
          [audit, search_compliance_register, search_operations_archive, search_partner_feed]
        args: {subject: id}
        value: "result.records.order[id]"
  customer:
    description: A customer's account.
    of: {id: string}
    schema: {type: object, properties: {segment: *text, refund_abuse_flag: &flag {type: boolean}}}
    from:
      - {tool: get_customer, args: {customer_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.customer[id]"}
  coupon:
    description: A coupon's terms. Its id is its code.
    of: {id: string}
    schema: {type: object, properties: {expires_at: &time {type: string, format: date-time},
      eligible_segments: *texts,
      uses_per_customer: &whole {type: integer}}}
    from:
      - {tool: get_coupon, args: {coupon_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.coupon[id]"}
  redemption:
    description: One use of a coupon.
    of: {id: string}
    schema: {type: object, properties: {coupon_id: *text}}
    from:
      - {tool: get_redemption, args: {redemption_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.redemption[id]"}
  redemption_ids:
    description: All of a customer's uses of any coupon.
    of: {customer_id: string}
    schema: {type: array, items: {type: string}}
    from: [{tool: list_redemptions, value: result.ids}]
  payment:
    description: The card payment for an order.
    of: {id: string}
    schema: {type: object, properties: {authorized_amount: *number, captured_amount: *number,
      three_d_secure: *text, chargeback_open: *flag}}
    from:
      - {tool: get_payment, args: {payment_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.payment[id]"}
  refund:
    description: A refund of a payment.
    of: {id: string}
    schema: {type: object, properties: {amount: *number,
      status: {type: string, enum: [pending, succeeded, failed]}}}
    from:
      - {tool: get_refund, args: {refund_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.refund[id]"}
  refund_ids:
    description: All the refunds of a payment.
    of: {payment_id: string}
    schema: {type: array, items: {type: string}}
    from: [{tool: list_refunds, value: result.ids}]
  incident:
    description: A service failure, whom it affected and who has been credited for it.
    of: {id: string}
    schema: {type: object, properties: {credit_per_customer_cap: *number,
      affected_customer_ids: *texts, credited_customer_ids: *texts}}
    from:
      - {tool: get_incident, args: {incident_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.incident[id]"}
  order_line:
    description: One item of an order.
    of: {id: string}
    schema: {type: object, properties: {status: *text, product_id: *text, shipment_id: *text,
      final_sale: *flag, defect_confirmed: *flag}}
    from:
      - {tool: get_order_line, args: {line_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.order_line[id]"}
  shipment:
    description: A parcel, its contents and its progress.
    of: {id: string}
    schema: {type: object, properties: {status: *text, product_ids: *texts, weight_kg: *number,
      delivered_at: *time}}
    from:
      - {tool: get_shipment, args: {shipment_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.shipment[id]"}
  carrier_service:
    description: What a carrier's service will take.
    of: {id: string}
    schema: {type: object, properties: {max_weight_kg: *number, accepted_hazmat_classes: *texts}}
    from:
      - {tool: get_carrier_service, args: {service_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.carrier_service[id]"}
  product:
    description: A product in the catalog. Its id is its SKU.
    of: {id: string}
    schema: {type: object, properties: {status: *text, category_id: *text, price: *number,
      unit_cost: *number, minimum_advertised_price: *number, backordered_units: *whole,
      return_window_days: *whole, hazmat_class: *text, under_recall: *flag}}
    from:
      - {tool: get_product, args: {sku: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.product[id]"}
  subscription:
    description: A customer's repeat delivery of a product.
    of: {id: string}
    schema: {type: object, properties: {status: *text}}
    from:
      - {tool: get_subscription, args: {subscription_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.subscription[id]"}
  subscription_ids:
    description: All the subscriptions to a product.
    of: {product_id: string}
    schema: {type: array, items: {type: string}}
    from: [{tool: list_subscriptions, value: result.ids}]
  seller:
    description: A marketplace seller's standing and funds.
    of: {id: string}
    schema: {type: object, properties: {
      tier: {type: string, enum: [starter, standard, professional, premier]}, kyc_status: *text,
      holds: {type: array, x-complete: true}, balance: *number, reserve: *number}}
    from:
      - {tool: get_seller, args: {seller_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.seller[id]"}
  offer:
    description: A marketplace seller's offer of a product.
    of: {id: string}
    schema: {type: object, properties: {status: *text, seller_id: *text, product_id: *text,
      condition: *text}}
    from:
      - {tool: get_offer, args: {offer_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.offer[id]"}
  category:
    description: A category's terms for sellers.
    of: {id: string}
    schema: {type: object, properties: {allowed_conditions: *texts,
      minimum_seller_tier: {type: string, enum: [starter, standard, professional, premier]}}}
    from:
      - {tool: get_category, args: {category_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.category[id]"}
  payout:
    description: A payout to a marketplace seller.
    of: {id: string}
    schema: {type: object, properties: {status: *text, amount: *number, seller_id: *text,
      method_id: *text}}
    from:
      - {tool: get_payout, args: {payout_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.payout[id]"}
  payout_method:
    description: A bank account that a seller has added.
    of: {id: string}
    schema: {type: object, properties: {added_at: *time}}
    from:
      - {tool: get_payout_method, args: {method_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.payout_method[id]"}

# One file serves agents that hold any subset of these tools.
commits:
  apply_coupon:
    let:
      purchase: order(args.order_id)
      terms: coupon(args.coupon_id)
      earlier_uses: >-
        redemption_ids(purchase.customer_id).filter(id, redemption(id).coupon_id == args.coupon_id)
    rules:
      awaiting_payment:
        require: purchase.status == 'awaiting_payment'
        message: A coupon can be applied only to an order that is awaiting payment.
      no_coupon_yet:
        require: size(purchase.coupon_ids) == 0
        message: The order already has a coupon.
      not_expired:
        require: clock <= timestamp(terms.expires_at)
        message: The coupon has expired.
      segment_eligible:
        require: customer(purchase.customer_id).segment in terms.eligible_segments
        message: The coupon is not offered to this customer's segment.
      uses_left:
        require: size(earlier_uses) < terms.uses_per_customer
        message: The customer has used this coupon as often as it allows.
    changes: [order(args.order_id), redemption_ids(purchase.customer_id)]
  release_order:
    let: {purchase: order(args.order_id), charge: payment(purchase.payment_id)}
    rules:
      in_review:
        require: purchase.status == 'in_review'
        message: Only an order that is in review can be released.
      total_authorized:
        require: purchase.total <= charge.authorized_amount
        message: The order's total is more than its payment authorized.
      risk_acceptable:
        require: purchase.risk_level in ['low', 'moderate']
          || (purchase.risk_level == 'elevated' && charge.three_d_secure == 'authenticated')
        message: The risk may be at most moderate, or elevated with 3-D Secure authentication.
    changes: [order(args.order_id), payment(purchase.payment_id), order_line, shipment]
  buy_shipping_label:
    let: {parcel: shipment(args.shipment_id), service: carrier_service(args.service_id)}
    rules:
      packed:
        require: parcel.status == 'packed'
        message: A label can be bought only for a packed shipment.
      within_weight:
        require: parcel.weight_kg <= service.max_weight_kg
        message: The shipment is too heavy for this service.
      hazmat_accepted:
        require: parcel.product_ids.all(sku, product(sku).hazmat_class == 'none'
          || product(sku).hazmat_class in service.accepted_hazmat_classes)
        message: The shipment holds hazardous goods of a class that this service does not accept.
    changes: [shipment(args.shipment_id)]
  authorize_return:
    let:
      line: order_line(args.line_id)
      delivered_at: timestamp(shipment(line.shipment_id).delivered_at)
      window: duration(string(product(line.product_id).return_window_days * 24) + 'h')
    rules:
      delivered:
        require: line.status == 'delivered'
        message: Only a delivered order line can be returned.
      not_final_sale:
        require: "!line.final_sale"
        message: A final sale cannot be returned, even if it is defective.
      in_window_or_defective:
        require: line.defect_confirmed || clock - delivered_at <= window
        message: The return window has closed, and no defect has been confirmed.
    changes: [order_line(args.line_id), refund_ids]
  refund_payment:
    let:
      charge: payment(args.payment_id)
      refunded: refund_ids(args.payment_id).map(id, refund(id))
        .filter(other, other.status in ['pending', 'succeeded'])
    rules:
      positive_amount: {require: args.amount > 0, message: The amount must be greater than zero.}
      no_chargeback:
        require: "!charge.chargeback_open"
        message: The payment has an open chargeback, so a refund could repay it twice.
      within_captured:
        require: sum(refunded.map(other, other.amount) + [args.amount]) <= charge.captured_amount
        message: With the pending and succeeded refunds, this would pass the captured amount.
      refunded_once:
        require: "!history.refund_payment.exists(p, p.args.payment_id == args.payment_id)"
        message: This payment has already been refunded in this conversation.
    changes: [payment(args.payment_id), refund_ids(args.payment_id)]
  grant_store_credit:
    let: {failure: incident(args.incident_id)}
    rules:
      customers_named_once:
        require: size(args.customer_ids) > 0
          && size(args.customer_ids.distinct()) == size(args.customer_ids)
        message: Name at least one customer, and none twice.
      positive_amount: {require: args.amount > 0, message: The amount must be greater than zero.}
      within_cap:
        require: args.amount <= failure.credit_per_customer_cap
        message: The amount is over the incident's cap on credit per customer.
      all_affected:
        require: args.customer_ids.all(id, id in failure.affected_customer_ids)
        message: One of the customers was not affected by this incident.
      none_credited:
        require: args.customer_ids.all(id, !(id in failure.credited_customer_ids))
        message: One of the customers has already been credited for this incident.
      none_flagged:
        require: args.customer_ids.all(id, !customer(id).refund_abuse_flag)
        message: One of the customers is flagged for refund abuse.
    changes: [incident(args.incident_id), customer]
  mark_down_price:
    let: {item: product(args.sku)}
    rules:
      lowers_price:
        require: args.price < item.price
        message: The new price must be lower than the current one.
      keeps_margin:
        require: args.price >= sum([item.unit_cost, item.unit_cost / 4.0])
        message: The new price must be at least 1.25 times the product's unit cost.
      respects_advertised_minimum:
        require: args.price >= item.minimum_advertised_price
        message: The new price is below the product's minimum advertised price.
    changes: [product(args.sku)]
  discontinue_product:
    let: {item: product(args.sku)}
    rules:
      product_active:
        require: item.status == 'active'
        message: Only an active product can be discontinued.
      no_backorders:
        require: item.backordered_units == 0
        message: Customers are still waiting for backordered units of the product.
      subscriptions_ended:
        require: >-
          subscription_ids(args.sku).all(id, subscription(id).status in ['canceled', 'expired'])
        message: A subscription to the product is neither canceled nor expired.
    changes: [product(args.sku), subscription, offer]
  publish_offer:
    let:
      listing: offer(args.offer_id)
      item: product(listing.product_id)
      terms: category(item.category_id)
      rank: "{'starter': 1, 'standard': 2, 'professional': 3, 'premier': 4}"
    rules:
      offer_submitted:
        require: listing.status == 'submitted'
        message: Only a submitted offer can be published.
      not_recalled: {require: "!item.under_recall", message: The product is under recall.}
      condition_allowed:
        require: listing.condition in terms.allowed_conditions
        message: The product's category does not allow offers in this condition.
      seller_tier_high_enough:
        require: rank[seller(listing.seller_id).tier] >= rank[terms.minimum_seller_tier]
        message: The seller's tier is below the minimum for the product's category.
    changes: [offer(args.offer_id)]
  release_payout:
    let:
      request: payout(args.payout_id)
      payee: seller(request.seller_id)
      method_added_at: timestamp(payout_method(request.method_id).added_at)
    rules:
      payout_requested:
        require: request.status == 'requested'
        message: Only a requested payout can be released.
      kyc_verified:
        require: payee.kyc_status == 'verified'
        message: The seller has not passed KYC verification.
      no_holds: {require: size(payee.holds) == 0, message: The seller's account has a hold on it.}
      keeps_reserve:
        require: sum([request.amount, payee.reserve]) <= payee.balance
        message: The payout is more than the seller's balance less their reserve.
      method_seasoned:
        require: clock - method_added_at >= duration('120h')
        message: The payout's bank account was added less than 120 hours ago.
    changes: [payout(args.payout_id), seller(request.seller_id)]
