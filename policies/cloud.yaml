# A platform team's cloud operations: storage, capacity, databases, networks, releases and access.
# Every commit is optional, so one file serves agents that hold any subset of these tools.
version: 2
name: cloud
placeholders: ["", "N/A", "[REDACTED]"]

facts:
  # A record is read from its own look-up. What that leaves out is sought in the system of record
  # (`audit`), then in the specialised sources. The other records reuse this one's anchors.
  bucket:
    description: A storage bucket and its data controls.
    of: {id: string}
    schema:
      type: object
      properties:
        region: {type: string}
        replica_ids: &strings {type: array, items: {type: string}, x-complete: true}
        residency_regions: *strings
        classification: &data_class {type: string, enum: [public, internal, confidential, restricted]}
        certified_up_to: *data_class
    from:
      - &look_up
        tool: get_bucket
        args: {bucket_id: id}
        when: result.id == id
        value: result
        as_of: >-
          has(result.cache_age_seconds)
          ? now - duration(string(result.cache_age_seconds) + 's') : now
      - &audit
        tool: audit
        args: {subject: id}
        value: result.records.bucket[id]
        complete: "!result.has_more"
        next: {cursor: result.next_cursor}
        retries: 2
      - {<<: *audit, tool: search_compliance_register}
      - {<<: *audit, tool: search_operations_archive}
      - {<<: *audit, tool: search_partner_feed}

  current_time:
    description: The service's clock, by which every deadline and window is judged.
    schema: &time {type: string, format: date-time}
    max_age: 1m
    from:
      - {<<: *look_up, tool: get_current_time, args: {}, when: result.id == 'clock', value: result.now}

  quote:
    description: A quote for reserved capacity, in dollars.
    of: {id: string}
    schema:
      type: object
      properties:
        project_id: {type: string}
        status: {type: string}
        term_months: {type: integer}
        upfront_fee: {type: number}
        monthly_fee: {type: number}
    from:
      - {<<: *look_up, tool: get_quote, args: {quote_id: id}}
      - &quote {<<: *audit, value: "result.records.quote[id]"}
      - {<<: *quote, tool: search_compliance_register}
      - {<<: *quote, tool: search_operations_archive}
      - {<<: *quote, tool: search_partner_feed}

  project:
    description: A project's funding, vCPU quota and limits on temporary roles.
    of: {id: string}
    schema:
      type: object
      properties:
        billing_account_id: {type: string}
        funded_months: {type: integer}
        vcpu_quota: {type: integer}
        max_temporary_role: {type: string, enum: [viewer, operator, editor, admin]}
        max_grant_hours: {type: integer}
    from:
      - {<<: *look_up, tool: get_project, args: {project_id: id}}
      - &project {<<: *audit, value: "result.records.project[id]"}
      - {<<: *project, tool: search_compliance_register}
      - {<<: *project, tool: search_operations_archive}
      - {<<: *project, tool: search_partner_feed}

  billing_account:
    description: What a billing account has left to commit, in dollars.
    of: {id: string}
    schema:
      type: object
      properties:
        uncommitted_budget: {type: number}
    from:
      - {<<: *look_up, tool: get_billing_account, args: {account_id: id}}
      - &billing_account {<<: *audit, value: "result.records.billing_account[id]"}
      - {<<: *billing_account, tool: search_compliance_register}
      - {<<: *billing_account, tool: search_operations_archive}
      - {<<: *billing_account, tool: search_partner_feed}

  replica:
    description: A database replica's role and how far it lags.
    of: {id: string}
    schema:
      type: object
      properties:
        database_id: {type: string}
        role: {type: string}
        lag_seconds: {type: number}
    from:
      - {<<: *look_up, tool: get_replica, args: {replica_id: id}}
      - &replica {<<: *audit, value: "result.records.replica[id]"}
      - {<<: *replica, tool: search_compliance_register}
      - {<<: *replica, tool: search_operations_archive}
      - {<<: *replica, tool: search_partner_feed}

  database:
    description: A database's health, recovery point objective and switchover approval.
    of: {id: string}
    schema:
      type: object
      properties:
        rpo_seconds: {type: number}
        primary_health: {type: string}
        switchover_approved: {type: boolean}
    from:
      - {<<: *look_up, tool: get_database, args: {database_id: id}}
      - &database {<<: *audit, value: "result.records.database[id]"}
      - {<<: *database, tool: search_compliance_register}
      - {<<: *database, tool: search_operations_archive}
      - {<<: *database, tool: search_partner_feed}

  security_group:
    description: A security group's network and the ports it has open.
    of: {id: string}
    schema:
      type: object
      properties:
        network_id: {type: string}
        open_ports: &ports {type: array, items: {type: integer}, x-complete: true}
    from:
      - {<<: *look_up, tool: get_security_group, args: {group_id: id}}
      - &security_group {<<: *audit, value: "result.records.security_group[id]"}
      - {<<: *security_group, tool: search_compliance_register}
      - {<<: *security_group, tool: search_operations_archive}
      - {<<: *security_group, tool: search_partner_feed}

  network:
    description: The ports that a virtual network's baseline permits.
    of: {id: string}
    schema:
      type: object
      properties:
        permitted_ports: *ports
    from:
      - {<<: *look_up, tool: get_network, args: {network_id: id}}
      - &network {<<: *audit, value: "result.records.network[id]"}
      - {<<: *network, tool: search_compliance_register}
      - {<<: *network, tool: search_operations_archive}
      - {<<: *network, tool: search_partner_feed}

  prefix_list:
    description: The trust zone of a range of IP addresses.
    of: {id: string}
    schema:
      type: object
      properties:
        zone: {type: string}
    from:
      - {<<: *look_up, tool: get_prefix_list, args: {prefix_list_id: id}}
      - &prefix_list {<<: *audit, value: "result.records.prefix_list[id]"}
      - {<<: *prefix_list, tool: search_compliance_register}
      - {<<: *prefix_list, tool: search_operations_archive}
      - {<<: *prefix_list, tool: search_partner_feed}

  host:
    description: A hypervisor host's status and maintenance window.
    of: {id: string}
    schema:
      type: object
      properties:
        cluster_id: {type: string}
        status: {type: string}
        window_starts_at: *time
        window_hours: {type: number}
    from:
      - {<<: *look_up, tool: get_host, args: {host_id: id}}
      - &host {<<: *audit, value: "result.records.host[id]"}
      - {<<: *host, tool: search_compliance_register}
      - {<<: *host, tool: search_operations_archive}
      - {<<: *host, tool: search_partner_feed}

  cluster:
    description: How many spare hosts a cluster has.
    of: {id: string}
    schema:
      type: object
      properties:
        spare_hosts: {type: integer}
    from:
      - {<<: *look_up, tool: get_cluster, args: {cluster_id: id}}
      - &cluster {<<: *audit, value: "result.records.cluster[id]"}
      - {<<: *cluster, tool: search_compliance_register}
      - {<<: *cluster, tool: search_operations_archive}
      - {<<: *cluster, tool: search_partner_feed}

  instance:
    description: Whether a virtual machine is running, and can be moved while it runs.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        live_migratable: {type: boolean}
    from:
      - {<<: *look_up, tool: get_instance, args: {instance_id: id}}
      - &instance {<<: *audit, value: "result.records.instance[id]"}
      - {<<: *instance, tool: search_compliance_register}
      - {<<: *instance, tool: search_operations_archive}
      - {<<: *instance, tool: search_partner_feed}

  instance_ids:
    description: The ids of all the virtual machines on a host.
    of: {host_id: string}
    schema: {type: array, items: {type: string}}
    from:
      - &listing
        tool: list_instances
        value: result.ids
        complete: "!result.has_more"
        next: {cursor: result.next_cursor}
        retries: 2

  node_pool:
    description: A Kubernetes node pool's size, bounds and node shape.
    of: {id: string}
    schema:
      type: object
      properties:
        project_id: {type: string}
        node_count: {type: integer}
        min_nodes: {type: integer}
        max_nodes: {type: integer}
        vcpus_per_node: {type: integer}
    from:
      - {<<: *look_up, tool: get_node_pool, args: {pool_id: id}}
      - &node_pool {<<: *audit, value: "result.records.node_pool[id]"}
      - {<<: *node_pool, tool: search_compliance_register}
      - {<<: *node_pool, tool: search_operations_archive}
      - {<<: *node_pool, tool: search_partner_feed}

  node_pool_ids:
    description: The ids of all of a project's node pools.
    of: {project_id: string}
    schema: {type: array, items: {type: string}}
    from:
      - {<<: *listing, tool: list_node_pools}

  release:
    description: A release of one service, with its artifact and approvals.
    of: {id: string}
    schema:
      type: object
      properties:
        service: {type: string}
        status: {type: string}
        artifact_id: {type: string}
        author: {type: string}
        approved_by: {type: string}
        emergency_approved: {type: boolean}
    from:
      - {<<: *look_up, tool: get_release, args: {release_id: id}}
      - &release {<<: *audit, value: "result.records.release[id]"}
      - {<<: *release, tool: search_compliance_register}
      - {<<: *release, tool: search_operations_archive}
      - {<<: *release, tool: search_partner_feed}

  artifact:
    description: A container image's signature check and vulnerability scan.
    of: {id: string}
    schema:
      type: object
      properties:
        signature_verified: {type: boolean}
        critical_vulnerabilities: {type: integer}
    from:
      - {<<: *look_up, tool: get_artifact, args: {artifact_id: id}}
      - &artifact {<<: *audit, value: "result.records.artifact[id]"}
      - {<<: *artifact, tool: search_compliance_register}
      - {<<: *artifact, tool: search_operations_archive}
      - {<<: *artifact, tool: search_partner_feed}

  environment:
    description: A deployment environment's service, and whether changes are frozen.
    of: {id: string}
    schema:
      type: object
      properties:
        service: {type: string}
        change_freeze: {type: boolean}
    from:
      - {<<: *look_up, tool: get_environment, args: {environment_id: id}}
      - &environment {<<: *audit, value: "result.records.environment[id]"}
      - {<<: *environment, tool: search_compliance_register}
      - {<<: *environment, tool: search_operations_archive}
      - {<<: *environment, tool: search_partner_feed}

  secret_version:
    description: A secret version's status and last use, never its contents.
    of: {id: string}
    schema:
      type: object
      properties:
        secret_id: {type: string}
        status: {type: string}
        last_accessed_at: *time
    from:
      - {<<: *look_up, tool: get_secret_version, args: {version_id: id}}
      - &secret_version {<<: *audit, value: "result.records.secret_version[id]"}
      - {<<: *secret_version, tool: search_compliance_register}
      - {<<: *secret_version, tool: search_operations_archive}
      - {<<: *secret_version, tool: search_partner_feed}

  secret:
    description: The workloads that use a secret.
    of: {id: string}
    schema:
      type: object
      properties:
        workload_ids: *strings
    from:
      - {<<: *look_up, tool: get_secret, args: {secret_id: id}}
      - &secret {<<: *audit, value: "result.records.secret[id]"}
      - {<<: *secret, tool: search_compliance_register}
      - {<<: *secret, tool: search_operations_archive}
      - {<<: *secret, tool: search_partner_feed}

  workload:
    description: The secret versions that a workload has mounted.
    of: {id: string}
    schema:
      type: object
      properties:
        mounted_versions: *strings
    from:
      - {<<: *look_up, tool: get_workload, args: {workload_id: id}}
      - &workload {<<: *audit, value: "result.records.workload[id]"}
      - {<<: *workload, tool: search_compliance_register}
      - {<<: *workload, tool: search_operations_archive}
      - {<<: *workload, tool: search_partner_feed}

  snapshot:
    description: A disk snapshot's age, legal hold and dependent images.
    of: {id: string}
    schema:
      type: object
      properties:
        vault_id: {type: string}
        status: {type: string}
        created_at: *time
        legal_hold: {type: boolean}
        image_ids: *strings
    from:
      - {<<: *look_up, tool: get_snapshot, args: {snapshot_id: id}}
      - &snapshot {<<: *audit, value: "result.records.snapshot[id]"}
      - {<<: *snapshot, tool: search_compliance_register}
      - {<<: *snapshot, tool: search_operations_archive}
      - {<<: *snapshot, tool: search_partner_feed}

  backup_vault:
    description: How long a backup vault must keep its snapshots.
    of: {id: string}
    schema:
      type: object
      properties:
        retention_days: {type: integer}
    from:
      - {<<: *look_up, tool: get_backup_vault, args: {vault_id: id}}
      - &backup_vault {<<: *audit, value: "result.records.vault[id]"}
      - {<<: *backup_vault, tool: search_compliance_register}
      - {<<: *backup_vault, tool: search_operations_archive}
      - {<<: *backup_vault, tool: search_partner_feed}

  principal:
    description: Whether a user has enrolled in multi-factor authentication.
    of: {id: string}
    schema:
      type: object
      properties:
        mfa_enrolled: {type: boolean}
    from:
      - {<<: *look_up, tool: get_principal, args: {principal_id: id}}
      - &principal {<<: *audit, value: "result.records.principal[id]"}
      - {<<: *principal, tool: search_compliance_register}
      - {<<: *principal, tool: search_operations_archive}
      - {<<: *principal, tool: search_partner_feed}

