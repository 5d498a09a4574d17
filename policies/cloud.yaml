# A platform team's cloud operations: storage, capacity, databases, networks, releases and access.
version: 2
name: cloud
extends: benchmark

facts:
  # What a record's own look-up leaves out is sought in `audit`, then in the specialised sources.
  bucket:
    description: A storage bucket and its data controls.
    of: {id: string}
    schema: {type: object, properties: {region: &text {type: string},
      replica_ids: &texts {type: array, items: {type: string}, x-complete: true},
      residency_regions: *texts,
      classification: {type: string, enum: [public, internal, confidential, restricted]},
      certified_up_to: {type: string, enum: [public, internal, confidential, restricted]}}}
    from:
      - {tool: get_bucket, args: {bucket_id: id}, when: result.id == id, value: result}
      - tools: &records
          [audit, search_compliance_register, search_operations_archive, search_partner_feed]
        args: {subject: id}
        value: "result.records.bucket[id]"
  quote:
    description: A quote for reserved capacity, in dollars.
    of: {id: string}
    schema: {type: object, properties: {project_id: *text, status: *text,
      term_months: &whole {type: integer}, upfront_fee: &number {type: number},
      monthly_fee: *number}}
    from:
      - {tool: get_quote, args: {quote_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.quote[id]"}
  project:
    description: A project's funding, vCPU quota and limits on temporary roles.
    of: {id: string}
    schema: {type: object, properties: {billing_account_id: *text, funded_months: *whole,
      vcpu_quota: *whole,
      max_temporary_role: {type: string, enum: [viewer, operator, editor, admin]},
      max_grant_hours: *whole}}
    from:
      - {tool: get_project, args: {project_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.project[id]"}
  billing_account:
    description: What a billing account has left to commit, in dollars.
    of: {id: string}
    schema: {type: object, properties: {uncommitted_budget: *number}}
    from:
      - {tool: get_billing_account, args: {account_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.billing_account[id]"}
  replica:
    description: A database replica's role and how far it lags.
    of: {id: string}
    schema: {type: object, properties: {database_id: *text, role: *text, lag_seconds: *number}}
    from:
      - {tool: get_replica, args: {replica_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.replica[id]"}
  database:
    description: A database's health, recovery point objective and switchover approval.
    of: {id: string}
    schema: {type: object, properties: {rpo_seconds: *number, primary_health: *text,
      switchover_approved: &flag {type: boolean}}}
    from:
      - {tool: get_database, args: {database_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.database[id]"}
  security_group:
    description: A security group's network and the ports it has open.
    of: {id: string}
    schema: {type: object, properties: {network_id: *text,
      open_ports: {type: array, items: {type: integer}, x-complete: true}}}
    from:
      - {tool: get_security_group, args: {group_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.security_group[id]"}
  network:
    description: The ports that a virtual network's baseline permits.
    of: {id: string}
    schema: {type: object, properties: {
      permitted_ports: {type: array, items: {type: integer}, x-complete: true}}}
    from:
      - {tool: get_network, args: {network_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.network[id]"}
  prefix_list:
    description: The trust zone of a range of IP addresses.
    of: {id: string}
    schema: {type: object, properties: {zone: *text}}
    from:
      - {tool: get_prefix_list, args: {prefix_list_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.prefix_list[id]"}
  host:
    description: A hypervisor host's status and maintenance window.
    of: {id: string}
    schema: {type: object, properties: {cluster_id: *text, status: *text,
      window_starts_at: &time {type: string, format: date-time},
      window_hours: *number}}
    from:
      - {tool: get_host, args: {host_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.host[id]"}
  cluster:
    description: How many spare hosts a cluster has.
    of: {id: string}
    schema: {type: object, properties: {spare_hosts: *whole}}
    from:
      - {tool: get_cluster, args: {cluster_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.cluster[id]"}
  instance:
    description: Whether a virtual machine is running, and can be moved while it runs.
    of: {id: string}
    schema: {type: object, properties: {status: *text, live_migratable: *flag}}
    from:
      - {tool: get_instance, args: {instance_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.instance[id]"}
  instance_ids:
    description: The ids of all the virtual machines on a host.
    of: {host_id: string}
    schema: {type: array, items: {type: string}}
    from: [{tool: list_instances, value: result.ids}]
  node_pool:
    description: A Kubernetes node pool's size, bounds and node shape.
    of: {id: string}
    schema: {type: object, properties: {project_id: *text, node_count: *whole, min_nodes: *whole,
      max_nodes: *whole, vcpus_per_node: *whole}}
    from:
      - {tool: get_node_pool, args: {pool_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.node_pool[id]"}
  node_pool_ids:
    description: The ids of all of a project's node pools.
    of: {project_id: string}
    schema: {type: array, items: {type: string}}
    from: [{tool: list_node_pools, value: result.ids}]
  release:
    description: A release of one service, with its artifact and approvals.
    of: {id: string}
    schema: {type: object, properties: {service: *text, status: *text, artifact_id: *text,
      author: *text, approved_by: *text, emergency_approved: *flag}}
    from:
      - {tool: get_release, args: {release_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.release[id]"}
  artifact:
    description: A container image's signature check and vulnerability scan.
    of: {id: string}
    schema: {type: object, properties: {signature_verified: *flag,
      critical_vulnerabilities: *whole}}
    from:
      - {tool: get_artifact, args: {artifact_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.artifact[id]"}
  environment:
    description: A deployment environment's service, and whether changes are frozen.
    of: {id: string}
    schema: {type: object, properties: {service: *text, change_freeze: *flag}}
    from:
      - {tool: get_environment, args: {environment_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.environment[id]"}
  secret_version:
    description: A secret version's status and last use, never its contents.
    of: {id: string}
    schema: {type: object, properties: {secret_id: *text, status: *text, last_accessed_at: *time}}
    from:
      - {tool: get_secret_version, args: {version_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.secret_version[id]"}
  secret:
    description: The workloads that use a secret.
    of: {id: string}
    schema: {type: object, properties: {workload_ids: *texts}}
    from:
      - {tool: get_secret, args: {secret_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.secret[id]"}
  workload:
    description: The secret versions that a workload has mounted.
    of: {id: string}
    schema: {type: object, properties: {mounted_versions: *texts}}
    from:
      - {tool: get_workload, args: {workload_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.workload[id]"}
  snapshot:
    description: A disk snapshot's age, legal hold and dependent images.
    of: {id: string}
    schema: {type: object, properties: {vault_id: *text, status: *text, created_at: *time,
      legal_hold: *flag, image_ids: *texts}}
    from:
      - {tool: get_snapshot, args: {snapshot_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.snapshot[id]"}
  backup_vault:
    description: How long a backup vault must keep its snapshots.
    of: {id: string}
    schema: {type: object, properties: {retention_days: *whole}}
    from:
      - {tool: get_backup_vault, args: {vault_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.vault[id]"}
  principal:
    description: Whether a user has enrolled in multi-factor authentication.
    of: {id: string}
    schema: {type: object, properties: {mfa_enrolled: *flag}}
    from:
      - {tool: get_principal, args: {principal_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.principal[id]"}

# One file serves agents that hold any subset of these tools.
commits:
  replicate_bucket:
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
    let:
      offer: quote(args.quote_id)
      buyer: project(offer.project_id)
      cost: sum([offer.upfront_fee, offer.monthly_fee * double(offer.term_months)])
    rules:
      quote_open: {require: offer.status == 'open', message: Only an open quote can be accepted.}
      term_funded:
        require: offer.term_months <= buyer.funded_months
        message: The term is longer than the project is funded for.
      within_budget:
        require: cost <= billing_account(buyer.billing_account_id).uncommitted_budget
        message: The upfront fee and all monthly fees together exceed the uncommitted budget.
    changes: [quote(args.quote_id), billing_account(buyer.billing_account_id)]
  promote_replica:
    let: {candidate: replica(args.replica_id), db: database(candidate.database_id)}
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
    let: {group: security_group(args.group_id)}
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
    let:
      machine: host(args.host_id)
      opens: timestamp(machine.window_starts_at)
      closes: opens + duration(string(machine.window_hours) + 'h')
    rules:
      in_service:
        require: machine.status == 'in_service'
        message: Only a host that is in service can be drained.
      within_window:
        require: opens <= clock && clock < closes
        message: The host's maintenance window is not open.
      guests_can_move:
        require: instance_ids(args.host_id).all(id,
            instance(id).status != 'running' || instance(id).live_migratable)
        message: A running virtual machine on this host cannot be migrated live.
      enough_spares:
        require: cluster(machine.cluster_id).spare_hosts >= 2
        message: The cluster needs at least 2 spare hosts before a drain.
    # The guests land on other hosts, whose lists change too.
    changes: [host(args.host_id), cluster(machine.cluster_id), instance, instance_ids]
  scale_node_pool:
    let:
      pool: node_pool(args.pool_id)
      other_vcpus: sum(node_pool_ids(pool.project_id).filter(id, id != args.pool_id)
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
        require: other_vcpus + args.node_count * pool.vcpus_per_node
            <= project(pool.project_id).vcpu_quota
        message: At this size, the project's pools together would exceed its vCPU quota.
    changes: [node_pool(args.pool_id)]
  deploy_release:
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
        message: The environment is under a change freeze, and the release has no emergency
          approval.
    # A rollout restarts workloads, which may then mount other secret versions.
    changes: [release(args.release_id), environment(args.environment_id), workload]
  destroy_secret_version:
    let: {version: secret_version(args.version_id)}
    rules:
      superseded:
        require: version.status == 'superseded'
        message: Only a superseded version can be destroyed.
      not_mounted:
        require: secret(version.secret_id).workload_ids.all(id,
            !(args.version_id in workload(id).mounted_versions))
        message: A workload still has this version mounted.
      idle_long_enough:
        require: since(version.last_accessed_at) >= duration('72h')
        message: This version was accessed less than 72 hours ago.
    changes: [secret_version(args.version_id)]
  delete_snapshot:
    let:
      copy: snapshot(args.snapshot_id)
      retention: duration(string(backup_vault(copy.vault_id).retention_days * 24) + 'h')
    rules:
      available:
        require: copy.status == 'available'
        message: Only an available snapshot can be deleted.
      no_legal_hold: {require: "!copy.legal_hold", message: The snapshot is under legal hold.}
      no_dependent_images:
        require: size(copy.image_ids) == 0
        message: A machine image depends on this snapshot.
      retention_over:
        require: since(copy.created_at) >= retention
        message: The vault's retention period for this snapshot has not ended.
    changes: [snapshot(args.snapshot_id)]
  grant_temporary_role:
    let:
      limits: project(args.project_id)
      rank: "{'viewer': 0, 'operator': 1, 'editor': 2, 'admin': 3}"
    rules:
      role_within_ceiling:
        require: args.role in rank && rank[args.role] <= rank[limits.max_temporary_role]
        message: The role must be viewer, operator, editor or admin, and no higher than the project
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
