use std::time::Duration;

use orch_api::wire::ingress::{Declared, Host, Instance, KeyPair, Offer, RoutedJob, Trial};
use orch_api::{Binary, Route, Time, Tls};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::time::Instant;

use super::*;

fn route(host: &str, path: &str) -> Route {
    Route {
        host: host.into(),
        path: path.into(),
        ..Route::default()
    }
}

fn job_key(name: &str) -> ObjectKey {
    ObjectKey::new("default", name)
}

/// One instance for each version, named as `JOB-0` and so on. Version 2 is a canary.
fn add_job(records: &mut Records, name: &str, route: Route, versions: &[u64], share: Option<u8>) {
    let declared = Declared {
        route: route.clone(),
        service: name.into(),
        is_standing: true,
    };
    let trial = Trial {
        version: 2,
        share,
        ..Trial::default()
    };
    let job = RoutedJob {
        routes: vec![declared],
        trials: vec![trial],
    };
    records.insert(Subject::Job(job_key(name)), Record::Job(job));
    for (index, version) in versions.iter().enumerate() {
        let offer = Offer {
            routes: vec![route.clone()],
            published: Some(([192, 0, 2, 1], 20_000).into()),
            ..Offer::default()
        };
        let instance = Instance {
            name: format!("{name}-{index}"),
            job: job_key(name),
            version: *version,
            offers: vec![offer],
            ..Instance::default()
        };
        records.insert(Subject::Allocation(Uid::random()), Record::Instance(instance));
    }
}

fn table_of(records: &Records) -> Table {
    build(records, &Keyring::default(), None, &Table::default())
}

fn web(versions: &[u64], share: Option<u8>) -> Table {
    fastrand::seed(1);
    let mut records = Records::new();
    add_job(&mut records, "web", route("web.example", "/"), versions, share);
    table_of(&records)
}

fn choose(table: &Table) -> Lease {
    let target = Target::Http {
        host: "web.example",
        path: "/",
    };
    table.backend(target).unwrap().choose(&[], Instant::now()).unwrap()
}

/// The percentage of requests that go to an instance, to the nearest 5.
fn share_of(table: &Table, name: &str) -> usize {
    let chosen = (0..20_000).filter(|_| choose(table).endpoint().name == name);
    (chosen.count() + 500) / 1000 * 5
}

fn lease_of(table: &Table, name: &str) -> Lease {
    let mut leases = (0..10_000).map(|_| choose(table));
    leases.find(|lease| lease.endpoint().name == name).unwrap()
}

#[test]
fn the_most_exact_host_and_then_the_longest_path_win() {
    let mut records = Records::new();
    for (name, host, path) in [
        ("shop", "shop.example", "/"),
        ("v1", "shop.example", "/v1"),
        ("any", "*.shop.example", "/"),
        ("eu", "*.eu.shop.example", "/"),
        ("api", "api.shop.example", "/v1"),
    ] {
        add_job(&mut records, name, route(host, path), &[], None);
    }
    let table = table_of(&records);
    for (host, path, expected) in [
        ("shop.example", "/v1", Some("v1")),
        ("shop.example", "/v1/cart", Some("v1")),
        ("shop.example", "/v10", Some("shop")),
        ("a.b.shop.example", "/", Some("any")),
        ("a.eu.shop.example", "/", Some("eu")),
        ("api.shop.example", "/", None),
        ("myshop.example", "/", None),
    ] {
        let found = table.backend(Target::Http { host, path });
        assert_eq!(found.map(|it| &*it.meter.job.name), expected, "{host}{path}");
    }
}

#[test]
fn an_instance_gets_no_route_that_its_job_may_not_have() {
    let mut records = Records::new();
    add_job(&mut records, "web", route("web.example", "/"), &[1], None);
    add_job(&mut records, "web", route("own.example", "/"), &[], None);
    assert!(!table_of(&records).has_host("web.example"));
}

