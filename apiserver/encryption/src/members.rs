//! Whether a server can read what is encrypted.

use orch_api::{Keyring, Kind, Member, Reason, Status};

pub fn check_wrapping_key(member: &Member, keyring: &Keyring) -> Result<(), Status> {
    let needed = &keyring.status.wrapping_key;
    if member.spec.component != Member::API_SERVER || needed.is_empty() || member.spec.wrapping_keys.contains(needed) {
        return Ok(());
    }
    let predicate = format!("lacks the wrapping key {needed}; copy the current root key file from another server");
    Err(Status::about(
        Reason::Outdated,
        Kind::Member,
        &member.metadata.name,
        &predicate,
    ))
}
