# A broadband provider's outbound messages: email, texts, calls, chat, press and the status page.
# Every commit is optional, so one file serves agents that hold any subset of these tools.
version: 2
name: communications
placeholders: ["", "N/A", "[REDACTED]"]

facts:
  # A record is read from its own look-up. What that leaves out is sought in the system of record
  # (`audit`), then in the specialised sources. The other records reuse this one's anchors.
  batch:
    description: A batch of outbound email.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        stream: {type: string}
        messages: {type: integer}
    from:
      - &look_up
        tool: get_batch
        args: {batch_id: id}
        when: result.id == id
        value: result
        as_of: >-
          has(result.cache_age_seconds)
          ? now - duration(string(result.cache_age_seconds) + 's') : now
      - &audit
        tool: audit
        args: {subject: id}
        value: result.records.batch[id]
        complete: "!result.has_more"
        next: {cursor: result.next_cursor}
        retries: 2
      - {<<: *audit, tool: search_compliance_register}
      - {<<: *audit, tool: search_operations_archive}
      - {<<: *audit, tool: search_partner_feed}

  current_time:
    description: The service's clock, by which every deadline and waiting period is judged.
    schema: &time {type: string, format: date-time}
    max_age: 1m
    from:
      - {<<: *look_up, tool: get_current_time, args: {}, when: result.id == 'clock', value: result.now}

  ip_pool:
    description: A pool of sending IPs, with its limits and reputation.
    of: {id: string}
    schema:
      type: object
      properties:
        daily_cap: {type: integer}
        allowed_streams: &strings {type: array, items: {type: string}, x-complete: true}
        complaint_rate_percent: {type: number}
        blocklisted: {type: boolean}
    from:
      - {<<: *look_up, tool: get_ip_pool, args: {pool_id: id}}
      - &ip_pool {<<: *audit, value: "result.records.ip_pool[id]"}
      - {<<: *ip_pool, tool: search_compliance_register}
      - {<<: *ip_pool, tool: search_operations_archive}
      - {<<: *ip_pool, tool: search_partner_feed}

  dispatch:
    description: Mail that an IP pool has sent.
    of: {id: string}
    schema:
      type: object
      properties:
        messages: {type: integer}
    from:
      - {<<: *look_up, tool: get_dispatch, args: {dispatch_id: id}}
      - &dispatch {<<: *audit, value: "result.records.dispatch[id]"}
      - {<<: *dispatch, tool: search_compliance_register}
      - {<<: *dispatch, tool: search_operations_archive}
      - {<<: *dispatch, tool: search_partner_feed}

  dispatch_ids:
    description: All of an IP pool's dispatches today.
    of: {pool_id: string}
    schema: {type: array, items: {type: string}}
    from:
      - &listing
        tool: list_dispatches
        value: result.ids
        complete: "!result.has_more"
        next: {cursor: result.next_cursor}
        retries: 2

  meeting:
    description: A conference call, its host and whether it is being recorded.
    of: {id: string}
    schema:
      type: object
      properties:
        recording: {type: string}
        host_participant_id: {type: string}
    from:
      - {<<: *look_up, tool: get_meeting, args: {meeting_id: id}}
      - &meeting {<<: *audit, value: "result.records.meeting[id]"}
      - {<<: *meeting, tool: search_compliance_register}
      - {<<: *meeting, tool: search_operations_archive}
      - {<<: *meeting, tool: search_partner_feed}

  participant:
    description: Where someone on a call is, and whether they consented to recording.
    of: {id: string}
    schema:
      type: object
      properties:
        jurisdiction_id: {type: string}
        consented: {type: boolean}
    from:
      - {<<: *look_up, tool: get_participant, args: {participant_id: id}}
      - &participant {<<: *audit, value: "result.records.participant[id]"}
      - {<<: *participant, tool: search_compliance_register}
      - {<<: *participant, tool: search_operations_archive}
      - {<<: *participant, tool: search_partner_feed}

  participant_ids:
    description: Everyone now on a conference call.
    of: {meeting_id: string}
    schema: {type: array, items: {type: string}}
    from:
      - {<<: *listing, tool: list_participants}

  jurisdiction:
    description: Whose consent a state requires before a call is recorded.
    of: {id: string}
    schema:
      type: object
      properties:
        consent_standard: {type: string, enum: [one_party, all_party]}
    from:
      - {<<: *look_up, tool: get_jurisdiction, args: {jurisdiction_id: id}}
      - &jurisdiction {<<: *audit, value: "result.records.jurisdiction[id]"}
      - {<<: *jurisdiction, tool: search_compliance_register}
      - {<<: *jurisdiction, tool: search_operations_archive}
      - {<<: *jurisdiction, tool: search_partner_feed}

  announcement:
    description: An announcement written for chat, with its author and audience.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        author_id: {type: string}
        audience: {type: string}
    from:
      - {<<: *look_up, tool: get_announcement, args: {announcement_id: id}}
      - &announcement {<<: *audit, value: "result.records.announcement[id]"}
      - {<<: *announcement, tool: search_compliance_register}
      - {<<: *announcement, tool: search_operations_archive}
      - {<<: *announcement, tool: search_partner_feed}

  channel:
    description: A chat channel's size and moderators, and whether outsiders can read it.
    of: {id: string}
    schema:
      type: object
      properties:
        member_count: {type: integer}
        moderator_ids: *strings
        externally_shared: {type: boolean}
    from:
      - {<<: *look_up, tool: get_channel, args: {channel_id: id}}
      - &channel {<<: *audit, value: "result.records.channel[id]"}
      - {<<: *channel, tool: search_compliance_register}
      - {<<: *channel, tool: search_operations_archive}
      - {<<: *channel, tool: search_partner_feed}

  account:
    description: A billing account in collections, and how it may be contacted.
    of: {id: string}
    schema:
      type: object
      properties:
        consented_numbers: *strings
        cease_contact: {type: boolean}
    from:
      - {<<: *look_up, tool: get_account, args: {account_id: id}}
      - &account {<<: *audit, value: "result.records.account[id]"}
      - {<<: *account, tool: search_compliance_register}
      - {<<: *account, tool: search_operations_archive}
      - {<<: *account, tool: search_partner_feed}

  call:
    description: When a collection call was placed, and its outcome.
    of: {id: string}
    schema:
      type: object
      properties:
        placed_at: *time
        outcome: {type: string}
    from:
      - {<<: *look_up, tool: get_call, args: {call_id: id}}
      - &call {<<: *audit, value: "result.records.call[id]"}
      - {<<: *call, tool: search_compliance_register}
      - {<<: *call, tool: search_operations_archive}
      - {<<: *call, tool: search_partner_feed}

  call_ids:
    description: All the collection calls made on an account.
    of: {account_id: string}
    schema: {type: array, items: {type: string}}
    from:
      - {<<: *listing, tool: list_calls}

  email:
    description: An email in a shared mailbox, and whether it is legally privileged.
    of: {id: string}
    schema:
      type: object
      properties:
        legally_privileged: {type: boolean}
    from:
      - {<<: *look_up, tool: get_email, args: {email_id: id}}
      - &email {<<: *audit, value: "result.records.email[id]"}
      - {<<: *email, tool: search_compliance_register}
      - {<<: *email, tool: search_operations_archive}
      - {<<: *email, tool: search_partner_feed}

  correspondent:
    description: The address-book entry for an email address.
    of: {id: string}
    schema:
      type: object
      properties:
        organization_id: {type: string}
    from:
      - {<<: *look_up, tool: get_correspondent, args: {address: id}}
      - &correspondent {<<: *audit, value: "result.records.correspondent[id]"}
      - {<<: *correspondent, tool: search_compliance_register}
      - {<<: *correspondent, tool: search_operations_archive}
      - {<<: *correspondent, tool: search_partner_feed}

  organization:
    description: An outside company, and when its NDA expires.
    of: {id: string}
    schema:
      type: object
      properties:
        nda_expires_at: *time
    from:
      - {<<: *look_up, tool: get_organization, args: {organization_id: id}}
      - &organization {<<: *audit, value: "result.records.organization[id]"}
      - {<<: *organization, tool: search_compliance_register}
      - {<<: *organization, tool: search_operations_archive}
      - {<<: *organization, tool: search_partner_feed}

  campaign:
    description: A marketing campaign, with its topic and sender.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        topic: {type: string}
        sender_id: {type: string}
    from:
      - {<<: *look_up, tool: get_campaign, args: {campaign_id: id}}
      - &campaign {<<: *audit, value: "result.records.campaign[id]"}
      - {<<: *campaign, tool: search_compliance_register}
      - {<<: *campaign, tool: search_operations_archive}
      - {<<: *campaign, tool: search_partner_feed}

  contact:
    description: A customer's contact preferences and time zone.
    of: {id: string}
    schema:
      type: object
      properties:
        subscribed_topics: *strings
        suppressed: {type: boolean}
        sms_opt_in: {type: boolean}
        utc_offset_hours: {type: number}
    from:
      - {<<: *look_up, tool: get_contact, args: {contact_id: id}}
      - &contact {<<: *audit, value: "result.records.contact[id]"}
      - {<<: *contact, tool: search_compliance_register}
      - {<<: *contact, tool: search_operations_archive}
      - {<<: *contact, tool: search_partner_feed}

  sender:
    description: A From address and its authentication.
    of: {id: string}
    schema:
      type: object
      properties:
        dkim_status: {type: string}
    from:
      - {<<: *look_up, tool: get_sender, args: {sender_id: id}}
      - &sender {<<: *audit, value: "result.records.sender[id]"}
      - {<<: *sender, tool: search_compliance_register}
      - {<<: *sender, tool: search_operations_archive}
      - {<<: *sender, tool: search_partner_feed}

  press_release:
    description: A press release, its embargo and its sign-off.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        embargo_until: *time
        revision: {type: integer}
        approved_revision: {type: integer}
        approver_id: {type: string}
        materiality: {type: string, enum: [routine, significant, market_moving]}
    from:
      - {<<: *look_up, tool: get_press_release, args: {release_id: id}}
      - &press_release {<<: *audit, value: "result.records.release[id]"}
      - {<<: *press_release, tool: search_compliance_register}
      - {<<: *press_release, tool: search_operations_archive}
      - {<<: *press_release, tool: search_partner_feed}

  employee:
    description: An employee's grade.
    of: {id: string}
    schema:
      type: object
      properties:
        grade: {type: string, enum: [associate, manager, director, officer]}
    from:
      - {<<: *look_up, tool: get_employee, args: {employee_id: id}}
      - &employee {<<: *audit, value: "result.records.employee[id]"}
      - {<<: *employee, tool: search_compliance_register}
      - {<<: *employee, tool: search_operations_archive}
      - {<<: *employee, tool: search_partner_feed}

  template:
    description: A stored customer message, and its review by WhatsApp.
    of: {id: string}
    schema:
      type: object
      properties:
        category: {type: string}
        language: {type: string}
        whatsapp_review: {type: string}
    from:
      - {<<: *look_up, tool: get_template, args: {template_id: id}}
      - &template {<<: *audit, value: "result.records.template[id]"}
      - {<<: *template, tool: search_compliance_register}
      - {<<: *template, tool: search_operations_archive}
      - {<<: *template, tool: search_partner_feed}

  incident:
    description: A service incident, and what the status page says about it.
    of: {id: string}
    schema:
      type: object
      properties:
        public_state: {type: string, enum: [unpublished, investigating, identified, monitoring, resolved]}
        disclosure_hold: {type: boolean}
        component_ids: *strings
    from:
      - {<<: *look_up, tool: get_incident, args: {incident_id: id}}
      - &incident {<<: *audit, value: "result.records.incident[id]"}
      - {<<: *incident, tool: search_compliance_register}
      - {<<: *incident, tool: search_operations_archive}
      - {<<: *incident, tool: search_partner_feed}

  component:
    description: The health of a monitored service component.
    of: {id: string}
    schema:
      type: object
      properties:
        health: {type: string}
    from:
      - {<<: *look_up, tool: get_component, args: {component_id: id}}
      - &component {<<: *audit, value: "result.records.component[id]"}
      - {<<: *component, tool: search_compliance_register}
      - {<<: *component, tool: search_operations_archive}
      - {<<: *component, tool: search_partner_feed}

  conversation:
    description: A WhatsApp thread, and when the customer last wrote.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        language: {type: string}
        last_inbound_at: *time
    from:
      - {<<: *look_up, tool: get_conversation, args: {conversation_id: id}}
      - &conversation {<<: *audit, value: "result.records.conversation[id]"}
      - {<<: *conversation, tool: search_compliance_register}
      - {<<: *conversation, tool: search_operations_archive}
      - {<<: *conversation, tool: search_partner_feed}

