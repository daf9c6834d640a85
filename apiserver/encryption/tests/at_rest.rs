#![cfg(test)]

use std::collections::BTreeMap;

use bytes::Bytes;
use orch_admission::{Context, admit, missing_built_ins};
use orch_api::wire::Write;
use orch_api::*;
use orch_encryption::{Encryptor, Key, RecordReader};
use orch_state::{Admitted, State};
use ring::rand::{SecureRandom, SystemRandom};

/// A store that checks conditions, so that a transaction can be decided now and committed later.
struct Bench {
    encryptor: Encryptor,
    state: State,
    records: BTreeMap<String, (Bytes, ResourceVersion)>,
}

fn random(bytes: &mut [u8]) -> bool {
    SystemRandom::new().fill(bytes).is_ok()
}

impl Bench {
    fn new() -> Self {
        let encryptor = Encryptor {
            wrapping_keys: vec![Key::generate(random).unwrap()],
            random,
        };
        let mut bench = Self {
            encryptor,
            state: State::default(),
            records: BTreeMap::new(),
        };
        for write in missing_built_ins(&bench.state) {
            bench.send(write);
        }
        bench
    }

    fn with_key() -> Self {
        let mut bench = Self::new();
        bench.send(bench.advance("0.1.0"));
        bench.send(Write::create(&Keyring {
            metadata: ObjectMeta::named(Keyring::key()),
            ..Keyring::default()
        }));
        bench.send(bench.rotate(1));
        bench
    }

    fn decide(&self, write: Write) -> Result<Admitted, Status> {
        let now = Time::default();
        let caller = &Identity::ApiServer;
        let mut admitted = admit(
            &self.state,
            &mut Context {
                caller,
                fence: None,
                now,
                new_uid: &mut Uid::random,
            },
            &[write],
        )?;
        self.encryptor.seal(&self.state, &mut admitted, now).map(|()| admitted)
    }

    fn commit(&mut self, admitted: Admitted) -> bool {
        if admitted
            .conditions
            .iter()
            .any(|(key, version)| self.records.get(key).map(|record| record.1) != *version)
        {
            return false;
        }
        let mut reader = RecordReader::after(&self.state);
        for (key, value) in admitted.operations {
            self.state.version.0 += 1;
            self.state.apply(
                reader
                    .decode(&self.encryptor, &key, value.as_deref(), self.state.version)
                    .unwrap(),
            );
            match value {
                Some(value) => self.records.insert(key, (value, self.state.version)),
                None => self.records.remove(&key),
            };
        }
        true
    }

    fn send(&mut self, write: Write) {
        assert!(self.commit(self.decide(write).unwrap()));
    }

    /// What a server would load from the store.
    fn reload(&self, encryptor: &Encryptor) -> Result<State, String> {
        let mut state = State::default();
        let mut reader = RecordReader::default();
        for (key, (value, version)) in &self.records {
            state.apply(
                reader
                    .decode(encryptor, key, Some(value), *version)
                    .map_err(|error| error.to_string())?,
            );
        }
        Ok(state)
    }

    fn advance(&self, version: &str) -> Write {
        let mut cluster: Cluster = self.state.object(&Cluster::key()).unwrap();
        cluster.status.version = version.parse().ok();
        Write::update_status(&cluster)
    }

    fn keyring(&self) -> Keyring {
        self.state.object(&Keyring::key()).unwrap()
    }

    fn rotate(&self, active_key: u32) -> Write {
        let mut keyring = self.keyring();
        keyring.status.active_key = active_key;
        keyring.status.wrapping_key = self.encryptor.wrapping_keys[0].id();
        keyring.status.passes += 1;
        Write::update_status(&keyring)
    }
}

fn secret(name: &str, value: &str) -> Secret {
    let data = [("password".into(), Binary(value.into()))].into();
    Secret {
        metadata: ObjectMeta::named(ObjectKey::new("default", name)),
        data,
        r#type: "Opaque".into(),
        ..Secret::default()
    }
}

