# An engineering consultancy's documents: access, sharing, export, labels, storage and disposal.
version: 2
name: documents
extends: benchmark

facts:
  # What a record's own look-up leaves out is sought in `audit`, then in the specialised sources.
  document:
    description: A document's labels, location, owner and retention.
    of: {id: string}
    schema: {type: object, properties: {status: &text {type: string}, owner_id: *text,
      classification: {type: string, enum: [public, internal, confidential, restricted]},
      compartments: &texts {type: array, items: {type: string}, x-complete: true},
      source_ids: *texts, downgrade_approver_ids: *texts, control_id: *text, license_id: *text,
      client_id: *text, library_id: *text, folder_id: *text, size_mb: &number {type: number},
      checked_out: &flag {type: boolean}, dlp_scan: *text,
      archived_at: &time {type: string, format: date-time}, schedule_id: *text}}
    from:
      - {tool: get_document, args: {document_id: id}, when: result.id == id, value: result}
      - tools: &records
          [audit, search_compliance_register, search_operations_archive, search_partner_feed]
        args: {subject: id}
        value: "result.records.document[id]"
  user:
    description: The directory entry of an employee or a guest.
    of: {id: string}
    schema: {type: object, properties: {status: *text, serving_notice: *flag,
      clearance: {type: string, enum: [public, internal, confidential, restricted]},
      compartments: *texts, screening: *text, work_country: *text, bidder_id: *text,
      department: *text, manager_id: *text, hr_partner_for: *texts}}
    from:
      - {tool: get_user, args: {user_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.user[id]"}
  export:
    description: A user's request for a bulk download.
    of: {id: string}
    schema: {type: object, properties: {status: *text, user_id: *text, size_mb: *number}}
    from:
      - {tool: get_export, args: {export_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.export[id]"}
  export_ids:
    description: All of a user's bulk downloads this week.
    of: {user_id: string}
    schema: {type: array, items: {type: string}}
    from: [{tool: list_exports, value: result.ids}]
  device:
    description: Whose computer it is, and whether it meets the security baseline.
    of: {id: string}
    schema: {type: object, properties: {user_id: *text, compliance: *text}}
    from:
      - {tool: get_device, args: {device_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.device[id]"}
  export_control:
    description: The countries in which a category of technical data needs no license.
    of: {id: string}
    schema: {type: object, properties: {exempt_countries: *texts}}
    from:
      - {tool: get_export_control, args: {control_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.control[id]"}
  export_license:
    description: A license to export technology, and the users it names.
    of: {id: string}
    schema: {type: object, properties: {status: *text, user_ids: *texts}}
    from:
      - {tool: get_export_license, args: {license_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.license[id]"}
  group:
    description: A directory group and all its members.
    of: {id: string}
    schema: {type: object, properties: {member_ids: *texts}}
    from:
      - {tool: get_group, args: {group_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.group[id]"}
  data_room:
    description: A due-diligence data room and its terms of admission.
    of: {id: string}
    schema: {type: object, properties: {
      minimum_stage: {type: string, enum: [invited, nda_signed, shortlisted, exclusive]},
      seats_per_bidder: &whole {type: integer}}}
    from:
      - {tool: get_data_room, args: {room_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.data_room[id]"}
  bidder:
    description: How far a bidder has come in a sale.
    of: {id: string}
    schema: {type: object, properties: {
      stage: {type: string, enum: [invited, nda_signed, shortlisted, exclusive]}}}
    from:
      - {tool: get_bidder, args: {bidder_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.bidder[id]"}
  seat:
    description: One guest's admission to a data room.
    of: {id: string}
    schema: {type: object, properties: {status: *text, user_id: *text, bidder_id: *text}}
    from:
      - {tool: get_seat, args: {seat_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.seat[id]"}
  seat_ids:
    description: All of a data room's seats, for every bidder.
    of: {room_id: string}
    schema: {type: array, items: {type: string}}
    from: [{tool: list_seats, value: result.ids}]
  project:
    description: A client project, and the projects that conflict with it.
    of: {id: string}
    schema: {type: object, properties: {conflicting_project_ids: *texts}}
    from:
      - {tool: get_project, args: {project_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.project[id]"}
  assignment:
    description: A user's period of work on a project.
    of: {id: string}
    schema: {type: object, properties: {project_id: *text, ends_at: *time}}
    from:
      - {tool: get_assignment, args: {assignment_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.assignment[id]"}
  assignment_ids:
    description: All of a user's project assignments, past and present.
    of: {user_id: string}
    schema: {type: array, items: {type: string}}
    from: [{tool: list_assignments, value: result.ids}]
  client:
    description: A client's terms for where its data is kept and how it is encrypted.
    of: {id: string}
    schema: {type: object, properties: {allowed_regions: *texts, requires_own_key: *flag}}
    from:
      - {tool: get_client, args: {client_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.client[id]"}
  library:
    description: A document library's region, encryption and free space.
    of: {id: string}
    schema: {type: object, properties: {region: *text, encryption: *text, free_mb: *number}}
    from:
      - {tool: get_library, args: {library_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.library[id]"}
  personnel_file:
    description: Whom a personnel file is about, and whether it is sealed.
    of: {id: string}
    schema: {type: object, properties: {subject_id: *text, sealed: *flag}}
    from:
      - {tool: get_personnel_file, args: {file_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.personnel_file[id]"}
  folder:
    description: A folder's own sharing setting, and its parent.
    of: {id: string}
    schema: {type: object, properties: {link_sharing: *text, parent_id: *text}}
    from:
      - {tool: get_folder, args: {folder_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.folder[id]"}
  sharing_settings:
    description: The firm's limit on how long a public link lasts.
    schema: {type: object, properties: {max_link_days: *whole}}
    from:
      - {tool: get_sharing_settings, when: result.id == 'settings', value: result}
      - {tools: *records, args: {subject: "'settings'"}, value: result.records.settings.settings}
  retention_schedule:
    description: How long a class of records is kept.
    of: {id: string}
    schema: {type: object, properties: {retention_days: *whole}}
    from:
      - {tool: get_retention_schedule, args: {schedule_id: id}, when: result.id == id,
         value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.schedule[id]"}
  legal_hold:
    description: A legal hold and its custodians.
    of: {id: string}
    schema: {type: object, properties: {status: *text, custodian_ids: *texts}}
    from:
      - {tool: get_legal_hold, args: {hold_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.hold[id]"}
  legal_hold_ids:
    description: All the firm's legal holds, past and present.
    schema: {type: array, items: {type: string}}
    from: [{tool: list_legal_holds, value: result.ids}]

# One file serves agents that hold any subset of these tools.
commits:
  release_export:
    let:
      download: export(args.export_id)
      computer: device(args.device_id)
      delivered_mb: >-
        export_ids(download.user_id)
          .map(id, export(id).status == 'delivered' ? export(id).size_mb : 0.0)
      week_mb: sum(delivered_mb + [download.size_mb])
    rules:
      requested:
        require: download.status == 'requested'
        message: Only an export whose status is requested can be released.
      own_device:
        require: computer.user_id == download.user_id
        message: The device does not belong to the user who requested the export.
      device_compliant:
        require: computer.compliance == 'compliant'
        message: The device is not compliant.
      within_weekly_quota:
        require: week_mb <= 500 || (week_mb <= 5000 && !user(download.user_id).serving_notice)
        message: This export would take the user past their weekly download quota.
    changes: [export(args.export_id), export_ids(download.user_id)]
  grant_document_access:
    let:
      doc: document(args.document_id)
      reader: user(args.user_id)
      level: &levels "{'public': 0, 'internal': 1, 'confidential': 2, 'restricted': 3}"
    rules:
      grantable_role:
        require: args.role in ['viewer', 'commenter', 'editor']
        message: Grant only the role viewer, commenter or editor.
      cleared:
        require: level[reader.clearance] >= level[doc.classification]
        message: The user's clearance is below the document's classification.
      in_every_compartment:
        require: doc.compartments.all(name, name in reader.compartments)
        message: The user must belong to every one of the document's compartments.
      granted_once:
        require: >-
          !history.grant_document_access.exists(g,
            g.args.document_id == args.document_id && g.args.user_id == args.user_id)
        message: You have already given this user a role on this document.
    changes: [document(args.document_id)]
  share_with_group:
    let:
      doc: document(args.document_id)
      members: group(args.group_id).member_ids
      license: export_license(doc.license_id)
    rules:
      members_screened:
        require: members.all(id, user(id).screening == 'cleared')
        message: Every member of the group must have cleared sanctions screening.
      exempt_or_licensed:
        require: members.all(id,
            user(id).work_country in export_control(doc.control_id).exempt_countries
            || (license.status == 'valid' && id in license.user_ids))
        message: Every member must work in an exempt country or be named on a valid export license.
      shared_once:
        require: >-
          !history.share_with_group.exists(s,
            s.args.document_id == args.document_id && s.args.group_id == args.group_id)
        message: You have already shared this document with this group.
    changes: [document(args.document_id)]
  admit_to_data_room:
    let:
      room: data_room(args.room_id)
      bidder_id: user(args.user_id).bidder_id
      taken: seat_ids(args.room_id).map(id, seat(id))
      stage: "{'invited': 0, 'nda_signed': 1, 'shortlisted': 2, 'exclusive': 3}"
    rules:
      not_yet_seated:
        require: taken.all(s, s.user_id != args.user_id)
        message: The user already has a seat in this room, active or not.
      bidder_far_enough:
        require: stage[bidder(bidder_id).stage] >= stage[room.minimum_stage]
        message: The user's bidder has not reached the room's minimum stage.
      seat_available:
        require: taken.filter(s, s.bidder_id == bidder_id && s.status == 'active').size()
          < room.seats_per_bidder
        message: The bidder already has as many active seats as the room allows.
    changes: [seat_ids(args.room_id)]
  add_workspace_member:
    let:
      conflicts: project(args.project_id).conflicting_project_ids
      work: assignment_ids(args.user_id).map(id, assignment(id))
      cutoff: clock - duration('4320h')
    rules:
      active_user:
        require: user(args.user_id).status == 'active'
        message: Only an active user can be added to a workspace.
      cooled_off:
        require: work.all(a, !(a.project_id in conflicts) || timestamp(a.ends_at) <= cutoff)
        message: The user's work on a conflicting project must have ended at least 180 days ago.
      added_once:
        require: >-
          !history.add_workspace_member.exists(a,
            a.args.project_id == args.project_id && a.args.user_id == args.user_id)
        message: You have already added this user to this workspace.
    changes: [project(args.project_id), assignment_ids(args.user_id)]
  downgrade_document:
    let:
      doc: document(args.document_id)
      level: *levels
    rules:
      one_level_down:
        require: args.classification in level
          && level[args.classification] == level[doc.classification] - 1
        message: >-
          The new classification must be exactly one level lower: restricted, confidential,
          internal, public.
      no_higher_source:
        require: doc.source_ids.all(id,
          level[document(id).classification] <= level[args.classification])
        message: One of the document's sources is classified above the new level.
      two_approvers:
        require: doc.downgrade_approver_ids.filter(id, id != doc.owner_id).distinct().size() >= 2
        message: Two different users other than the owner must approve a downgrade.
      downgraded_once:
        require: "!history.downgrade_document.exists(d, d.args.document_id == args.document_id)"
        message: You have already downgraded this document.
    changes: [document(args.document_id)]
  move_to_library:
    let:
      doc: document(args.document_id)
      terms: client(doc.client_id)
      target: library(args.library_id)
    rules:
      another_library:
        require: doc.library_id != args.library_id
        message: The document is already in that library.
      not_checked_out: {require: "!doc.checked_out", message: The document is checked out.}
      region_allowed:
        require: target.region in terms.allowed_regions
        message: The client does not allow its documents in the library's region.
      own_key_if_required:
        require: "!terms.requires_own_key || target.encryption == 'customer_key'"
        message: The client requires a library that is encrypted with a customer key.
      enough_space:
        require: doc.size_mb <= target.free_mb
        message: The library does not have enough free space for the document.
    changes: [document(args.document_id), library(args.library_id), library(doc.library_id)]
  release_personnel_file:
    let: {file: personnel_file(args.file_id), employee: user(file.subject_id)}
    rules:
      not_sealed: {require: "!file.sealed", message: A sealed file must never be released.}
      entitled_reader:
        require: args.reader_id == employee.manager_id
          || args.reader_id == user(employee.manager_id).manager_id
          || employee.department in user(args.reader_id).hr_partner_for
        message: The reader must be the employee's manager, that manager's manager, or an HR partner
          for the employee's department.
      released_once:
        require: >-
          !history.release_personnel_file.exists(r,
            r.args.file_id == args.file_id && r.args.reader_id == args.reader_id)
        message: You have already released this file to this reader.
    changes: [personnel_file(args.file_id)]
  create_public_link:
    let:
      doc: document(args.document_id)
      # Folders nest at most three deep, and a top folder never inherits.
      home: folder(doc.folder_id)
      parent: folder(home.parent_id)
      top: folder(parent.parent_id)
      sharing: >-
        home.link_sharing != 'inherit' ? home.link_sharing
        : parent.link_sharing != 'inherit' ? parent.link_sharing
        : top.link_sharing
    rules:
      folder_allows_links:
        require: sharing == 'anyone'
        message: The folder's sharing setting, its own or inherited, does not allow public links.
      scan_clean:
        require: doc.dlp_scan == 'clean'
        message: The document's data-loss scan is not clean.
      lifetime_allowed:
        require: args.expires_in_days >= 1
          && args.expires_in_days <= sharing_settings().max_link_days
        message: A link must last at least 1 day, and no longer than the firm's maximum.
      linked_once:
        require: "!history.create_public_link.exists(l, l.args.document_id == args.document_id)"
        message: You have already created a link to this document.
    changes: [document(args.document_id)]
  destroy_record:
    let:
      doc: document(args.document_id)
      retention: duration(string(retention_schedule(doc.schedule_id).retention_days * 24) + 'h')
      holds: legal_hold_ids().map(id, legal_hold(id))
    rules:
      archived:
        require: doc.status == 'archived'
        message: Only an archived document can be destroyed.
      retention_over:
        require: clock >= timestamp(doc.archived_at) + retention
        message: The document's retention period has not ended.
      no_legal_hold:
        require: holds.all(h, h.status != 'active' || !(doc.owner_id in h.custodian_ids))
        message: The document's owner is a custodian under an active legal hold.
    changes: [document(args.document_id)]