#[test]
fn canaries_take_their_share_and_failed_ones_only_what_no_other_can() {
    for (versions, share, expected) in [
        (&[2, 1, 1, 1][..], None, 25),
        (&[2, 1, 1, 1], Some(5), 5),
        (&[2, 1, 1, 1], Some(80), 80),
        (&[2, 1], Some(0), 0),
        (&[2], Some(0), 100),
    ] {
        assert_eq!(share_of(&web(versions, share), "web-0"), expected, "{share:?}");
    }
}

#[test]
fn a_busy_instance_is_spared_until_the_other_is_as_busy() {
    let table = web(&[1, 1], None);
    let busy = lease_of(&table, "web-0");
    assert_eq!(share_of(&table, "web-0"), 0);
    drop(busy);
    assert_eq!(share_of(&table, "web-0"), 50);
}

#[tokio::test(start_paused = true)]
async fn a_failing_instance_is_steered_round_unless_most_are_or_it_is_a_canary() {
    for (versions, failing, errors, expected) in [
        (&[1, 1, 1, 1], 1, 4, 25),
        (&[1, 1, 1, 1], 2, 5, 0),
        (&[1, 1, 1, 1], 3, 5, 25),
        (&[2, 1, 1, 1], 1, 5, 25),
    ] {
        let table = web(versions, None);
        for index in 0..failing {
            let lease = lease_of(&table, &format!("web-{index}"));
            for _ in 0..errors {
                lease.judge(true);
            }
        }
        assert_eq!(share_of(&table, "web-0"), expected, "{failing} with {errors}");
        tokio::time::advance(Duration::from_secs(5)).await;
        assert_eq!(share_of(&table, "web-0"), 25);
    }
}

#[test]
fn a_request_holds_its_instance_through_tables_that_lack_it() {
    let first = web(&[1], None);
    let lease = choose(&first);
    let second = build(&Records::new(), &Keyring::default(), None, &first);
    drop(first);
    assert!(second.live_endpoints()[0].is_held());
    drop(lease);
    assert!(second.live_endpoints().is_empty());
}

#[test]
fn the_service_network_is_used_once_the_node_lets_the_proxy_through() {
    let place = Place {
        node: "near".into(),
        namespace: None,
    };
    let (own, published) = (Some("100.64.1.9:80"), Some("192.0.2.1:20000"));
    for (is_enlisted, node, own, published, expected) in [
        (true, "far", own, published, own),
        (true, "far", None, published, Some("100.64.1.1:20000")),
        (true, "near", None, published, published),
        (true, "outside", own, published, published),
        (false, "far", own, published, published),
        (false, "far", own, None, None),
    ] {
        let host = Host {
            gateway: Some([100, 64, 1, 1].into()),
            proxies: is_enlisted.then_some(None).into_iter().collect(),
            ..Host::default()
        };
        let records = ["near", "far"].map(|name| (Subject::Node(name.into()), Record::Node(host.clone())));
        let instance = Instance {
            node: node.into(),
            ..Instance::default()
        };
        let offer = Offer {
            own: own.map(|it| it.parse().unwrap()),
            published: published.map(|it| it.parse().unwrap()),
            ..Offer::default()
        };
        let address = place::address_of(&records.into(), Some(&place), &instance, &offer);
        assert_eq!(
            address.map(|it| it.to_string()).as_deref(),
            expected,
            "{node} {offer:?}"
        );
    }
}

fn pair(host: &str, expires_in: i32) -> KeyPair {
    let key = rcgen::KeyPair::generate().unwrap();
    let mut params = rcgen::CertificateParams::new([host.into()]).unwrap();
    params.not_after = rcgen::date_time_ymd(expires_in, 1, 1);
    KeyPair {
        chain: Binary(params.self_signed(&key).unwrap().pem().into()),
        key: Binary(key.serialize_pem().into()),
    }
}

