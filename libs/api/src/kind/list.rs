//! The one list of kinds. Each entry says where its kind differs from the defaults of `KindInfo`.

/// Hands the list to the macro `$declare`. Its order is that of the rules in the built-in roles, so add at the end.
macro_rules! with_kinds {
    ($declare:ident) => {
        $declare! {
            Job = namespaced("jobs") {
                has_status: true,
                columns: &[column("Type"), column("Running"), column("Status"), wide("Placed"), wide("Message")],
                // The name is also a label value on the job's allocations.
                longest_name: 63,
                in_category_all: true,
                in_manifests: true,
                in_support_bundle: true,
                apply_order: ApplyOrder::Last,
                read_by: UserRole::Viewer,
                written_by: UserRole::Developer,
            }
            Allocation = namespaced("allocations") {
                short_names: &["alloc", "allocs"],
                has_status: true,
                fields: &[
                    field::ALLOCATION_NODE, field::ALLOCATION_NODE_UID, "spec.job", "spec.jobVersion", "spec.desired",
                    "status.phase",
                ],
                columns: &[
                    column("Job"), column("Group"), column("Node"), column("Desired"), column("Phase"),
                    column("Restarts"), wide("Index"), wide("Message"),
                ],
                in_category_all: true,
                in_support_bundle: true,
                read_by: UserRole::Viewer,
                needs_cluster_role_to_write: true,
            }
            Node = cluster_scoped("nodes") {
                short_names: &["no"],
                has_status: true,
                fields: &["status.phase"],
                columns: &[
                    column("Status"), column("CPU"), column("Memory"), column("Version"), wide("Address"),
                    wide("Drivers"), wide("Message"),
                ],
                in_manifests: true,
                in_support_bundle: true,
                read_by: UserRole::Viewer,
                takes_part_in_ownership: true,
            }
            Namespace = cluster_scoped("namespaces") {
                short_names: &["ns"],
                api_version: "v1",
                has_status: true,
                columns: &[column("Status")],
                longest_name: 63,
                in_manifests: true,
                in_support_bundle: true,
                apply_order: ApplyOrder::First,
                read_by: UserRole::Viewer,
                takes_part_in_ownership: true,
            }
            Cluster = cluster_scoped("clusters") {
                has_status: true,
                columns: &[column("ID"), column("Version"), column("Held")],
                in_support_bundle: true,
                read_by: UserRole::Viewer,
                is_permanent: true,
            }
            Keyring = cluster_scoped("keyrings") {
                has_status: true,
                columns: &[column("Active"), column("Keys"), column("Wrapping")],
                in_support_bundle: true,
                is_permanent: true,
            }
            Volume = namespaced("volumes") {
                short_names: &["vol"],
                has_status: true,
                fields: &["spec.plugin", field::VOLUME_NODES, field::VOLUME_DISK],
                columns: &[
                    column("Status"), column("Capacity"), column("Nodes"), column("Claims"), column("Message"),
                    wide("Plugin"), wide("Access"), wide("Id"),
                ],
                in_manifests: true,
                in_support_bundle: true,
                read_by: UserRole::Viewer,
                written_by: UserRole::Developer,
            }
            JobVersion = namespaced("jobversions") {
                fields: &["spec.job"],
                columns: &[column("Job"), column("Version")],
                in_support_bundle: true,
                read_by: UserRole::Viewer,
                needs_cluster_role_to_write: true,
            }
            Event = namespaced("events") {
                short_names: &["ev"],
                api_version: "v1",
                fields: &[
                    "involvedObject.name", "involvedObject.namespace", "involvedObject.kind",
                    "involvedObject.apiVersion", "involvedObject.uid", "reason", "type",
                ],
                columns: &[column("Type"), column("Reason"), column("Object"), column("Message"), wide("Source")],
                in_support_bundle: true,
                read_by: UserRole::Viewer,
            }
            Lease = cluster_scoped("leases") {
                fields: &[field::LEASE_HOLDER, field::LEASE_TERM],
                columns: &[column("Holder"), column("Term"), column("Renewed")],
                in_support_bundle: true,
                read_by: UserRole::Viewer,
                on_restore: OnRestore::Drop,
            }
            Member = cluster_scoped("members") {
                fields: &["spec.component"],
                columns: &[
                    column("Component"), column("Status"), column("Version"), column("Host"), column("Message"),
                    wide("Pid"), wide("URL"),
                ],
                in_support_bundle: true,
                read_by: UserRole::Viewer,
                on_restore: OnRestore::Drop,
            }
            HeartbeatSummary = cluster_scoped("heartbeatsummaries") {
                fields: &["spec.server"],
                columns: &[column("Server"), column("Nodes")],
                on_restore: OnRestore::Drop,
            }
            Role = cluster_scoped("roles") {
                columns: &[column("Rules")],
                in_manifests: true,
                in_support_bundle: true,
                read_by: UserRole::Viewer,
            }
            RoleBinding = namespaced("rolebindings") {
                columns: &[column("Role"), column("Users"), column("Groups")],
                in_manifests: true,
                read_by: UserRole::Viewer,
            }
            ClusterRoleBinding = cluster_scoped("clusterrolebindings") {
                columns: &[column("Role"), column("Users"), column("Groups")],
                in_manifests: true,
            }
            Secret = namespaced("secrets") {
                api_version: "v1",
                fields: &["type"],
                columns: &[column("Type"), column("Data")],
                in_manifests: true,
                read_by: UserRole::Developer,
                written_by: UserRole::Developer,
                is_opaque_to_controllers: true,
            }
            ConfigMap = namespaced("configmaps") {
                short_names: &["cm"],
                api_version: "v1",
                columns: &[column("Data")],
                in_manifests: true,
                read_by: UserRole::Viewer,
                written_by: UserRole::Developer,
                is_opaque_to_controllers: true,
            }
            Endpoint = namespaced("endpoints") {
                short_names: &["ep"],
                fields: &["job"],
                columns: &[column("Job"), column("Node"), column("Services")],
                read_by: UserRole::Viewer,
                needs_cluster_role_to_write: true,
                takes_part_in_ownership: false,
            }
            Token = cluster_scoped("tokens") {
                columns: &[column("Role"), column("Namespaces"), column("Expires")],
                longest_name: 63,
            }
            RetainedDisk = cluster_scoped("retaineddisks") {
                since: &V0_2,
                fields: &[field::RETAINED_DISK_VOLUME, field::RETAINED_DISK_ID],
                columns: &[column("Volume"), column("Plugin"), column("Id"), column("Capacity")],
            }
            Subnet = cluster_scoped("subnets") {
                since: &V0_2,
                fields: &[field::SUBNET_NODE],
                columns: &[column("Node"), column("Endpoint"), wide("Key")],
                in_support_bundle: true,
                read_by: UserRole::Viewer,
            }
            CertificateIssuer = cluster_scoped("certificateissuers") {
                since: &V0_2,
                short_names: &["issuer", "issuers"],
                has_status: true,
                columns: &[column("Directory"), column("Ready"), column("Message")],
                in_manifests: true,
                in_support_bundle: true,
                read_by: UserRole::Viewer,
            }
            Certificate = cluster_scoped("certificates") {
                since: &V0_2,
                short_names: &["cert", "certs"],
                has_status: true,
                columns: &[column("Status"), column("Expires"), column("Message"), wide("Renews")],
                in_support_bundle: true,
                read_by: UserRole::Viewer,
            }
            Vault = cluster_scoped("vaults") {
                since: &V0_2,
                columns: &[column("Address"), column("Auth"), column("Role")],
                in_manifests: true,
                in_support_bundle: true,
                read_by: UserRole::Viewer,
            }
            IdentityProvider = cluster_scoped("identityproviders") {
                since: &V0_2,
                short_names: &["idp"],
                has_status: true,
                fields: &[field::PROVIDER_ISSUER, field::PROVIDER_GENERATION],
                columns: &[column("Issuer"), column("Ready"), column("Message")],
                longest_name: 63,
                in_manifests: true,
                in_support_bundle: true,
                read_by: UserRole::Viewer,
            }
            #[cfg(feature = "specimens")]
            Specimen = namespaced("specimens") {
                since: &V0_2,
                read_by: UserRole::Viewer,
                written_by: UserRole::Developer,
            }
        }
    };
}
pub(crate) use with_kinds;
