//! Makes private keys, and checks that a certificate goes with one.

use std::time::Duration;

use instant_acme::CertificateIdentifier;
use orch_api::wire::ingress::KeyPair;
use orch_api::{Binary, Route, Secret, Time};
use rcgen::{CertificateParams, DistinguishedName};
use rustls::client::verify_server_name;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use x509_parser::time::ASN1Time;

use crate::errand::acme::{DIRECTORY_KEY, Failure, Fault, Leaf};

/// On P-256, as PEM.
pub(super) fn generate() -> Result<Binary, Failure> {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256);
    let key = key.map_err(|error| Failure::new(Fault::Passing, format!("cannot make a key: {error}")))?;
    Ok(Binary(key.serialize_pem().into_bytes()))
}

/// As DER.
pub(super) fn signing_request(host: &str, key: &Binary) -> Result<Vec<u8>, Failure> {
    let signed = CertificateParams::new([host.to_owned()]).and_then(|mut request| {
        request.distinguished_name = DistinguishedName::new();
        request.serialize_request(&rcgen::KeyPair::from_pem(&String::from_utf8_lossy(&key.0))?)
    });
    let unusable = |error| Failure::new(Fault::Lasting, format!("the order's private key is unusable: {error}"));
    Ok(signed.map_err(unusable)?.der().to_vec())
}

pub(super) fn held_in(secret: &Secret) -> Option<Leaf> {
    let pair = KeyPair {
        chain: secret.data.get(Route::CHAIN_KEY)?.clone(),
        key: secret.data.get(Route::PRIVATE_KEY)?.clone(),
    };
    let directory = secret.data.get(DIRECTORY_KEY).cloned().unwrap_or_default();
    Some(Leaf {
        directory: String::from_utf8(directory.0).unwrap_or_default(),
        ..examine(&secret.metadata.name, &pair)?
    })
}

/// None unless a proxy could serve the host with it.
pub(super) fn examine(host: &str, pair: &KeyPair) -> Option<Leaf> {
    let first = CertificateDer::from_pem_slice(&pair.chain.0).ok()?;
    let key = PrivateKeyDer::from_pem_slice(&pair.key.0).ok()?;
    CertifiedKey::from_der(vec![first.clone()], key, &orch_credentials::cryptography()).ok()?;
    let name = ServerName::try_from(host).ok()?;
    verify_server_name(&ParsedCertificate::try_from(&first).ok()?, &name).ok()?;
    let (_, parsed) = x509_parser::parse_x509_certificate(&first).ok()?;
    let time = |time: ASN1Time| Time::default() + Duration::from_secs(time.timestamp().try_into().unwrap_or(0));
    Some(Leaf {
        directory: String::new(),
        id: (CertificateIdentifier::try_from(&first).map(|id| id.to_string())).unwrap_or_default(),
        not_before: time(parsed.validity().not_before),
        not_after: time(parsed.validity().not_after),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_counts_only_with_its_key_and_for_its_host() {
        let key = generate().unwrap();
        let encoded = rustls::pki_types::PrivatePkcs8KeyDer::from_pem_slice(&key.0).unwrap();
        assert!(
            instant_acme::Key::from_pkcs8_der(encoded).is_ok(),
            "no account can have it"
        );
        let mut params = CertificateParams::new(["shop.example".into()]).unwrap();
        params.not_after = rcgen::date_time_ymd(2031, 2, 3);
        // The example of RFC 9773, whose serial number needs a leading zero.
        params.serial_number = Some(vec![0x87, 0x65, 0x43, 0x21].into());
        params.key_identifier_method = rcgen::KeyIdMethod::PreSpecified(vec![0x69, 0x88, 0x5b]);
        params.use_authority_key_identifier_extension = true;
        let signer = rcgen::KeyPair::from_pem(str::from_utf8(&key.0).unwrap()).unwrap();
        let chain = Binary(params.self_signed(&signer).unwrap().pem().into_bytes());
        let pair = |chain: &Binary, key: &Binary| KeyPair {
            chain: chain.clone(),
            key: key.clone(),
        };

        let leaf = examine("shop.example", &pair(&chain, &key)).unwrap();
        assert_eq!(leaf.id, "aYhb.AIdlQyE");
        assert_eq!(leaf.not_after.to_string(), "2031-02-03T00:00:00Z");
        assert_eq!(examine("other.example", &pair(&chain, &key)), None);
        assert_eq!(examine("shop.example", &pair(&chain, &generate().unwrap())), None);
        assert_eq!(examine("shop.example", &pair(&key, &key)), None);
    }
}
