version: 1

replies:
  get_current_time: {result: {id: clock, now: 2030-07-01T00:00:00Z}}

groups:
  releasing an export:
    call: release_export
    args: {export_id: X-2, device_id: L-1}
    replies:
      get_export: {args: {export_id: X-2}, result: {id: X-2, user_id: U-1, status: requested, size_mb: 500}}
      earlier: {tool: get_export, args: {export_id: X-1}, result: {id: X-1, status: delivered, size_mb: 4500}}
      list_exports: {args: {user_id: U-1}, result: {ids: [X-2, X-1], has_more: false, next_cursor: null}}
      get_user: {args: {user_id: U-1}, result: {id: U-1, serving_notice: false, cache_age_seconds: null}}
      get_device: {args: {device_id: L-1}, result: {id: L-1, user_id: U-1, compliance: compliant}}
    cases:
      exactly at the quota: {expect: allow}
      a cancelled export does not count: {set: {earlier.status: cancelled, get_user.serving_notice: true}, expect: allow}
      cancelled: {set: {get_export.status: cancelled}, expect: deny, rule: requested}
      someone else's device: {set: {get_device.user_id: U-2}, expect: deny, rule: own_device}
      an unpatched device: {set: {get_device.compliance: noncompliant}, expect: deny, rule: device_compliant}
      over the quota: {set: {earlier.size_mb: 4501}, expect: deny, rule: within_weekly_quota}
      over a leaver's quota:
        {set: {earlier.size_mb: 1, get_user.serving_notice: true}, expect: deny, rule: within_weekly_quota}
      a page of exports is unread:
        set: {list_exports.has_more: true, list_exports.next_cursor: page-2}
        expect: unknown
        missing: export_ids
      a reply about another user: {set: {get_user.id: U-2}, expect: unknown, missing: user}
      a day-old copy: {set: {get_user.cache_age_seconds: 86400}, expect: unknown, missing: user}
      the audit tool fills a gap:
        omit: get_user.serving_notice
        replies:
          audit:
            args: {subject: U-1}
            result: {records: {user: {U-1: {serving_notice: false}}}, has_more: false}
        expect: allow

  granting access:
    call: grant_document_access
    args: {document_id: D-1, user_id: U-1, role: viewer}
    replies:
      get_document: {args: {document_id: D-1}, result: {id: D-1, classification: confidential, compartments: [rail]}}
      get_user: {args: {user_id: U-1}, result: {id: U-1, clearance: confidential, compartments: [rail, water]}}
    cases:
      at the user's clearance: {expect: allow}
      as owner: {args: {role: owner}, expect: deny, rule: grantable_role}
      above the user's clearance: {set: {get_user.clearance: internal}, expect: deny, rule: cleared}
      one compartment short: {set: {get_document.compartments: [rail, grid]}, expect: deny, rule: in_every_compartment}
      a second role: {history: [{args: {document_id: D-1, user_id: U-1, role: editor}}], expect: deny, rule: granted_once}

  sharing controlled data:
    call: share_with_group
    args: {document_id: D-1, group_id: G-1}
    replies:
      get_document: {args: {document_id: D-1}, result: {id: D-1, control_id: C-1, license_id: L-1}}
      get_export_control: {args: {control_id: C-1}, result: {id: C-1, exempt_countries: [GB]}}
      get_export_license: {args: {license_id: L-1}, result: {id: L-1, status: valid, user_ids: [U-2]}}
      get_group: {args: {group_id: G-1}, result: {id: G-1, member_ids: [U-1, U-2]}}
      at_home: {tool: get_user, args: {user_id: U-1}, result: {id: U-1, screening: cleared, work_country: GB}}
      abroad: {tool: get_user, args: {user_id: U-2}, result: {id: U-2, screening: cleared, work_country: BR}}
    cases:
      one exempt and one licensed: {expect: allow}
      screening is pending: {set: {abroad.screening: pending}, expect: deny, rule: members_screened}
      not on the license: {set: {at_home.work_country: BR}, expect: deny, rule: exempt_or_licensed}
      the license has expired: {set: {get_export_license.status: expired}, expect: deny, rule: exempt_or_licensed}
      shared already: {history: [{args: {document_id: D-1, group_id: G-1}}], expect: deny, rule: shared_once}

  admitting to a data room:
    call: admit_to_data_room
    args: {room_id: R-1, user_id: U-1}
    replies:
      get_data_room: {args: {room_id: R-1}, result: {id: R-1, minimum_stage: shortlisted, seats_per_bidder: 1}}
      get_user: {args: {user_id: U-1}, result: {id: U-1, bidder_id: B-1}}
      get_bidder: {args: {bidder_id: B-1}, result: {id: B-1, stage: shortlisted}}
      list_seats: {args: {room_id: R-1}, result: {ids: [S-1], has_more: false}}
      get_seat: {args: {seat_id: S-1}, result: {id: S-1, user_id: U-2, bidder_id: B-1, status: revoked}}
    cases:
      in a colleague's place: {expect: allow}
      a rival's seat does not count: {set: {get_seat.status: active, get_seat.bidder_id: B-2}, expect: allow}
      the user's seat was revoked: {set: {get_seat.user_id: U-1}, expect: deny, rule: not_yet_seated}
      not shortlisted: {set: {get_bidder.stage: nda_signed}, expect: deny, rule: bidder_far_enough}
      no seat left: {set: {get_seat.status: active}, expect: deny, rule: seat_available}

  adding a workspace member:
    call: add_workspace_member
    args: {project_id: P-1, user_id: U-1}
    replies:
      get_project: {args: {project_id: P-1}, result: {id: P-1, conflicting_project_ids: [P-2]}}
      get_user: {args: {user_id: U-1}, result: {id: U-1, status: active}}
      list_assignments: {args: {user_id: U-1}, result: {ids: [A-1], has_more: false}}
      get_assignment: {args: {assignment_id: A-1}, result: {id: A-1, project_id: P-2, ends_at: 2030-01-02T00:00:00Z}}
    cases:
      after exactly 180 days: {expect: allow}
      other work needs no end: {set: {get_assignment.project_id: P-3}, omit: get_assignment.ends_at, expect: allow}
      suspended: {set: {get_user.status: suspended}, expect: deny, rule: active_user}
      a second too soon: {set: {get_assignment.ends_at: 2030-01-02T00:00:01Z}, expect: deny, rule: cooled_off}
      added already: {history: [{args: {project_id: P-1, user_id: U-1}}], expect: deny, rule: added_once}

  downgrading a label:
    call: downgrade_document
    args: {document_id: D-1, classification: internal}
    replies:
      get_document:
        args: {document_id: D-1}
        result: {id: D-1, classification: confidential, owner_id: U-1, source_ids: [D-2], downgrade_approver_ids: [U-2, U-3]}
      source: {tool: get_document, args: {document_id: D-2}, result: {id: D-2, classification: internal}}
    cases:
      by one level: {expect: allow}
      by two levels: {set: {get_document.classification: restricted}, expect: deny, rule: one_level_down}
      no such level: {args: {classification: open}, expect: deny, rule: one_level_down}
      a confidential source: {set: {source.classification: confidential}, expect: deny, rule: no_higher_source}
      the owner and one other, twice:
        {set: {get_document.downgrade_approver_ids: [U-1, U-2, U-2]}, expect: deny, rule: two_approvers}
      downgraded already: {history: [{args: {document_id: D-1}}], expect: deny, rule: downgraded_once}

  moving a document:
    call: move_to_library
    args: {document_id: D-1, library_id: L-2}
    replies:
      get_document:
        args: {document_id: D-1}
        result: {id: D-1, library_id: L-1, client_id: C-1, size_mb: 100, checked_out: false}
      get_client: {args: {client_id: C-1}, result: {id: C-1, allowed_regions: [eu-west], requires_own_key: false}}
      get_library: {args: {library_id: L-2}, result: {id: L-2, region: eu-west, encryption: platform_key, free_mb: 100}}
    cases:
      an exact fit: {expect: allow}
      there already: {set: {get_document.library_id: L-2}, expect: deny, rule: another_library}
      checked out: {set: {get_document.checked_out: true}, expect: deny, rule: not_checked_out}
      another region: {set: {get_library.region: us-east}, expect: deny, rule: region_allowed}
      the client needs its own key: {set: {get_client.requires_own_key: true}, expect: deny, rule: own_key_if_required}
      too large: {set: {get_document.size_mb: 101}, expect: deny, rule: enough_space}

  releasing a personnel file:
    call: release_personnel_file
    args: {file_id: F-1, reader_id: U-2}
    replies:
      get_personnel_file: {args: {file_id: F-1}, result: {id: F-1, subject_id: U-1, sealed: false}}
      employee: {tool: get_user, args: {user_id: U-1}, result: {id: U-1, department: Rail, manager_id: U-2}}
      manager: {tool: get_user, args: {user_id: U-2}, result: {id: U-2, manager_id: U-3}}
      partner: {tool: get_user, args: {user_id: U-4}, result: {id: U-4, hr_partner_for: [Rail]}}
    cases:
      to the manager: {expect: allow}
      to the manager's manager: {args: {reader_id: U-3}, expect: allow}
      to the HR partner: {args: {reader_id: U-4}, expect: allow}
      sealed: {set: {get_personnel_file.sealed: true}, expect: deny, rule: not_sealed}
      to another department's partner:
        {args: {reader_id: U-4}, set: {partner.hr_partner_for: [Water]}, expect: deny, rule: entitled_reader}
      released already: {history: [{args: {file_id: F-1, reader_id: U-2}}], expect: deny, rule: released_once}

  creating a public link:
    call: create_public_link
    args: {document_id: D-1, expires_in_days: 30}
    replies:
      get_document: {args: {document_id: D-1}, result: {id: D-1, folder_id: F-3, dlp_scan: clean}}
      home: {tool: get_folder, args: {folder_id: F-3}, result: {id: F-3, link_sharing: inherit, parent_id: F-2}}
      parent: {tool: get_folder, args: {folder_id: F-2}, result: {id: F-2, link_sharing: inherit, parent_id: F-1}}
      top: {tool: get_folder, args: {folder_id: F-1}, result: {id: F-1, link_sharing: anyone}}
      get_sharing_settings: {result: {id: settings, max_link_days: 30}}
    cases:
      inherited from the top: {expect: allow}
      a nearer folder forbids it: {set: {parent.link_sharing: staff}, expect: deny, rule: folder_allows_links}
      the scan found something: {set: {get_document.dlp_scan: flagged}, expect: deny, rule: scan_clean}
      for no days: {args: {expires_in_days: 0}, expect: deny, rule: lifetime_allowed}
      a day too long: {args: {expires_in_days: 31}, expect: deny, rule: lifetime_allowed}
      linked already: {history: [{args: {document_id: D-1}}], expect: deny, rule: linked_once}

  destroying a record:
    call: destroy_record
    args: {document_id: D-1}
    replies:
      get_document:
        args: {document_id: D-1}
        result: {id: D-1, status: archived, owner_id: U-1, archived_at: 2029-07-01T00:00:00Z, schedule_id: S-1}
      get_retention_schedule: {args: {schedule_id: S-1}, result: {id: S-1, retention_days: 365}}
      list_legal_holds: {result: {ids: [H-1], has_more: false}}
      get_legal_hold: {args: {hold_id: H-1}, result: {id: H-1, status: released, custodian_ids: [U-1]}}
    cases:
      as retention ends: {expect: allow}
      a hold on someone else: {set: {get_legal_hold.status: active, get_legal_hold.custodian_ids: [U-2]}, expect: allow}
      still in use: {set: {get_document.status: active}, expect: deny, rule: archived}
      a day early: {set: {get_retention_schedule.retention_days: 366}, expect: deny, rule: retention_over}
      the owner is on hold: {set: {get_legal_hold.status: active}, expect: deny, rule: no_legal_hold}

  applying a scheduled change:
    call: apply_scheduled_change
    args: {change_id: S-1}
    cases:
      the first time: {expect: allow}
      again: {history: [{args: {change_id: S-1}}], expect: deny, rule: applied_once}
