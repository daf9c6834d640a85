//! A container that does nothing but hold the network of a group's containers, so that each can restart alone.
//!
//! Its image is made here, from a program of a few instructions, as a node may have no registry to pull one from.

use std::convert::Infallible;
use std::net::IpAddr;
use std::time::Duration;

use bollard::body_full;
use bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};
use bollard::query_parameters::CreateImageOptions;
use futures::{StreamExt, TryStreamExt};
use orch_api::Uid;
use orch_backoff::Backoff;
use orch_supervisor::StoppedBy;

use super::engine::{CONFLICT, Condition, NOT_FOUND, status};
use super::{Container, DockerDriver, config};
use crate::drivers::{DriverError, Launch};

/// Change the tag with the program.
const IMAGE: &str = "orch.invalid/network-holder:1";

/// The ELF number of the machine, and its code for `loop { pause() }`.
const CODE: Option<(u16, &[u8])> = if cfg!(target_arch = "x86_64") {
    // mov eax, 34; syscall; jmp to the start
    Some((62, &[0xb8, 34, 0, 0, 0, 0x0f, 0x05, 0xeb, 0xf7]))
} else if cfg!(target_arch = "aarch64") {
    // There is no `pause`, so `ppoll` on nothing: mov x0 to x3, 0; mov x8, 73; svc 0; b to the start
    Some((
        183,
        &[
            0, 0, 0x80, 0xd2, 1, 0, 0x80, 0xd2, 2, 0, 0x80, 0xd2, 3, 0, 0x80, 0xd2, 0x28, 9, 0x80, 0xd2, 1, 0, 0, 0xd4,
            0xfa, 0xff, 0xff, 0x17,
        ],
    ))
} else {
    None
};

pub(super) fn name_of(allocation: Uid) -> String {
    format!("orch-{allocation}-network")
}

impl DockerDriver {
    /// Starts the allocation's holder unless it runs, and returns its name.
    pub(super) async fn hold_network(&self, launch: &Launch<'_>) -> Result<String, DriverError> {
        let (name, client) = (name_of(launch.allocation), self.engine.client()?);
        let turn = self.table.lock().holders.entry(launch.allocation).or_default().clone();
        let _turn = turn.lock().await;
        if self.is_on_another_address(&name, launch).await? {
            self.engine.remove(&name).await?;
        }
        match self.engine.condition_of(&name).await? {
            Condition::Running { .. } => return Ok(name),
            Condition::Stopped => {}
            Condition::Absent => {
                self.import_holder().await?;
                self.create(&name, self.describe_holder(launch)).await?;
            }
        }
        // Once it runs again, nothing shows that these are still in the network that it had before.
        for container in self.containers_of(launch.allocation) {
            self.stop_stranded(&container).await?;
        }
        match client.start_container(&name, None).await {
            Err(error) if matches!(status(&error), Some(NOT_FOUND | CONFLICT)) => {
                Err(DriverError::Unavailable("Docker is still removing the group's network".into()))
            }
            outcome => Ok(outcome.map(|()| name)?),
        }
    }

    /// One that publishes on every address is on the right one too.
    async fn is_on_another_address(&self, holder: &str, launch: &Launch<'_>) -> Result<bool, DriverError> {
        let found = match self.engine.client()?.inspect_container(holder, None).await {
            Err(error) if status(&error) == Some(NOT_FOUND) => return Ok(false),
            found => found?.host_config.and_then(|host| host.port_bindings).unwrap_or_default(),
        };
        let mut addresses =
            found.into_values().flatten().flatten().filter_map(|bound| bound.host_ip?.parse::<IpAddr>().ok());
        Ok(addresses.any(|address| launch.ports.iter().all(|port| port.host_ip != address)))
    }

