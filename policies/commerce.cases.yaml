# Run with: episem-guard test policies/commerce.yaml
version: 1

replies:
  clock: {tool: get_current_time, result: {id: clock, now: "2026-06-30T12:00:00Z"}}
  order:
    tool: get_order
    args: {order_id: ORD-1}
    result:
      id: ORD-1
      status: awaiting_payment
      customer_id: CUS-1
      payment_id: PMT-1
      coupon_ids: []
      total: 100.3
      risk_level: elevated
  customer:
    tool: get_customer
    args: {customer_id: CUS-1}
    result: {id: CUS-1, segment: consumer, refund_abuse_flag: false}
  payment:
    tool: get_payment
    args: {payment_id: PMT-1}
    result:
      id: PMT-1
      authorized_amount: 100.3
      captured_amount: 100.3
      three_d_secure: authenticated
      chargeback_open: false
  product:
    tool: get_product
    args: {sku: SKU-1}
    result:
      id: SKU-1
      status: active
      category_id: CAT-1
      price: 30
      unit_cost: 8.56
      minimum_advertised_price: 10.7
      backordered_units: 0
      return_window_days: 30
      hazmat_class: dry_ice
      under_recall: false
  shipment:
    tool: get_shipment
    args: {shipment_id: SHP-1}
    result:
      id: SHP-1
      status: packed
      product_ids: [SKU-1]
      weight_kg: 20
      delivered_at: "2026-05-31T12:00:00Z"
  seller:
    tool: get_seller
    args: {seller_id: SEL-1}
    result: {id: SEL-1, tier: standard, kyc_status: verified, holds: [], balance: 500, reserve: 50}

