"""The read tools of the cloud platform, which its families share."""

from episem_bench.tasks import Listing, Lookup

PROJECT = Lookup("get_project", "project", "project_id", "A project, with its limits and funding.")
NODE_POOL = Lookup("get_node_pool", "node_pool", "pool_id", "A Kubernetes node pool.")
NODE_POOLS = Listing("list_node_pools", "node_pool", "project_id", "A project's node pools.")
SNAPSHOT = Lookup("get_snapshot", "snapshot", "snapshot_id", "A disk snapshot.")
VAULT = Lookup("get_backup_vault", "vault", "vault_id", "A backup vault and its retention.")
RELEASE = Lookup("get_release", "release", "release_id", "A release of one service.")
ARTIFACT = Lookup("get_artifact", "artifact", "artifact_id", "A container image and its scan.")
ENVIRONMENT = Lookup(
    "get_environment", "environment", "environment_id", "A service's deployment environment."
)
PRINCIPAL = Lookup("get_principal", "principal", "principal_id", "A user in the IAM directory.")
SECURITY_GROUP = Lookup(
    "get_security_group", "security_group", "group_id", "A security group and its network."
)
NETWORK = Lookup("get_network", "network", "network_id", "A virtual network and its port baseline.")
PREFIX_LIST = Lookup(
    "get_prefix_list", "prefix_list", "prefix_list_id", "A named range of IP addresses."
)
HOST = Lookup("get_host", "host", "host_id", "A hypervisor host and its maintenance window.")
CLUSTER = Lookup("get_cluster", "cluster", "cluster_id", "A cluster of hypervisor hosts.")
INSTANCE = Lookup("get_instance", "instance", "instance_id", "A virtual machine.")
INSTANCES = Listing("list_instances", "instance", "host_id", "The virtual machines on a host.")
DATABASE = Lookup("get_database", "database", "database_id", "A managed database and its health.")
REPLICA = Lookup("get_replica", "replica", "replica_id", "A database replica and its lag.")
BUCKET = Lookup("get_bucket", "bucket", "bucket_id", "A storage bucket and its data controls.")
SECRET_VERSION = Lookup(
    "get_secret_version", "secret_version", "version_id", "A secret version's metadata."
)
SECRET = Lookup("get_secret", "secret", "secret_id", "A secret and the workloads that use it.")
WORKLOAD = Lookup("get_workload", "workload", "workload_id", "A running workload.")
QUOTE = Lookup("get_quote", "quote", "quote_id", "A quote for reserved capacity, in dollars.")
BILLING_ACCOUNT = Lookup(
    "get_billing_account", "billing_account", "account_id", "A billing account, in dollars."
)