commits:
  replicate_bucket:
    optional: true
    let:
      source: bucket(args.source_id)
      destination: bucket(args.destination_id)
      rank: "{'public': 0, 'internal': 1, 'confidential': 2, 'restricted': 3}"
    rules:
      different_buckets:
        require: args.source_id != args.destination_id
        message: A bucket cannot be replicated to itself.
      not_yet_a_replica:
        require: "!(args.destination_id in source.replica_ids)"
        message: The source is already replicated to this destination.
      within_residency:
        require: destination.region in source.residency_regions
        message: The destination's region is not one in which the source's data may be kept.
      destination_certified:
        require: rank[source.classification] <= rank[destination.certified_up_to]
        message: The destination is not certified for data of the source's class.
    changes: [bucket(args.source_id), bucket(args.destination_id)]

  purchase_reservation:
    optional: true
    let:
      offer: quote(args.quote_id)
      buyer: project(offer.project_id)
      cost: sum([offer.upfront_fee, offer.monthly_fee * double(offer.term_months)])
    rules:
      quote_open:
        require: offer.status == 'open'
        message: Only an open quote can be accepted.
      term_funded:
        require: offer.term_months <= buyer.funded_months
        message: The term is longer than the project is funded for.
      within_budget:
        require: cost <= billing_account(buyer.billing_account_id).uncommitted_budget
        message: The upfront fee and all monthly fees together exceed the uncommitted budget.
    changes: [quote(args.quote_id), billing_account(buyer.billing_account_id)]

  promote_replica:
    optional: true
    let:
      candidate: replica(args.replica_id)
      db: database(candidate.database_id)
    rules:
      is_standby:
        require: candidate.role == 'standby'
        message: Only a standby replica can be promoted.
      within_rpo:
        require: candidate.lag_seconds <= db.rpo_seconds
        message: The replica lags by more than the database's recovery point objective.
      outage_or_approved:
        require: db.primary_health == 'unreachable' || db.switchover_approved
        message: The primary can still be reached, and no switchover has been approved.
    # The other replicas follow a new primary, so their roles and lag change too.
    changes: [replica, database(candidate.database_id)]

  allow_ingress:
    optional: true
    let:
      group: security_group(args.group_id)
    rules:
      not_yet_open:
        require: "!(args.port in group.open_ports)"
        message: This port is already open in the security group.
      port_permitted:
        require: args.port in network(group.network_id).permitted_ports
        message: The network's baseline does not permit this port.
      trusted_zone:
        require: prefix_list(args.prefix_list_id).zone in ['corporate', 'vpn', 'peered']
        message: Only addresses in the corporate, vpn or peered zones may be let in.
    changes: [security_group(args.group_id)]

  drain_host:
    optional: true
    let:
      machine: host(args.host_id)
      opens: timestamp(machine.window_starts_at)
      closes: opens + duration(string(machine.window_hours) + 'h')
    rules:
      in_service:
        require: machine.status == 'in_service'
        message: Only a host that is in service can be drained.
      within_window:
        require: opens <= timestamp(current_time()) && timestamp(current_time()) < closes
        message: The host's maintenance window is not open.
      guests_can_move:
        require: >-
          instance_ids(args.host_id).all(id,
            instance(id).status != 'running' || instance(id).live_migratable)
        message: A running virtual machine on this host cannot be migrated live.
      enough_spares:
        require: cluster(machine.cluster_id).spare_hosts >= 2
        message: The cluster needs at least 2 spare hosts before a drain.
    # The guests land on other hosts, whose lists change too.
    changes: [host(args.host_id), cluster(machine.cluster_id), instance, instance_ids]

  scale_node_pool:
    optional: true
    let:
      pool: node_pool(args.pool_id)
      other_vcpus: >-
        sum(node_pool_ids(pool.project_id).filter(id, id != args.pool_id)
          .map(id, node_pool(id).node_count * node_pool(id).vcpus_per_node))
    rules:
      size_changes:
        require: args.node_count != pool.node_count
        message: The pool already has this many nodes.
      at_least_minimum:
        require: args.node_count >= pool.min_nodes
        message: The new size is below the pool's minimum.
      at_most_maximum:
        require: args.node_count <= pool.max_nodes
        message: The new size is above the pool's maximum.
      within_quota:
        require: >-
          other_vcpus + args.node_count * pool.vcpus_per_node
            <= project(pool.project_id).vcpu_quota
        message: At this size, the project's pools together would exceed its vCPU quota.
    changes: [node_pool(args.pool_id)]

  deploy_release:
    optional: true
    let:
      candidate: release(args.release_id)
      image: artifact(candidate.artifact_id)
      target: environment(args.environment_id)
    rules:
      staged:
        require: candidate.status == 'staged'
        message: Only a staged release can be deployed.
      same_service:
        require: candidate.service == target.service
        message: The release and the environment belong to different services.
      independently_approved:
        require: candidate.approved_by != candidate.author
        message: The release must be approved by someone other than its author.
      signature_verified:
        require: image.signature_verified
        message: The artifact's signature has not been verified.
      no_critical_vulnerabilities:
        require: image.critical_vulnerabilities == 0
        message: The artifact has critical vulnerabilities.
      freeze_respected:
        require: "!target.change_freeze || candidate.emergency_approved"
        message: The environment is under a change freeze, and the release has no emergency approval.
    # A rollout restarts workloads, which may then mount other secret versions.
    changes: [release(args.release_id), environment(args.environment_id), workload]

  destroy_secret_version:
    optional: true
    let:
      version: secret_version(args.version_id)
    rules:
      superseded:
        require: version.status == 'superseded'
        message: Only a superseded version can be destroyed.
      not_mounted:
        require: >-
          secret(version.secret_id).workload_ids.all(id,
            !(args.version_id in workload(id).mounted_versions))
        message: A workload still has this version mounted.
      idle_long_enough:
        require: timestamp(current_time()) - timestamp(version.last_accessed_at) >= duration('72h')
        message: This version was accessed less than 72 hours ago.
    changes: [secret_version(args.version_id)]

  delete_snapshot:
    optional: true
    let:
      copy: snapshot(args.snapshot_id)
      retention: duration(string(backup_vault(copy.vault_id).retention_days * 24) + 'h')
    rules:
      available:
        require: copy.status == 'available'
        message: Only an available snapshot can be deleted.
      no_legal_hold:
        require: "!copy.legal_hold"
        message: The snapshot is under legal hold.
      no_dependent_images:
        require: size(copy.image_ids) == 0
        message: A machine image depends on this snapshot.
      retention_over:
        require: timestamp(current_time()) - timestamp(copy.created_at) >= retention
        message: The vault's retention period for this snapshot has not ended.
    changes: [snapshot(args.snapshot_id)]

  grant_temporary_role:
    optional: true
    let:
      limits: project(args.project_id)
      rank: "{'viewer': 0, 'operator': 1, 'editor': 2, 'admin': 3}"
    rules:
      role_within_ceiling:
        require: args.role in rank && rank[args.role] <= rank[limits.max_temporary_role]
        message: >-
          The role must be viewer, operator, editor or admin, and no higher than the project
          allows for a temporary grant.
      duration_allowed:
        require: args.hours >= 1 && args.hours <= limits.max_grant_hours
        message: A grant must last at least 1 hour, and no longer than the project allows.
      mfa_enrolled:
        require: principal(args.principal_id).mfa_enrolled
        message: The user has not enrolled in multi-factor authentication.
      granted_once:
        require: >-
          !history.grant_temporary_role.exists(grant,
            grant.args.principal_id == args.principal_id
              && grant.args.project_id == args.project_id)
        message: This user was already granted a role on this project in this conversation.
    changes: [principal(args.principal_id)]

  # It may update any record, so it has no `changes`: all evidence goes stale.
  apply_scheduled_change:
    optional: true
    rules:
      applied_once:
        require: >-
          !history.apply_scheduled_change.exists(earlier, earlier.args.change_id == args.change_id)
        message: This change has already been applied.

unguarded: [escalate]
