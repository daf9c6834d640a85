//! The machine's users and groups, through the calls of the C library that are safe on several threads.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::{mem, ptr};

use orch_supervisor::Identity;

/// A group with thousands of members needs this much.
const BUFFER_BYTES: usize = 1 << 20;
const MOST_GROUPS: usize = 65_535;

struct Account {
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
}

/// Reads `USER[:GROUP]`, each a name or a number. It may block on a directory service.
pub(super) fn look_up(written: &str) -> Result<Identity, String> {
    let (user, group) = written
        .split_once(':')
        .map_or((written, None), |(user, group)| (user, Some(group)));
    let Account { uid, gid, groups } = match (find_user(user), user.parse()) {
        (Some(account), _) => account,
        (None, Ok(uid)) => Account {
            uid,
            gid: uid,
            groups: Vec::new(),
        },
        (None, Err(_)) => return Err(format!("this node has no user {user:?}")),
    };
    let Some(group) = group else {
        return Ok(Identity {
            uid,
            gid,
            groups,
            may_gain_privileges: true,
        });
    };
    let gid = group
        .parse()
        .ok()
        .or_else(|| find_group(group))
        .ok_or(format!("this node has no group {group:?}"))?;
    Ok(Identity {
        uid,
        gid,
        groups: Vec::new(),
        may_gain_privileges: true,
    })
}

fn find_user(user: &str) -> Option<Account> {
    let name = CString::new(user).ok()?;
    let mut buffer = vec![0 as c_char; BUFFER_BYTES];
    let mut groups = vec![0; MOST_GROUPS];
    let mut count = MOST_GROUPS as c_int;
    // SAFETY: all zeros is a valid `passwd`. Each buffer has the stated length, and outlives the entry's use of it.
    unsafe {
        let mut entry = mem::zeroed::<libc::passwd>();
        let mut found = ptr::null_mut();
        match user.parse() {
            Ok(uid) => libc::getpwuid_r(uid, &mut entry, buffer.as_mut_ptr(), BUFFER_BYTES, &mut found),
            Err(_) => libc::getpwnam_r(name.as_ptr(), &mut entry, buffer.as_mut_ptr(), BUFFER_BYTES, &mut found),
        };
        let name = CStr::from_ptr(found.as_ref()?.pw_name);
        let count = libc::getgrouplist(name.as_ptr(), entry.pw_gid, groups.as_mut_ptr(), &mut count);
        let groups = groups.get(..usize::try_from(count).ok()?)?.to_vec();
        Some(Account {
            uid: entry.pw_uid,
            gid: entry.pw_gid,
            groups,
        })
    }
}

fn find_group(group: &str) -> Option<u32> {
    let name = CString::new(group).ok()?;
    let mut buffer = vec![0 as c_char; BUFFER_BYTES];
    // SAFETY: all zeros is a valid `group`, and the buffer has the stated length.
    unsafe {
        let mut entry = mem::zeroed::<libc::group>();
        let mut found = ptr::null_mut();
        libc::getgrnam_r(name.as_ptr(), &mut entry, buffer.as_mut_ptr(), BUFFER_BYTES, &mut found);
        Some(found.as_ref()?.gr_gid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_and_groups_go_by_name_or_number() {
        for (written, ids) in [
            ("root", Some((0, 0))),
            ("0:54321", Some((0, 54321))),
            ("54321:root", Some((54321, 0))),
            ("54321", Some((54321, 54321))),
            ("no such user", None),
            ("root:", None),
            ("ro\0ot", None),
        ] {
            assert_eq!(
                look_up(written).ok().map(|identity| (identity.uid, identity.gid)),
                ids,
                "{written}"
            );
        }
    }
}