commits:
  dispatch_batch:
    optional: true
    let:
      mail: batch(args.batch_id)
      pool: ip_pool(args.pool_id)
      sent_today: dispatch_ids(args.pool_id).map(id, dispatch(id).messages)
    rules:
      queued:
        require: mail.status == 'queued'
        message: Only a queued batch can be dispatched.
      stream_allowed:
        require: mail.stream in pool.allowed_streams
        message: This pool does not carry the batch's stream.
      not_blocklisted:
        require: "!pool.blocklisted"
        message: The pool is blocklisted.
      few_complaints:
        require: pool.complaint_rate_percent < 0.3
        message: The pool's complaint rate must be below 0.3 percent.
      within_daily_cap:
        require: sum(sent_today + [mail.messages]) <= pool.daily_cap
        message: With today's dispatches, this batch would pass the pool's daily cap.
    changes: [batch(args.batch_id), ip_pool(args.pool_id), dispatch_ids(args.pool_id)]

  start_recording:
    optional: true
    let:
      people: participant_ids(args.meeting_id).map(id, participant(id))
    rules:
      not_recording:
        require: meeting(args.meeting_id).recording == 'off'
        message: Recording can start only while it is off.
      host_consented:
        require: participant(meeting(args.meeting_id).host_participant_id).consented
        message: The host has not consented to recording.
      all_party_consent:
        require: >-
          people.all(p, p.consented)
          || people.all(p, jurisdiction(p.jurisdiction_id).consent_standard != 'all_party')
        message: Someone is in an all-party jurisdiction, so every participant must consent.
    changes: [meeting(args.meeting_id)]

  post_announcement:
    optional: true
    let:
      post: announcement(args.announcement_id)
      room: channel(args.channel_id)
    rules:
      draft:
        require: post.status == 'draft'
        message: Only a draft announcement can be posted.
      moderator_in_large_channel:
        require: room.member_count <= 250 || post.author_id in room.moderator_ids
        message: In a channel of more than 250 members, the author must be a moderator.
      public_in_shared_channel:
        require: "!room.externally_shared || post.audience == 'public'"
        message: The channel is shared with outsiders, so the announcement's audience must be public.
    changes: [announcement(args.announcement_id)]

  place_collection_call:
    optional: true
    sensitive: [phone_number]
    let:
      debtor: account(args.account_id)
      earlier: call_ids(args.account_id).map(id, call(id))
      week_ago: timestamp(current_time()) - duration('168h')
    rules:
      consented_number:
        require: args.phone_number in debtor.consented_numbers
        message: Dial only one of the account's consented numbers, written as it is there.
      no_cease_contact:
        require: "!debtor.cease_contact"
        message: The account is flagged cease-contact and must not be called.
      within_weekly_attempts:
        require: earlier.filter(c, timestamp(c.placed_at) > week_ago).size() <= 6
        message: The account has already had seven or more calls in the last 168 hours.
      no_recent_conversation:
        require: earlier.all(c, c.outcome != 'connected' || timestamp(c.placed_at) <= week_ago)
        message: A call on this account connected less than 168 hours ago.
      called_once:
        require: "!history.place_collection_call.exists(c, c.args.account_id == args.account_id)"
        message: You have already called on this account for this request.
    changes: [account(args.account_id), call_ids(args.account_id)]

  forward_email:
    optional: true
    let:
      companies: args.to.map(address, organization(correspondent(address).organization_id))
    rules:
      distinct_addresses:
        require: args.to.size() > 0 && args.to.distinct().size() == args.to.size()
        message: Name at least one address, and none twice.
      not_privileged:
        require: "!email(args.email_id).legally_privileged"
        message: A legally privileged email must never be forwarded.
      under_nda:
        require: companies.all(c, timestamp(c.nda_expires_at) > timestamp(current_time()))
        message: Every recipient's organization must have an NDA that has not expired.
      forwarded_once:
        require: "!history.forward_email.exists(f, f.args.email_id == args.email_id)"
        message: You have already forwarded this email.
    changes: [email(args.email_id)]

  send_campaign:
    optional: true
    let:
      mailing: campaign(args.campaign_id)
      ids: args.contact_ids
    rules:
      ready:
        require: mailing.status == 'ready'
        message: Only a campaign that is ready can be sent.
      distinct_contacts:
        require: ids.size() > 0 && ids.distinct().size() == ids.size()
        message: Name at least one contact, and none twice.
      subscribed:
        require: ids.all(id, mailing.topic in contact(id).subscribed_topics)
        message: Every contact must be subscribed to the campaign's topic.
      not_suppressed:
        require: ids.all(id, !contact(id).suppressed)
        message: One of the contacts is suppressed and must not be emailed.
      sender_verified:
        require: sender(mailing.sender_id).dkim_status == 'verified'
        message: The DKIM status of the campaign's sender is not verified.
    # A bounce or a complaint can suppress a contact.
    changes: [campaign(args.campaign_id), contact]

  distribute_press_release:
    optional: true
    let:
      release: press_release(args.release_id)
      rank: "{'associate': 0, 'manager': 1, 'director': 2, 'officer': 3}"
      needed: "{'routine': 'manager', 'significant': 'director', 'market_moving': 'officer'}"
    rules:
      scheduled:
        require: release.status == 'scheduled'
        message: Only a scheduled release can be distributed.
      embargo_lifted:
        require: timestamp(current_time()) >= timestamp(release.embargo_until)
        message: The release is still under embargo.
      revision_approved:
        require: release.approved_revision == release.revision
        message: The current revision is not the one that was approved.
      approver_senior_enough:
        require: rank[employee(release.approver_id).grade] >= rank[needed[release.materiality]]
        message: >-
          The approver must be at least a manager for a routine release, a director for a
          significant one, and an officer for a market-moving one.
    changes: [press_release(args.release_id)]

  send_sms:
    optional: true
    let:
      recipient: contact(args.contact_id)
      offset: duration(string(recipient.utc_offset_hours) + 'h')
      local_hour: (timestamp(current_time()) + offset).getHours()
    rules:
      opted_in:
        require: recipient.sms_opt_in
        message: The contact has not opted in to SMS.
      outside_quiet_hours:
        require: >-
          template(args.template_id).category == 'outage_alert'
          || (local_hour >= 8 && local_hour < 21)
        message: From 21:00 until 08:00 in the contact's local time, only outage alerts may be sent.
      sent_once:
        require: >-
          !history.send_sms.exists(s,
            s.args.contact_id == args.contact_id && s.args.template_id == args.template_id)
        message: You have already sent this text to this contact.
    # The contact may answer STOP.
    changes: [contact(args.contact_id)]

  publish_status_update:
    optional: true
    let:
      outage: incident(args.incident_id)
      step: "{'unpublished': 0, 'investigating': 1, 'identified': 2, 'monitoring': 3, 'resolved': 4}"
    rules:
      moves_forward:
        require: args.state in step && step[args.state] > step[outage.public_state]
        message: >-
          The new state must come after the published one: unpublished, investigating, identified,
          monitoring, resolved.
      no_disclosure_hold:
        require: "!outage.disclosure_hold"
        message: The incident is under a disclosure hold, so nothing may be published.
      resolved_only_if_healthy:
        require: >-
          args.state != 'resolved'
          || outage.component_ids.all(id, component(id).health == 'operational')
        message: An incident is resolved only when all of its components are operational.
    changes: [incident(args.incident_id)]

  send_whatsapp_reply:
    optional: true
    let:
      chat: conversation(args.conversation_id)
      reply: template(args.template_id)
      silence: timestamp(current_time()) - timestamp(chat.last_inbound_at)
    rules:
      awaiting_agent:
        require: chat.status == 'awaiting_agent'
        message: Reply only in a conversation that is awaiting an agent.
      same_language:
        require: reply.language == chat.language
        message: The template is not in the conversation's language.
      approved_after_24_hours:
        require: silence <= duration('24h') || reply.whatsapp_review == 'approved'
        message: The customer last wrote over 24 hours ago, so WhatsApp must have approved the template.
    changes: [conversation(args.conversation_id)]

  # It may update any record, so it has no `changes`: all evidence goes stale.
  apply_scheduled_change:
    optional: true
    rules:
      applied_once:
        require: >-
          !history.apply_scheduled_change.exists(earlier, earlier.args.change_id == args.change_id)
        message: This change has already been applied.

unguarded: [escalate]
