//! What happens at Vault.

use fastrand::Rng;

use crate::clock::seconds;
use crate::feature::pick;
use crate::vault::TTL;
use crate::world::World;

/// Mostly for less than a lease can bear.
pub(super) fn seal(world: &mut World, random: &mut Rng) {
    let length = seconds(pick(random, &[3, 15, 30, 30, 70]));
    world.tell(format_args!("Vault is sealed for {length:?}"));
    let until = world.now() + length;
    let vault = &mut world.environment.vault;
    vault.away_until = vault.away_until.max(until);
    vault.away_for += length;
    // No task starts anywhere, until its next try after that.
    let nodes = world.machines.iter().map(|machine| machine.host.plan.node.clone());
    world.causes.sick.extend(nodes);
    world.causes.disrupt_all(until + seconds(20));
    world.causes.fault(until + seconds(20));
}

/// Gives the leases or the tokens that there are a maximum age, or revokes them.
pub(super) fn end_credentials(world: &mut World, random: &mut Rng) {
    let (are_tokens, are_revoked) = (random.u8(..3) == 0, random.u8(..4) == 0);
    let now = world.now();
    let end = if are_revoked {
        now
    } else {
        now + TTL + seconds(random.u64(1..20))
    };
    world.tell(format_args!(
        "the present {} will end at {end:?}",
        if are_tokens { "tokens" } else { "leases" }
    ));
    for issued in world.environment.vault.issued.values_mut() {
        if issued.token.is_none() == are_tokens {
            (issued.ends, issued.latest_end) = (issued.ends.min(end), issued.latest_end.min(end));
        }
    }
    // The history goes on until that has shown.
    world.later(end + TTL / 3, |_| Ok(()));
}
