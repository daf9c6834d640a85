//! Reads the few fields of a certificate that say when to renew it. RFC 5280, section 4.1, has their order.

use std::time::Duration;

use instant_acme::CertificateIdentifier;
use orch_api::Time;
use yasna::parse_der;

use crate::errand::acme::Leaf;

const VERSION_TAG: u8 = 0xa0;
const EXTENSIONS_TAG: u8 = 0xa3;
const KEY_IDENTIFIER_TAG: u8 = 0x80;
/// The object identifier 2.5.29.35.
const AUTHORITY_KEY_IDENTIFIER: &[u8] = &[0x06, 0x03, 0x55, 0x1d, 0x23];

pub(super) fn read(der: &[u8]) -> Option<Leaf> {
    let mut fields = parts(parts(der)?.first()?)?;
    fields.retain(|field| field.first() != Some(&VERSION_TAG));
    let [serial, _algorithm, _issuer, validity, rest @ ..] = fields.as_slice() else {
        return None;
    };
    let id = issuer_key(rest).zip(contents(serial));
    let id = id.map(|(issuer, serial)| CertificateIdentifier::new(issuer.into(), serial.into()).to_string());
    let validity = parts(validity)?;
    Some(Leaf {
        directory: String::new(),
        id: id.unwrap_or_default(),
        not_before: time(validity.first()?)?,
        not_after: time(validity.last()?)?,
    })
}

fn issuer_key(fields: &[Vec<u8>]) -> Option<Vec<u8>> {
    let extensions = parts(&tagged(fields, EXTENSIONS_TAG)?)?;
    let mut extensions = extensions.iter().filter_map(|extension| parts(extension));
    let found = extensions.find(|parts| parts.first().is_some_and(|id| id == AUTHORITY_KEY_IDENTIFIER))?;
    tagged(&parts(&contents(found.last()?)?)?, KEY_IDENTIFIER_TAG)
}

fn parts(sequence: &[u8]) -> Option<Vec<Vec<u8>>> {
    parse_der(sequence, |reader| reader.collect_sequence_of(|part| part.read_der())).ok()
}

fn contents(value: &[u8]) -> Option<Vec<u8>> {
    Some(parse_der(value, |reader| reader.read_tagged_der()).ok()?.value().into())
}

fn tagged(values: &[Vec<u8>], tag: u8) -> Option<Vec<u8>> {
    contents(values.iter().find(|value| value.first() == Some(&tag))?)
}

fn time(value: &[u8]) -> Option<Time> {
    let seconds = match parse_der(value, |reader| reader.read_utctime()) {
        Ok(time) => time.datetime().unix_timestamp(),
        Err(_) => {
            let time = parse_der(value, |reader| reader.read_generalized_time());
            time.ok()?.datetime().unix_timestamp()
        }
    };
    Some(Time::default() + Duration::from_secs(seconds.try_into().unwrap_or(0)))
}