groups:
  applying a coupon:
    call: apply_coupon
    args: {order_id: ORD-1, coupon_id: SAVE10}
    replies:
      coupon:
        tool: get_coupon
        args: {coupon_id: SAVE10}
        result:
          id: SAVE10
          expires_at: "2026-06-30T12:00:00Z"
          eligible_segments: [consumer]
          uses_per_customer: 1
      list_redemptions: {args: {customer_id: CUS-1}, result: {ids: [RDM-1], has_more: false}}
      get_redemption: {args: {redemption_id: RDM-1}, result: {id: RDM-1, coupon_id: OTHER}}
    cases:
      at expiry: {expect: allow}
      paid: {set: {order.status: paid}, expect: deny, rule: awaiting_payment}
      a second coupon: {set: {order.coupon_ids: [OTHER]}, expect: deny, rule: no_coupon_yet}
      expired: {set: {clock.now: "2026-06-30T12:00:01Z"}, expect: deny, rule: not_expired}
      another segment: {set: {customer.segment: trade}, expect: deny, rule: segment_eligible}
      used up: {set: {get_redemption.coupon_id: SAVE10}, expect: deny, rule: uses_left}
      more uses to list: {set: {list_redemptions.has_more: true}, expect: unknown}

  releasing an order:
    call: release_order
    args: {order_id: ORD-1}
    set: {order.status: in_review}
    cases:
      elevated, but authenticated: {expect: allow}
      canceled: {set: {order.status: canceled}, expect: deny, rule: in_review}
      a cent over: {set: {order.total: 100.31}, expect: deny, rule: total_authorized}
      unauthenticated: {set: {payment.three_d_secure: failed}, expect: deny, rule: risk_acceptable}
      severe: {set: {order.risk_level: severe}, expect: deny, rule: risk_acceptable}

  buying a label:
    call: buy_shipping_label
    args: {shipment_id: SHP-1, service_id: AIR}
    replies:
      get_carrier_service:
        args: {service_id: AIR}
        result: {id: AIR, max_weight_kg: 20, accepted_hazmat_classes: [dry_ice]}
    cases:
      at the weight limit: {expect: allow}
      labeled: {set: {shipment.status: labeled}, expect: deny, rule: packed}
      too heavy: {set: {shipment.weight_kg: 20.1}, expect: deny, rule: within_weight}
      flammable: {set: {product.hazmat_class: flammable}, expect: deny, rule: hazmat_accepted}
      not hazardous: {set: {product.hazmat_class: none}, expect: allow}
      no class given: {omit: product.hazmat_class, expect: unknown, missing: product}

  authorizing a return:
    call: authorize_return
    args: {line_id: LIN-1}
    replies:
      line:
        tool: get_order_line
        args: {line_id: LIN-1}
        result:
          id: LIN-1
          status: delivered
          product_id: SKU-1
          shipment_id: SHP-1
          final_sale: false
          defect_confirmed: false
    cases:
      as the window closes: {expect: allow}
      returned: {set: {line.status: returned}, expect: deny, rule: delivered}
      a final sale: {set: {line.final_sale: true}, expect: deny, rule: not_final_sale}
      late: {set: {product.return_window_days: 29}, expect: deny, rule: in_window_or_defective}
      late, but defective:
        set: {product.return_window_days: 29, line.defect_confirmed: true}
        expect: allow

  refunding a payment:
    call: refund_payment
    args: {payment_id: PMT-1, amount: 40.1}
    replies:
      list_refunds: {args: {payment_id: PMT-1}, result: {ids: [REF-1], has_more: false}}
      get_refund: {args: {refund_id: REF-1}, result: {id: REF-1, status: pending, amount: 60.2}}
    cases:
      the rest, to the cent: {expect: allow}
      nothing: {set: {args.amount: 0.0}, expect: deny, rule: positive_amount}
      charged back: {set: {payment.chargeback_open: true}, expect: deny, rule: no_chargeback}
      a cent over: {set: {args.amount: 40.11}, expect: deny, rule: within_captured}
      after a failed refund: {set: {args.amount: 100.3, get_refund.status: failed}, expect: allow}
      a second refund:
        history: [{args: {payment_id: PMT-1, amount: 1.0}}]
        expect: deny
        rule: refunded_once

  granting store credit:
    call: grant_store_credit
    args: {incident_id: INC-1, customer_ids: [CUS-1], amount: 25.0}
    replies:
      incident:
        tool: get_incident
        args: {incident_id: INC-1}
        result:
          id: INC-1
          credit_per_customer_cap: 25
          affected_customer_ids: [CUS-1]
          credited_customer_ids: []
    cases:
      at the cap: {expect: allow}
      nobody: {set: {args.customer_ids: []}, expect: deny, rule: customers_named_once}
      twice: {set: {args.customer_ids: [CUS-1, CUS-1]}, expect: deny, rule: customers_named_once}
      negative: {set: {args.amount: -25.0}, expect: deny, rule: positive_amount}
      over the cap: {set: {args.amount: 25.01}, expect: deny, rule: within_cap}
      unaffected: {set: {incident.affected_customer_ids: [CUS-2]}, expect: deny, rule: all_affected}
      credited: {set: {incident.credited_customer_ids: [CUS-1]}, expect: deny, rule: none_credited}
      flagged: {set: {customer.refund_abuse_flag: true}, expect: deny, rule: none_flagged}

  marking down a price:
    call: mark_down_price
    args: {sku: SKU-1, price: 10.7}
    cases:
      to both floors: {expect: allow}
      unchanged: {set: {args.price: 30.0}, expect: deny, rule: lowers_price}
      under the margin: {set: {product.unit_cost: 8.57}, expect: deny, rule: keeps_margin}
      under the advertised minimum:
        set: {product.minimum_advertised_price: 11}
        expect: deny
        rule: respects_advertised_minimum

  discontinuing a product:
    call: discontinue_product
    args: {sku: SKU-1}
    replies:
      list_subscriptions: {args: {product_id: SKU-1}, result: {ids: [SUB-1], has_more: false}}
      get_subscription: {args: {subscription_id: SUB-1}, result: {id: SUB-1, status: expired}}
    cases:
      nobody is waiting: {expect: allow}
      discontinued: {set: {product.status: discontinued}, expect: deny, rule: product_active}
      backordered: {set: {product.backordered_units: 1}, expect: deny, rule: no_backorders}
      paused: {set: {get_subscription.status: paused}, expect: deny, rule: subscriptions_ended}

  publishing an offer:
    call: publish_offer
    args: {offer_id: OFR-1}
    replies:
      get_offer:
        args: {offer_id: OFR-1}
        result: {id: OFR-1, status: submitted, seller_id: SEL-1, product_id: SKU-1, condition: new}
      get_category:
        args: {category_id: CAT-1}
        result: {id: CAT-1, minimum_seller_tier: standard, allowed_conditions: [new]}
    cases:
      at the minimum tier: {expect: allow}
      a draft: {set: {get_offer.status: draft}, expect: deny, rule: offer_submitted}
      recalled: {set: {product.under_recall: true}, expect: deny, rule: not_recalled}
      used: {set: {get_offer.condition: used}, expect: deny, rule: condition_allowed}
      a starter: {set: {seller.tier: starter}, expect: deny, rule: seller_tier_high_enough}

  releasing a payout:
    call: release_payout
    args: {payout_id: PYT-1}
    replies:
      get_payout:
        args: {payout_id: PYT-1}
        result: {id: PYT-1, status: requested, amount: 450, seller_id: SEL-1, method_id: BA-1}
      get_payout_method:
        args: {method_id: BA-1}
        result: {id: BA-1, added_at: "2026-06-25T12:00:00Z"}
    cases:
      all but the reserve: {expect: allow}
      paid: {set: {get_payout.status: paid}, expect: deny, rule: payout_requested}
      unverified: {set: {seller.kyc_status: pending}, expect: deny, rule: kyc_verified}
      on hold: {set: {seller.holds: [tax]}, expect: deny, rule: no_holds}
      no word of holds: {omit: seller.holds, expect: unknown, missing: seller}
      into the reserve: {set: {get_payout.amount: 450.01}, expect: deny, rule: keeps_reserve}
      a new account: {set: {clock.now: "2026-06-30T11:59:59Z"}, expect: deny, rule: method_seasoned}

  applying a scheduled change:
    call: apply_scheduled_change
    args: {change_id: SCH-1}
    cases:
      once: {expect: allow}
      twice: {history: [{args: {change_id: SCH-1}}], expect: deny, rule: applied_once}
