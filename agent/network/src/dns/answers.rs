//! Decides the reply to one DNS query.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use hickory_proto::op::{Edns, Message, MessageType, Metadata, OpCode, Query, ResponseCode};
use hickory_proto::rr::rdata::{A, AAAA, SOA, SRV};
use hickory_proto::rr::{Name, RData, Record, RecordType};

pub const ZONE: &str = "orch.internal";
const TTL_SECONDS: u32 = 5;
/// It fits a packet on any ordinary path.
const LARGEST_DATAGRAM: u16 = 1232;
/// A larger service gives a random choice of its instances.
const MOST_RECORDS: usize = 256;

/// What a resolver answers from.
pub trait Zone: Send + Sync {
    /// Where a name leads, given without the zone. A port of 0 gives no SRV record. None while nothing is known.
    fn find(&self, name: &str) -> Option<Vec<SocketAddr>>;

    /// Who is asked for a name of the zone that leads nowhere.
    fn fallback(&self) -> Option<SocketAddr> {
        None
    }

    /// Who is asked for other names, in order. With none, those are refused.
    fn resolvers_for(&self, client: SocketAddr, listener: SocketAddr) -> Vec<SocketAddr>;
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transport {
    Datagram,
    Stream,
}

pub(super) enum Reply {
    Answer(Vec<u8>),
    /// `failure` is what to say if none of those resolvers answers.
    Forward {
        to: Vec<SocketAddr>,
        failure: Vec<u8>,
    },
}

/// None for what is no query.
pub(super) fn reply(
    bytes: &[u8],
    zone: &dyn Zone,
    transport: Transport,
    resolvers: impl FnOnce() -> Vec<SocketAddr>,
) -> Option<Reply> {
    let request = Message::from_vec(bytes)
        .ok()
        .filter(|it| it.metadata.message_type == MessageType::Query)?;
    let mut response = Message::response(request.metadata.id, request.metadata.op_code);
    response.metadata = Metadata::response_from_request(&request.metadata);
    // Go's resolver takes an empty answer without this for a referral.
    response.metadata.recursion_available = true;
    if request.edns.is_some() {
        let mut edns = Edns::new();
        edns.set_max_payload(LARGEST_DATAGRAM);
        response.set_edns(edns);
    }
    let ([query], OpCode::Query) = (&request.queries[..], request.metadata.op_code) else {
        response.metadata.response_code = ResponseCode::NotImp;
        return response.to_vec().ok().map(Reply::Answer);
    };
    response.add_query(query.clone());
    let name = query.name.to_ascii().to_ascii_lowercase();
    let inside = name
        .trim_end_matches('.')
        .strip_suffix(ZONE)
        .filter(|rest| rest.is_empty() || rest.ends_with('.'));
    let (code, to) = match inside {
        Some(name) => match resolve(name.trim_end_matches('.'), query, zone, &mut response) {
            ResponseCode::NXDomain => (ResponseCode::NXDomain, Vec::from_iter(zone.fallback())),
            code => (code, Vec::new()),
        },
        None => match resolvers() {
            none if none.is_empty() => (ResponseCode::Refused, none),
            resolvers => (ResponseCode::ServFail, resolvers),
        },
    };
    response.metadata.response_code = code;
    if !to.is_empty() {
        let failure = response.to_vec().ok()?;
        return Some(Reply::Forward { to, failure });
    }
    let room = if transport == Transport::Stream {
        u16::MAX
    } else {
        request.max_payload().min(LARGEST_DATAGRAM)
    };
    loop {
        let bytes = response.to_vec().ok()?;
        if bytes.len() <= room.into() || response.answers.is_empty() {
            return Some(Reply::Answer(bytes));
        }
        // Some clients never try TCP, so they get as many answers as fit.
        if std::mem::take(&mut response.additionals).is_empty() {
            response
                .answers
                .truncate(response.answers.len() * usize::from(room) / bytes.len());
            response.metadata.truncation = true;
        }
    }
}

/// `name` is what comes before the zone.
fn resolve(name: &str, query: &Query, zone: &dyn Zone, response: &mut Message) -> ResponseCode {
    let (service, namespace) = name.split_once('.').unwrap_or((name, ""));
    let (service, namespace) = match (service.strip_prefix('_'), namespace.split_once('.')) {
        (Some(service), Some(("_tcp" | "_udp", namespace))) => (service, namespace),
        _ => (service, namespace),
    };
    let Some(mut places) = zone.find(&format!("{service}.{namespace}")) else {
        return ResponseCode::ServFail;
    };
    fastrand::shuffle(&mut places);
    places.truncate(MOST_RECORDS);
    let record = |name: &Name, data| Record::from_rdata(name.clone(), TTL_SECONDS, data);
    let mut seen = BTreeSet::new();
    if query.query_type == RecordType::SRV {
        for place in places.iter().filter(|place| place.port() != 0) {
            let address = place.ip();
            let Ok(target) = Name::from_ascii(host_name(address)) else {
                continue;
            };
            response
                .additionals
                .extend(seen.insert(address).then(|| record(&target, address_data(address))));
            response
                .answers
                .push(record(&query.name, RData::SRV(SRV::new(1, 1, place.port(), target))));
        }
    } else {
        let addresses = places.iter().map(SocketAddr::ip).chain(host_address(name));
        let data = addresses.filter(|address| seen.insert(*address)).map(address_data);
        let wanted = data.filter(|data| data.record_type() == query.query_type);
        response.answers.extend(wanted.map(|data| record(&query.name, data)));
    }
    response.metadata.authoritative = true;
    if response.answers.is_empty()
        && let Ok(apex) = Name::from_ascii(format!("{ZONE}."))
    {
        // It tells caches how soon to ask again.
        let start = SOA::new(apex.clone(), apex.clone(), 1, 3600, 600, 86_400, TTL_SECONDS);
        response.authorities.push(record(&apex, RData::SOA(start)));
    }
    // A resolver would take "no such name" for a namespace to cover every service in it.
    let may_have_children = namespace.is_empty() || matches!(service, "_tcp" | "_udp");
    if places.is_empty() && !may_have_children {
        ResponseCode::NXDomain
    } else {
        ResponseCode::NoError
    }
}

fn address_data(address: IpAddr) -> RData {
    match address {
        IpAddr::V4(address) => RData::A(A(address)),
        IpAddr::V6(address) => RData::AAAA(AAAA(address)),
    }
}

/// An SRV record must point at a name, so each address has one that spells it.
fn host_name(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => format!("ip-{:08x}.{ZONE}.", address.to_bits()),
        IpAddr::V6(address) => format!("ip-{:032x}.{ZONE}.", address.to_bits()),
    }
}

