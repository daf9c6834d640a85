//! The addresses of this machine's interfaces.

use std::net::IpAddr;

#[allow(unsafe_code)]
pub(super) fn own_addresses() -> Vec<IpAddr> {
    let mut addresses = Vec::new();
    let mut list = std::ptr::null_mut();
    // SAFETY: the list is only read, each address as the type that its family names, and is freed once afterwards.
    unsafe {
        if libc::getifaddrs(&mut list) != 0 {
            return addresses;
        }
        for entry in std::iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref()) {
            let address = entry.ifa_addr;
            match address.as_ref().map(|address| i32::from(address.sa_family)) {
                Some(libc::AF_INET) => {
                    addresses.push(
                        (*address.cast::<libc::sockaddr_in>())
                            .sin_addr
                            .s_addr
                            .to_ne_bytes()
                            .into(),
                    );
                }
                Some(libc::AF_INET6) => {
                    addresses.push((*address.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into())
                }
                _ => {}
            }
        }
        libc::freeifaddrs(list);
    }
    addresses
}