fn member(version: &str) -> Write {
    let process = Process {
        host: "host".into(),
        pid: 1,
        version: version.parse().unwrap(),
        run: Uid::random(),
    };
    Write::create(&Member::new("scheduler", &process))
}

#[test]
fn a_member_that_joins_as_the_version_advances_blocks_it_or_is_refused() {
    for joins_first in [true, false] {
        let mut bench = Bench::new();
        let join = bench.decide(member("0.1.0")).unwrap();
        let advance = bench.decide(bench.advance("0.2.0")).unwrap();
        let (first, second) = if joins_first { (join, advance) } else { (advance, join) };
        assert!(bench.commit(first) && !bench.commit(second));
        let again = if joins_first {
            bench.advance("0.2.0")
        } else {
            member("0.1.0")
        };
        assert_eq!(
            bench.decide(again).unwrap_err().reason,
            if joins_first {
                Reason::Conflict
            } else {
                Reason::Outdated
            }
        );
    }
}

#[test]
fn before_the_gate_opens_a_secret_is_refused_with_the_lagging_members() {
    let mut bench = Bench::new();
    bench.send(member("0.0.9"));
    let refusal = bench.decide(Write::create(&secret("a", "x"))).unwrap_err();
    assert!(
        refusal.message.contains("scheduler.host-") && refusal.message.contains("(0.0.9)"),
        "{refusal}"
    );
}

#[test]
fn a_secret_opens_only_whole_under_its_name_and_with_its_root_key() {
    let mut bench = Bench::with_key();
    bench.send(Write::create(&secret("a", "hunter2")));
    let stored = bench.records["secrets/default/a"].clone();
    assert!(!String::from_utf8_lossy(&stored.0).contains("aHVudGVyMg"));
    let opened: Secret = bench
        .reload(&bench.encryptor)
        .unwrap()
        .object(&ObjectKey::new("default", "a"))
        .unwrap();
    assert_eq!(opened.data["password"].0, b"hunter2");

    let refusal = |bench: &Bench, encryptor: &Encryptor| bench.reload(encryptor).err().unwrap();
    assert!(refusal(&bench, &Bench::new().encryptor).contains("lacks the wrapping key"));
    for position in 0..stored.0.len() {
        let mut altered = stored.0.to_vec();
        altered[position] ^= 1;
        for value in [altered.into(), stored.0.slice(..position)] {
            bench.records.insert("secrets/default/a".into(), (value, stored.1));
            assert!(bench.reload(&bench.encryptor).is_err(), "{position}");
        }
    }
    bench.records.remove("secrets/default/a");
    bench.records.insert("secrets/default/b".into(), stored);
    assert!(refusal(&bench, &bench.encryptor).contains("altered or moved"));
}

#[test]
fn a_rotation_loses_no_edit_and_retires_only_what_nothing_needs() {
    let mut bench = Bench::with_key();
    for index in 0..60 {
        bench.send(Write::create(&secret(&format!("s{index}"), "old")));
    }
    let late = bench.decide(Write::create(&secret("late", "old"))).unwrap();
    bench.encryptor.wrapping_keys.insert(0, Key::generate(random).unwrap());
    bench.send(bench.rotate(2));
    assert!(!bench.commit(late), "it was sealed with the key that is on its way out");

    let overtaken = bench.decide(bench.rotate(2)).unwrap();
    bench.send(Write::update(&secret("s0", "edited")));
    assert!(!bench.commit(overtaken));
    bench.encryptor.wrapping_keys.truncate(1);
    for remaining in [vec![35, 0], vec![11, 0], vec![0]] {
        bench.send(bench.rotate(2));
        assert_eq!(
            bench
                .keyring()
                .status
                .keys
                .iter()
                .map(|key| key.remaining)
                .collect::<Vec<_>>(),
            remaining
        );
        let secrets = bench.reload(&bench.encryptor).unwrap().objects::<Secret>();
        assert_eq!(
            (secrets.len(), &secrets[0].data["password"].0[..]),
            (60, &b"edited"[..])
        );
    }
}