fn host_address(name: &str) -> Option<IpAddr> {
    let digits = name.strip_prefix("ip-")?;
    match digits.len() {
        8 => Some(Ipv4Addr::from_bits(u32::from_str_radix(digits, 16).ok()?).into()),
        32 => Some(Ipv6Addr::from_bits(u128::from_str_radix(digits, 16).ok()?).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it knows anything yet.
    struct Catalog(bool);

    impl Zone for Catalog {
        fn find(&self, name: &str) -> Option<Vec<SocketAddr>> {
            let places = match name {
                "db.team" => vec!["10.0.0.1:80".into(), "10.0.0.1:81".into()],
                "six.team" => vec!["[fd00::1]:82".into()],
                "main-0.db.team" => vec!["10.0.0.2:0".into()],
                "many.team" => (0..200).map(|number| format!("10.1.0.{number}:83")).collect(),
                _ => Vec::<String>::new(),
            };
            self.0
                .then(|| places.iter().map(|place| place.parse().unwrap()).collect())
        }

        fn resolvers_for(&self, _: SocketAddr, _: SocketAddr) -> Vec<SocketAddr> {
            Vec::new()
        }
    }

    fn ask(catalog: &Catalog, name: &str, kind: RecordType, transport: Transport) -> Message {
        let mut request = Message::query();
        request.add_query(Query::query(Name::from_ascii(name).unwrap(), kind));
        let Some(Reply::Answer(bytes)) = reply(&request.to_vec().unwrap(), catalog, transport, Vec::new) else {
            panic!()
        };
        assert!(transport == Transport::Stream || bytes.len() <= 512);
        Message::from_vec(&bytes).unwrap()
    }

    #[test]
    fn services_are_found_by_address_and_by_port() {
        use ResponseCode::{NXDomain, NoError, Refused};
        let both = "1 1 80 ip-0a000001.orch.internal.,1 1 81 ip-0a000001.orch.internal.";
        for (name, kind, code, expected) in [
            ("DB.team.Orch.internal.", RecordType::A, NoError, "10.0.0.1"),
            ("db.team.orch.internal.", RecordType::AAAA, NoError, ""),
            ("six.team.orch.internal.", RecordType::AAAA, NoError, "fd00::1"),
            ("db.team.orch.internal.", RecordType::SRV, NoError, both),
            ("_db._tcp.team.orch.internal.", RecordType::SRV, NoError, both),
            ("ip-0a000001.orch.internal.", RecordType::A, NoError, "10.0.0.1"),
            ("main-0.db.team.orch.internal.", RecordType::A, NoError, "10.0.0.2"),
            ("main-0.db.team.orch.internal.", RecordType::SRV, NoError, ""),
            ("team.orch.internal.", RecordType::A, NoError, ""),
            ("db.other.orch.internal.", RecordType::A, NXDomain, ""),
            ("db.team.torch.internal.", RecordType::A, Refused, ""),
        ] {
            let response = ask(&Catalog(true), name, kind, Transport::Datagram);
            let mut found: Vec<_> = response.answers.iter().map(|record| record.data.to_string()).collect();
            found.sort();
            assert_eq!(
                (response.metadata.response_code, &*found.join(",")),
                (code, expected),
                "{name} {kind}"
            );
        }
    }

    #[test]
    fn a_long_answer_is_cut_only_over_udp() {
        for kind in [RecordType::A, RecordType::SRV] {
            let cut = ask(&Catalog(true), "many.team.orch.internal.", kind, Transport::Datagram);
            assert!(cut.metadata.truncation && !cut.answers.is_empty());
            assert_eq!(
                ask(&Catalog(true), "many.team.orch.internal.", kind, Transport::Stream)
                    .answers
                    .len(),
                200
            );
        }
    }

    #[test]
    fn an_agent_that_knows_nothing_yet_denies_no_name() {
        let response = ask(
            &Catalog(false),
            "db.team.orch.internal.",
            RecordType::A,
            Transport::Datagram,
        );
        assert_eq!(response.metadata.response_code, ResponseCode::ServFail);
    }
}