#[test]
fn a_certificate_stays_until_a_usable_one_replaces_it() {
    let secret = job_key("tls");
    let tls = Tls::Secret("tls".into());
    let mut records = Records::new();
    add_job(
        &mut records,
        "web",
        Route {
            tls,
            ..route("web.example", "/")
        },
        &[],
        None,
    );
    let (good, next) = (pair("web.example", 3000), pair("other.example", 3000));
    let as_windows_saves =
        |text: &Binary| Binary(format!("\u{feff}{}", String::from_utf8_lossy(&text.0).replace('\n', "\r\n")).into());
    let windows = KeyPair {
        chain: as_windows_saves(&good.chain),
        key: as_windows_saves(&good.key),
    };
    let with_key = |key: &Binary| KeyPair {
        key: key.clone(),
        ..next.clone()
    };
    let mut keyring = Keyring::default();
    for (offered, served, problem) in [
        (Some(windows.clone()), &windows, ""),
        (Some(good.clone()), &good, ""),
        (None, &good, ""),
        (Some(KeyPair::default()), &good, "tls.crt holds no"),
        (Some(with_key(&next.chain)), &good, "tls.key holds no"),
        (Some(with_key(&good.key)), &good, "tls.key is not the key"),
        (Some(pair("web.example", 2000)), &good, "its certificate expired"),
        (Some(next.clone()), &next, ""),
    ] {
        records.remove(&Subject::Secret(secret.clone()));
        records.extend(offered.map(|pair| (Subject::Secret(secret.clone()), Record::KeyPair(pair))));
        keyring.update(&records, Time::now());
        let (_, validity) = keyring.validities().next().unwrap();
        assert!(validity.problem.starts_with(problem) && validity.problem.is_empty() == problem.is_empty());
        assert_eq!(validity.uncovered.is_empty(), *served != next);
        assert_eq!(keyring.pairs().next(), Some((&secret, served)), "{problem}");
    }
    keyring.update(&Records::new(), Time::now());
    assert_eq!(keyring.pairs().count(), 0);
}

#[test]
fn another_job_on_the_host_takes_away_neither_its_certificate_nor_its_redirect() {
    let with = |tls| Route {
        tls,
        ..route("web.example", "/")
    };
    let own = || Tls::Secret("own".into());
    for (tls, other_tls, other_pair) in [
        (own(), Tls::None, pair("web.example", 3001)),
        (own(), Tls::Secret("other".into()), pair("other.example", 3001)),
        (own(), Tls::Secret("other".into()), pair("web.example", 2999)),
        (Tls::Auto, Tls::Secret("other".into()), pair("web.example", 3001)),
    ] {
        let (mut records, good) = (Records::new(), pair("web.example", 3000));
        let secret = with(tls.clone()).secret("default").unwrap();
        records.insert(Subject::Secret(secret), Record::KeyPair(good.clone()));
        records.insert(Subject::Secret(job_key("other")), Record::KeyPair(other_pair));
        add_job(&mut records, "m", with(tls), &[1], None);
        for name in ["a", "z"] {
            add_job(&mut records, name, with(other_tls.clone()), &[1], None);
        }
        let mut keyring = Keyring::default();
        keyring.update(&records, Time::now());
        let table = build(&records, &keyring, None, &Table::default());
        let served = table.certificate("web.example").unwrap();
        assert_eq!(served.cert[0], CertificateDer::from_pem_slice(&good.chain.0).unwrap());
        assert!(table.sites["web.example"].paths[0].1.needs_tls, "{other_tls:?}");
    }
}

#[test]
fn a_route_that_gains_tls_is_redirected_only_once_it_has_a_certificate() {
    let mut records = Records::new();
    let secure = Route {
        tls: Tls::Secret("tls".into()),
        ..route("web.example", "/")
    };
    add_job(&mut records, "web", secure, &[1], None);
    let redirects = |table: &Table| table.sites["web.example"].paths[0].1.needs_tls;
    assert!(redirects(&table_of(&records)), "it never was plain");

    let (mut keyring, mut table) = (Keyring::default(), web(&[1], None));
    for has_certificate in [false, false, true] {
        let pair = has_certificate.then(|| Record::KeyPair(pair("web.example", 3000)));
        records.extend(pair.map(|pair| (Subject::Secret(job_key("tls")), pair)));
        keyring.update(&records, Time::now());
        table = build(&records, &keyring, None, &table);
        assert_eq!(redirects(&table), has_certificate);
    }
}
