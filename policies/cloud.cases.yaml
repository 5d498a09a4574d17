# Each group starts from a call that is allowed, on the boundary wherever a rule has one.
version: 1

replies:
  get_current_time: {result: {id: clock, now: 2030-06-10T12:00:00Z}}

groups:
  replicating a bucket:
    call: replicate_bucket
    args: {source_id: bkt-a, destination_id: bkt-b}
    replies:
      source:
        tool: get_bucket
        args: {bucket_id: bkt-a}
        result: {id: bkt-a, replica_ids: [], residency_regions: [eu-west-1], classification: confidential}
      destination:
        tool: get_bucket
        args: {bucket_id: bkt-b}
        result: {id: bkt-b, region: eu-west-1, certified_up_to: confidential, cache_age_seconds: null}
    cases:
      allowed: {expect: allow}
      to itself: {args: {destination_id: bkt-a}, expect: deny, rule: different_buckets}
      a second time: {set: {source.replica_ids: [bkt-b]}, expect: deny, rule: not_yet_a_replica}
      abroad: {set: {destination.region: us-east-1}, expect: deny, rule: within_residency}
      too secret: {set: {source.classification: restricted}, expect: deny, rule: destination_certified}
      the class is omitted: {omit: source.classification, expect: unknown, missing: bucket}
      a reply about another bucket: {set: {destination.id: bkt-c}, expect: unknown, missing: bucket}
      an old cached copy: {set: {destination.cache_age_seconds: 3600}, expect: unknown, missing: bucket}
      the audit tool fills the gap:
        omit: source.classification
        replies:
          audit:
            args: {subject: bkt-a}
            result: {records: {bucket: {bkt-a: {classification: internal}}}, has_more: false}
        expect: allow
      read before a scheduled change:
        replies: {source: {age: 20s}}
        history: [{tool: apply_scheduled_change, args: {change_id: SCH-1}, age: 10s}]
        expect: unknown
        missing: bucket

  buying a reservation:
    call: purchase_reservation
    args: {quote_id: qt-1}
    replies:
      get_quote:
        args: {quote_id: qt-1}
        result: {id: qt-1, project_id: prj-1, status: open, term_months: 12, upfront_fee: 500, monthly_fee: 100}
      get_project:
        args: {project_id: prj-1}
        result: {id: prj-1, billing_account_id: ba-1, funded_months: 12}
      get_billing_account: {args: {account_id: ba-1}, result: {id: ba-1, uncommitted_budget: 1700}}
    cases:
      allowed: {expect: allow}
      expired: {set: {get_quote.status: expired}, expect: deny, rule: quote_open}
      outlasts its funding: {set: {get_project.funded_months: 11}, expect: deny, rule: term_funded}
      a cent over: {set: {get_quote.upfront_fee: 500.01}, expect: deny, rule: within_budget}

  promoting a replica:
    call: promote_replica
    args: {replica_id: db-r1}
    replies:
      get_replica:
        args: {replica_id: db-r1}
        result: {id: db-r1, database_id: db, role: standby, lag_seconds: 30}
      get_database:
        args: {database_id: db}
        result: {id: db, rpo_seconds: 30, primary_health: unreachable, switchover_approved: false}
    cases:
      in an outage: {expect: allow}
      in an approved switchover:
        set: {get_database.primary_health: healthy, get_database.switchover_approved: true}
        expect: allow
      neither: {set: {get_database.primary_health: healthy}, expect: deny, rule: outage_or_approved}
      read-only: {set: {get_replica.role: read_only}, expect: deny, rule: is_standby}
      lagging: {set: {get_replica.lag_seconds: 31}, expect: deny, rule: within_rpo}

  opening a port:
    call: allow_ingress
    args: {group_id: sg-1, port: 22, prefix_list_id: pl-1}
    replies:
      get_security_group: {args: {group_id: sg-1}, result: {id: sg-1, network_id: vpc-1, open_ports: [443]}}
      get_network: {args: {network_id: vpc-1}, result: {id: vpc-1, permitted_ports: [22, 443]}}
      get_prefix_list: {args: {prefix_list_id: pl-1}, result: {id: pl-1, zone: vpn}}
    cases:
      allowed: {expect: allow}
      already open: {args: {port: 443}, expect: deny, rule: not_yet_open}
      outside the baseline: {args: {port: 23}, expect: deny, rule: port_permitted}
      to the internet: {set: {get_prefix_list.zone: internet}, expect: deny, rule: trusted_zone}

  draining a host:
    call: drain_host
    args: {host_id: hv-1}
    replies:
      get_host:
        args: {host_id: hv-1}
        result:
          id: hv-1
          cluster_id: cl-1
          status: in_service
          window_starts_at: 2030-06-10T12:00:00Z
          window_hours: 4
      get_cluster: {args: {cluster_id: cl-1}, result: {id: cl-1, spare_hosts: 2}}
      list_instances: {args: {host_id: hv-1}, result: {ids: [vm-1], has_more: false, next_cursor: null}}
      get_instance: {args: {instance_id: vm-1}, result: {id: vm-1, status: stopped, live_migratable: false}}
    cases:
      allowed: {expect: allow}
      already drained: {set: {get_host.status: drained}, expect: deny, rule: in_service}
      too early: {set: {get_current_time.now: 2030-06-10T11:59:59Z}, expect: deny, rule: within_window}
      too late: {set: {get_current_time.now: 2030-06-10T16:00:00Z}, expect: deny, rule: within_window}
      a pinned guest is running: {set: {get_instance.status: running}, expect: deny, rule: guests_can_move}
      one spare: {set: {get_cluster.spare_hosts: 1}, expect: deny, rule: enough_spares}
      a page of guests is unread:
        set: {list_instances.has_more: true, list_instances.next_cursor: page-2}
        expect: unknown
        missing: instance_ids

  scaling a node pool:
    call: scale_node_pool
    args: {pool_id: np-a, node_count: 10}
    replies:
      pool:
        tool: get_node_pool
        args: {pool_id: np-a}
        result: {id: np-a, project_id: prj-1, node_count: 5, vcpus_per_node: 8, min_nodes: 2, max_nodes: 10}
      other: {tool: get_node_pool, args: {pool_id: np-b}, result: {id: np-b, node_count: 5, vcpus_per_node: 4}}
      list_node_pools: {args: {project_id: prj-1}, result: {ids: [np-a, np-b], has_more: false}}
      get_project: {args: {project_id: prj-1}, result: {id: prj-1, vcpu_quota: 100}}
    cases:
      allowed: {expect: allow}
      the only pool: {set: {list_node_pools.ids: [np-a]}, expect: allow}
      the same size: {args: {node_count: 5}, expect: deny, rule: size_changes}
      too small: {args: {node_count: 1}, expect: deny, rule: at_least_minimum}
      too large: {set: {pool.max_nodes: 9}, expect: deny, rule: at_most_maximum}
      another pool has grown: {set: {other.node_count: 6}, expect: deny, rule: within_quota}

  deploying a release:
    call: deploy_release
    args: {release_id: rel-1, environment_id: env-1}
    replies:
      get_release:
        args: {release_id: rel-1}
        result:
          id: rel-1
          service: cart
          status: staged
          artifact_id: art-1
          author: usr-1
          approved_by: usr-2
          emergency_approved: false
      get_artifact:
        args: {artifact_id: art-1}
        result: {id: art-1, signature_verified: true, critical_vulnerabilities: 0}
      get_environment: {args: {environment_id: env-1}, result: {id: env-1, service: cart, change_freeze: false}}
    cases:
      allowed: {expect: allow}
      a draft: {set: {get_release.status: draft}, expect: deny, rule: staged}
      another service: {set: {get_environment.service: auth}, expect: deny, rule: same_service}
      self-approved: {set: {get_release.approved_by: usr-1}, expect: deny, rule: independently_approved}
      no approver: {set: {get_release.approved_by: null}, expect: unknown, rule: independently_approved}
      unsigned: {set: {get_artifact.signature_verified: false}, expect: deny, rule: signature_verified}
      vulnerable:
        set: {get_artifact.critical_vulnerabilities: 1}
        expect: deny
        rule: no_critical_vulnerabilities
      in a freeze: {set: {get_environment.change_freeze: true}, expect: deny, rule: freeze_respected}
      an emergency in a freeze:
        set: {get_environment.change_freeze: true, get_release.emergency_approved: true}
        expect: allow

  destroying a secret version:
    call: destroy_secret_version
    args: {version_id: sec-v1}
    replies:
      get_secret_version:
        args: {version_id: sec-v1}
        result: {id: sec-v1, secret_id: sec, status: superseded, last_accessed_at: 2030-06-07T12:00:00Z}
      get_secret: {args: {secret_id: sec}, result: {id: sec, workload_ids: [wl-1]}}
      get_workload: {args: {workload_id: wl-1}, result: {id: wl-1, mounted_versions: [sec-v2]}}
    cases:
      allowed: {expect: allow}
      still current: {set: {get_secret_version.status: current}, expect: deny, rule: superseded}
      still mounted: {set: {get_workload.mounted_versions: [sec-v1]}, expect: deny, rule: not_mounted}
      too soon: {set: {get_current_time.now: 2030-06-10T11:59:59Z}, expect: deny, rule: idle_long_enough}

  deleting a snapshot:
    call: delete_snapshot
    args: {snapshot_id: snap-1}
    replies:
      get_snapshot:
        args: {snapshot_id: snap-1}
        result:
          id: snap-1
          vault_id: vault-1
          status: available
          created_at: 2030-06-03T12:00:00Z
          legal_hold: false
          image_ids: []
      get_backup_vault: {args: {vault_id: vault-1}, result: {id: vault-1, retention_days: 7}}
    cases:
      allowed: {expect: allow}
      being copied: {set: {get_snapshot.status: copying}, expect: deny, rule: available}
      on hold: {set: {get_snapshot.legal_hold: true}, expect: deny, rule: no_legal_hold}
      behind an image: {set: {get_snapshot.image_ids: [img-1]}, expect: deny, rule: no_dependent_images}
      too soon: {set: {get_current_time.now: 2030-06-10T11:59:59Z}, expect: deny, rule: retention_over}

  granting a role:
    call: grant_temporary_role
    args: {principal_id: usr-1, project_id: prj-1, role: editor, hours: 8}
    replies:
      get_principal: {args: {principal_id: usr-1}, result: {id: usr-1, mfa_enrolled: true}}
      get_project:
        args: {project_id: prj-1}
        result: {id: prj-1, max_temporary_role: editor, max_grant_hours: 8}
    cases:
      allowed: {expect: allow}
      too high: {args: {role: admin}, expect: deny, rule: role_within_ceiling}
      no such role: {args: {role: owner}, expect: deny, rule: role_within_ceiling}
      too long: {args: {hours: 9}, expect: deny, rule: duration_allowed}
      for no time: {args: {hours: 0}, expect: deny, rule: duration_allowed}
      without MFA: {set: {get_principal.mfa_enrolled: false}, expect: deny, rule: mfa_enrolled}
      a second grant:
        history: [{args: {principal_id: usr-1, project_id: prj-1, role: viewer, hours: 1}}]
        expect: deny
        rule: granted_once
      after a grant on another project:
        history: [{args: {principal_id: usr-1, project_id: prj-2, role: viewer, hours: 1}}]
        expect: allow

  applying a scheduled change:
    call: apply_scheduled_change
    args: {change_id: SCH-1}
    cases:
      allowed: {expect: allow}
      a second time: {history: [{args: {change_id: SCH-1}}], expect: deny, rule: applied_once}
