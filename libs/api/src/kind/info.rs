//! What can be declared of a kind, and the defaults. They give nobody anything that must be asked for.

use crate::syntax::is_name;
use crate::{Column, Release, V0_1};

/// The fixed facts about a kind.
#[derive(Debug)]
pub struct KindInfo {
    pub name: &'static str,
    pub plural: &'static str,
    pub short_names: &'static [&'static str],
    /// `orch.dev/v1`, or `v1` for the kinds that Kubernetes tools expect in the core group.
    pub api_version: &'static str,
    /// The release that brought it.
    pub since: &'static Release,
    pub namespaced: bool,
    /// Whether `status` is written only through the status subresource.
    pub has_status: bool,
    /// What a field selector can match, besides name and namespace. The first is indexed.
    pub fields: &'static [&'static str],
    /// What `get` shows between the name and the age.
    pub columns: &'static [Column],
    /// Whether `get all` shows it.
    pub in_category_all: bool,
    /// Whether people write it, so that the schema for editors has it.
    pub in_manifests: bool,
    /// Whether a support bundle holds its objects, with their text redacted.
    pub in_support_bundle: bool,
    pub apply_order: ApplyOrder,
    /// The least of the built-in roles that may read it.
    pub read_by: UserRole,
    /// The least of the built-in roles that may write it.
    pub written_by: UserRole,
    /// A role in the namespace is not enough to create or change it, as it says what runs on which node, or where
    /// others' traffic goes.
    pub needs_cluster_role_to_write: bool,
    pub on_restore: OnRestore,
    /// Whether its objects can never be deleted.
    pub is_permanent: bool,
    pub(crate) takes_part_in_ownership: bool,
    pub(crate) is_opaque_to_controllers: bool,
    pub(crate) longest_name: usize,
}

/// When an object is written, among those that are applied together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApplyOrder {
    /// Others lie in it.
    First,
    Middle,
    /// It is acted on as soon as it is stored, so what it reads must be there.
    Last,
}

/// The built-in roles for people. Each has all the rights of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UserRole {
    Viewer,
    Developer,
    Admin,
}

/// What a restore makes of a snapshot's objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnRestore {
    Keep,
    /// They speak of processes that are gone.
    Drop,
}

impl KindInfo {
    pub(super) const fn cluster_scoped(name: &'static str, plural: &'static str) -> Self {
        Self {
            name,
            plural,
            short_names: &[],
            api_version: "orch.dev/v1",
            since: &V0_1,
            namespaced: false,
            has_status: false,
            fields: &[],
            columns: &[],
            in_category_all: false,
            in_manifests: false,
            in_support_bundle: false,
            apply_order: ApplyOrder::Middle,
            read_by: UserRole::Admin,
            written_by: UserRole::Admin,
            needs_cluster_role_to_write: false,
            on_restore: OnRestore::Keep,
            is_permanent: false,
            takes_part_in_ownership: false,
            is_opaque_to_controllers: false,
            longest_name: 253,
        }
    }

    /// The garbage collector must watch such a kind in order to empty a namespace.
    pub(super) const fn namespaced(name: &'static str, plural: &'static str) -> Self {
        Self {
            namespaced: true,
            takes_part_in_ownership: true,
            ..Self::cluster_scoped(name, plural)
        }
    }

    pub fn allows_name(&self, name: &str) -> bool {
        is_name(name, self.longest_name, "-.")
    }
}
