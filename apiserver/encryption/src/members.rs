//! Whether a server has the keys that the cluster uses.

use orch_api::{CredentialsStatus, Keyring, Kind, Member, Reason, Status};

pub fn check_wrapping_key(member: &Member, keyring: &Keyring) -> Result<(), Status> {
    let needed = &keyring.status.wrapping_key;
    if member.spec.component != Member::API_SERVER || needed.is_empty() || member.spec.wrapping_keys.contains(needed) {
        return Ok(());
    }
    Err(lacks(member, &format!("wrapping key {needed}")))
}

/// The token key and the CA.
pub fn check_held_keys(member: &Member, status: &CredentialsStatus) -> Result<(), Status> {
    match status.lacking_in(&member.spec.held_keys) {
        Some(key) if member.spec.component == Member::API_SERVER => Err(lacks(member, &key)),
        _ => Ok(()),
    }
}

fn lacks(member: &Member, key: &str) -> Status {
    let predicate = format!("lacks the {key}; copy the current root key file from another server");
    Status::about(Reason::Outdated, Kind::Member, &member.metadata.name, &predicate)
}
