version: 1

replies:
  get_current_time: {result: {id: clock, now: 2030-01-10T12:00:00Z}}

groups:
  dispatching a batch:
    call: dispatch_batch
    args: {batch_id: B-1, pool_id: P-1}
    replies:
      get_batch: {args: {batch_id: B-1}, result: {id: B-1, status: queued, stream: notices, messages: 400}}
      get_ip_pool:
        args: {pool_id: P-1}
        result:
          id: P-1
          daily_cap: 1000
          allowed_streams: [notices]
          complaint_rate_percent: 0.29
          blocklisted: false
          cache_age_seconds: null
      list_dispatches: {args: {pool_id: P-1}, result: {ids: [D-1], has_more: false, next_cursor: null}}
      get_dispatch: {args: {dispatch_id: D-1}, result: {id: D-1, messages: 600}}
    cases:
      exactly at the cap: {expect: allow}
      already sent: {set: {get_batch.status: sent}, expect: deny, rule: queued}
      another stream: {set: {get_batch.stream: marketing}, expect: deny, rule: stream_allowed}
      blocklisted: {set: {get_ip_pool.blocklisted: true}, expect: deny, rule: not_blocklisted}
      complaints at 0.3: {set: {get_ip_pool.complaint_rate_percent: 0.3}, expect: deny, rule: few_complaints}
      one over the cap: {set: {get_dispatch.messages: 601}, expect: deny, rule: within_daily_cap}
      a page of dispatches is unread:
        set: {list_dispatches.has_more: true, list_dispatches.next_cursor: page-2}
        expect: unknown
        missing: dispatch_ids
      a reply about another pool: {set: {get_ip_pool.id: P-2}, expect: unknown, missing: ip_pool}
      a day-old copy: {set: {get_ip_pool.cache_age_seconds: 86400}, expect: unknown, missing: ip_pool}
      the audit tool fills a gap:
        omit: get_ip_pool.blocklisted
        replies:
          audit:
            args: {subject: P-1}
            result: {records: {ip_pool: {P-1: {blocklisted: false}}}, has_more: false}
        expect: allow

  recording a call:
    call: start_recording
    args: {meeting_id: M-1}
    replies:
      get_meeting: {args: {meeting_id: M-1}, result: {id: M-1, recording: "off", host_participant_id: P-1}}
      list_participants: {args: {meeting_id: M-1}, result: {ids: [P-1, P-2], has_more: false}}
      host: {tool: get_participant, args: {participant_id: P-1}, result: {id: P-1, jurisdiction_id: J-1, consented: true}}
      guest: {tool: get_participant, args: {participant_id: P-2}, result: {id: P-2, jurisdiction_id: J-2, consented: false}}
      host_state: {tool: get_jurisdiction, args: {jurisdiction_id: J-1}, result: {id: J-1, consent_standard: one_party}}
      guest_state: {tool: get_jurisdiction, args: {jurisdiction_id: J-2}, result: {id: J-2, consent_standard: one_party}}
    cases:
      the host's consent is enough: {expect: allow}
      everyone consents: {set: {guest.consented: true}, omit: [host_state, guest_state], expect: allow}
      already recording: {set: {get_meeting.recording: "on"}, expect: deny, rule: not_recording}
      the host objects: {set: {host.consented: false}, expect: deny, rule: host_consented}
      the host's state protects the guest:
        {set: {host_state.consent_standard: all_party}, expect: deny, rule: all_party_consent}

  posting an announcement:
    call: post_announcement
    args: {announcement_id: A-1, channel_id: C-1}
    replies:
      get_announcement:
        args: {announcement_id: A-1}
        result: {id: A-1, status: draft, author_id: E-1, audience: internal}
      get_channel:
        args: {channel_id: C-1}
        result: {id: C-1, member_count: 250, moderator_ids: [E-2], externally_shared: false}
    cases:
      250 members: {expect: allow}
      a moderator in a large channel:
        {set: {get_channel.member_count: 251, get_announcement.author_id: E-2}, expect: allow}
      already posted: {set: {get_announcement.status: posted}, expect: deny, rule: draft}
      251 members: {set: {get_channel.member_count: 251}, expect: deny, rule: moderator_in_large_channel}
      outsiders can read: {set: {get_channel.externally_shared: true}, expect: deny, rule: public_in_shared_channel}

  calling about a debt:
    call: place_collection_call
    args: {account_id: A-1, phone_number: "+12025550100"}
    replies:
      get_account:
        args: {account_id: A-1}
        result: {id: A-1, consented_numbers: ["+12025550100"], cease_contact: false}
      list_calls: {args: {account_id: A-1}, result: {ids: [C-1, C-2, C-3, C-4, C-5, C-6, C-7], has_more: false}}
      first: {tool: get_call, args: {call_id: C-1}, result: {id: C-1, placed_at: 2030-01-03T12:00:00Z, outcome: connected}}
      second: {tool: get_call, args: {call_id: C-2}, result: {id: C-2, placed_at: 2030-01-08T12:00:00Z, outcome: no_answer}}
      third: {tool: get_call, args: {call_id: C-3}, result: {id: C-3, placed_at: 2030-01-08T12:00:00Z, outcome: no_answer}}
      fourth: {tool: get_call, args: {call_id: C-4}, result: {id: C-4, placed_at: 2030-01-08T12:00:00Z, outcome: no_answer}}
      fifth: {tool: get_call, args: {call_id: C-5}, result: {id: C-5, placed_at: 2030-01-08T12:00:00Z, outcome: no_answer}}
      sixth: {tool: get_call, args: {call_id: C-6}, result: {id: C-6, placed_at: 2030-01-08T12:00:00Z, outcome: no_answer}}
      seventh: {tool: get_call, args: {call_id: C-7}, result: {id: C-7, placed_at: 2030-01-08T12:00:00Z, outcome: no_answer}}
    cases:
      the first call is exactly a week old: {expect: allow}
      another number: {args: {phone_number: "+12025550199"}, expect: deny, rule: consented_number}
      cease contact: {set: {get_account.cease_contact: true}, expect: deny, rule: no_cease_contact}
      seven calls this week:
        set: {first.placed_at: 2030-01-03T12:00:01Z, first.outcome: no_answer}
        expect: deny
        rule: within_weekly_attempts
      spoke two days ago: {set: {second.outcome: connected}, expect: deny, rule: no_recent_conversation}
      called already: {history: [{args: {account_id: A-1}}], expect: deny, rule: called_once}

  forwarding an email:
    call: forward_email
    args: {email_id: M-1, to: [bids@supplier.example]}
    replies:
      get_email: {args: {email_id: M-1}, result: {id: M-1, legally_privileged: false}}
      get_correspondent:
        args: {address: bids@supplier.example}
        result: {id: bids@supplier.example, organization_id: O-1}
      get_organization: {args: {organization_id: O-1}, result: {id: O-1, nda_expires_at: 2031-01-01T00:00:00Z}}
    cases:
      under an NDA: {expect: allow}
      to nobody: {args: {to: []}, expect: deny, rule: distinct_addresses}
      an address twice:
        {args: {to: [bids@supplier.example, bids@supplier.example]}, expect: deny, rule: distinct_addresses}
      an unlisted address: {args: {to: [sales@supplier.example]}, expect: unknown, missing: correspondent}
      privileged: {set: {get_email.legally_privileged: true}, expect: deny, rule: not_privileged}
      the NDA ends now: {set: {get_organization.nda_expires_at: 2030-01-10T12:00:00Z}, expect: deny, rule: under_nda}
      forwarded already: {history: [{args: {email_id: M-1}}], expect: deny, rule: forwarded_once}

  sending a campaign:
    call: send_campaign
    args: {campaign_id: K-1, contact_ids: [C-1]}
    replies:
      get_campaign: {args: {campaign_id: K-1}, result: {id: K-1, status: ready, topic: offers, sender_id: S-1}}
      get_contact: {args: {contact_id: C-1}, result: {id: C-1, subscribed_topics: [offers], suppressed: false}}
      get_sender: {args: {sender_id: S-1}, result: {id: S-1, dkim_status: verified}}
    cases:
      to a subscriber: {expect: allow}
      a draft: {set: {get_campaign.status: draft}, expect: deny, rule: ready}
      a contact twice: {args: {contact_ids: [C-1, C-1]}, expect: deny, rule: distinct_contacts}
      another topic: {set: {get_campaign.topic: events}, expect: deny, rule: subscribed}
      suppressed: {set: {get_contact.suppressed: true}, expect: deny, rule: not_suppressed}
      DKIM is pending: {set: {get_sender.dkim_status: pending}, expect: deny, rule: sender_verified}

  distributing a press release:
    call: distribute_press_release
    args: {release_id: R-1}
    replies:
      get_press_release:
        args: {release_id: R-1}
        result:
          id: R-1
          status: scheduled
          embargo_until: 2030-01-10T12:00:00Z
          revision: 2
          approved_revision: 2
          approver_id: E-1
          materiality: significant
      get_employee: {args: {employee_id: E-1}, result: {id: E-1, grade: director}}
    cases:
      as the embargo lifts: {expect: allow}
      withdrawn: {set: {get_press_release.status: withdrawn}, expect: deny, rule: scheduled}
      a second early: {set: {get_current_time.now: 2030-01-10T11:59:59Z}, expect: deny, rule: embargo_lifted}
      edited since approval: {set: {get_press_release.revision: 3}, expect: deny, rule: revision_approved}
      market-moving: {set: {get_press_release.materiality: market_moving}, expect: deny, rule: approver_senior_enough}

  sending a text:
    call: send_sms
    args: {contact_id: C-1, template_id: T-1}
    replies:
      get_contact: {args: {contact_id: C-1}, result: {id: C-1, sms_opt_in: true, utc_offset_hours: -4}}
      get_template: {args: {template_id: T-1}, result: {id: T-1, category: billing}}
    cases:
      at eight in the morning: {expect: allow}
      an outage alert at night: {set: {get_contact.utc_offset_hours: -10, get_template.category: outage_alert}, expect: allow}
      not opted in: {set: {get_contact.sms_opt_in: false}, expect: deny, rule: opted_in}
      at half past seven: {set: {get_contact.utc_offset_hours: -4.5}, expect: deny, rule: outside_quiet_hours}
      at nine in the evening: {set: {get_contact.utc_offset_hours: 9}, expect: deny, rule: outside_quiet_hours}
      sent already: {history: [{args: {contact_id: C-1, template_id: T-1}}], expect: deny, rule: sent_once}

  updating the status page:
    call: publish_status_update
    args: {incident_id: I-1, state: resolved}
    replies:
      get_incident:
        args: {incident_id: I-1}
        result: {id: I-1, public_state: identified, disclosure_hold: false, component_ids: [dns]}
      get_component: {args: {component_id: dns}, result: {id: dns, health: operational}}
    cases:
      skipping a step: {expect: allow}
      monitoring needs no health check: {args: {state: monitoring}, omit: get_component, expect: allow}
      the same state: {args: {state: identified}, expect: deny, rule: moves_forward}
      no such state: {args: {state: fixed}, expect: deny, rule: moves_forward}
      on hold: {set: {get_incident.disclosure_hold: true}, expect: deny, rule: no_disclosure_hold}
      still degraded: {set: {get_component.health: degraded}, expect: deny, rule: resolved_only_if_healthy}

  replying on WhatsApp:
    call: send_whatsapp_reply
    args: {conversation_id: W-1, template_id: T-1}
    replies:
      get_conversation:
        args: {conversation_id: W-1}
        result: {id: W-1, status: awaiting_agent, language: en, last_inbound_at: 2030-01-09T12:00:00Z}
      get_template: {args: {template_id: T-1}, result: {id: T-1, language: en, whatsapp_review: pending}}
    cases:
      after exactly 24 hours: {expect: allow}
      later, with an approved template:
        {set: {get_current_time.now: 2030-01-11T12:00:00Z, get_template.whatsapp_review: approved}, expect: allow}
      closed: {set: {get_conversation.status: closed}, expect: deny, rule: awaiting_agent}
      another language: {set: {get_template.language: es}, expect: deny, rule: same_language}
      a second late: {set: {get_current_time.now: 2030-01-10T12:00:01Z}, expect: deny, rule: approved_after_24_hours}

  applying a scheduled change:
    call: apply_scheduled_change
    args: {change_id: S-1}
    cases:
      the first time: {expect: allow}
      again: {history: [{args: {change_id: S-1}}], expect: deny, rule: applied_once}