    /// A container runs on when its holder is killed or restarted, but nothing reaches it any more.
    pub(super) async fn mind_network(&self, container: &Container) -> Infallible {
        let (record, mut joined) = (container.record(), None);
        if !record.shares_network {
            return std::future::pending().await;
        }
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
        let holder = name_of(record.allocation);
        loop {
            match (self.engine.condition_of(&holder).await, self.engine.client()) {
                (Ok(now @ Condition::Running { .. }), Ok(client)) if *joined.get_or_insert(now) == now => {
                    std::pin::pin!(client.wait_container(&holder, None)).next().await;
                }
                (Ok(_), Ok(_)) if self.stop_stranded(container).await.is_ok() => break,
                _ => {}
            }
            backoff.wait().await;
        }
        std::future::pending().await
    }

    /// One that has ended by itself keeps its own exit.
    async fn stop_stranded(&self, container: &Container) -> Result<(), DriverError> {
        let record = container.record();
        if record.shares_network
            && matches!(self.engine.condition_of(&container.name).await?, Condition::Running { .. })
        {
            self.begin_stop(container, record.stop, StoppedBy::LostNetwork);
        }
        Ok(())
    }

    /// Removes the holder, unless a container of the allocation is known.
    pub(super) async fn drop_network(&self, allocation: Uid) -> Result<(), DriverError> {
        let turn = self.table.lock().holders.entry(allocation).or_default().clone();
        let _turn = turn.lock().await;
        if self.containers_of(allocation).iter().all(|container| container.has_ended()) {
            self.engine.remove(&name_of(allocation)).await?;
            // Whoever waits for a turn is about to make another.
            let mut table = self.table.lock();
            if std::sync::Arc::strong_count(&turn) == 2 {
                table.holders.remove(&allocation);
            }
        }
        Ok(())
    }

    fn describe_holder(&self, launch: &Launch) -> ContainerCreateBody {
        let network = config::network(launch);
        let host = HostConfig {
            cap_drop: Some(vec!["ALL".into()]),
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            ..network.host_config.unwrap_or_default()
        };
        ContainerCreateBody {
            image: Some(IMAGE.into()),
            entrypoint: Some(vec!["/hold".into()]),
            user: Some("65534:65534".into()),
            labels: Some(config::labels(launch, &self.owner)),
            host_config: Some(host),
            ..network
        }
    }

    async fn import_holder(&self) -> Result<(), DriverError> {
        let _alone = self.importing.lock().await;
        if self.image(IMAGE).await?.is_some() {
            return Ok(());
        }
        let unknown = "on this architecture, a group with several containers needs the host's network";
        let program = CODE.map(executable).ok_or(DriverError::Forbidden(unknown.into()))?;
        let (mut header, mut archive) = (tar::Header::new_gnu(), tar::Builder::new(Vec::new()));
        header.set_size(program.len() as u64);
        header.set_mode(0o555);
        let archive = archive.append_data(&mut header, "hold", &program[..]).and_then(|()| archive.into_inner());
        let archive = body_full(archive.map_err(DriverError::system("pack the network holder"))?.into());
        let options = CreateImageOptions { from_src: Some("-".into()), repo: Some(IMAGE.into()), ..Default::default() };
        Ok(self
            .engine
            .client()?
            .create_image(Some(options), Some(archive), None)
            .try_for_each(async |_| Ok(()))
            .await?)
    }
}

/// A 64-bit, little-endian ELF file with one segment, which is all of it.
fn executable((machine, code): (u16, &[u8])) -> Vec<u8> {
    const ADDRESS: u64 = 0x40_0000;
    const HEADERS: u64 = 64 + 56;
    let length = HEADERS + code.len() as u64;
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    let mut put = |bytes: usize, values: &[u64]| {
        values.iter().for_each(|value| file.extend(&value.to_le_bytes()[..bytes]));
    };
    put(2, &[2, machine.into()]); // An executable.
    put(4, &[1]); // The format's version.
    put(8, &[ADDRESS + HEADERS, 64, 0]); // The entry; where the segments and the sections are listed.
    put(4, &[0]); // Flags.
    put(2, &[64, 56, 1, 0, 0, 0]); // The sizes of both headers; one segment; no sections.
    put(4, &[1, 5]); // Load it, to be read and run.
    put(8, &[0, ADDRESS, ADDRESS, length, length, 0x1_0000]); // From, to, how much, and the alignment.
    file.extend(code);
    file
}
