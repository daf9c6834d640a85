use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;

use crate::backend::Backend;
use crate::embedded::Embedded;
use crate::epoch::Epoch;
use crate::etcd::Etcd;
use crate::layout::Layout;
use crate::pointer::Pointer;
use crate::tracker::{Tracker, swap_pointer};
use crate::{Location, Store, StoreError, Version, envelope};

/// Every commit carries the pointer, and has only so much room for it.
const MAX_FINGERPRINT_BYTES: usize = 256;

/// A value, and how far the store had come when it was read.
pub struct Peek {
    pub value: Bytes,
    /// See [`Store::epoch_base`].
    pub epoch_base: Version,
    pub latest: Version,
}

/// A store that has been reached, and not yet claimed.
pub struct Connection {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) layout: Layout,
}

impl Connection {
    /// Fails with `Unavailable` if no etcd member answers within a few seconds; the caller may try again.
    pub async fn open(location: Location, region: &str) -> Result<Connection, StoreError> {
        let layout = Layout::new(region)?;
        let backend: Arc<dyn Backend> = match location {
            Location::Embedded(path) => Arc::new(Embedded::open(path, layout.clone()).await?),
            Location::Etcd(options) => Arc::new(Etcd::connect(&options, layout.clone()).await?),
        };
        Ok(Self { backend, layout })
    }

    /// The fingerprint of the root key that the store belongs to, or `None` if it is empty. Changes nothing.
    pub async fn pinned_fingerprint(&self) -> Result<Option<String>, StoreError> {
        let stored = self.backend.state().await?.pointer;
        stored
            .map(|stored| Ok(Pointer::decode(&stored)?.root_key_fingerprint))
            .transpose()
    }

    /// The first value whose key starts with `prefix`, even in a store that is rewound. Changes nothing.
    pub async fn peek(&self, prefix: &str) -> Result<Option<Peek>, StoreError> {
        let Some(stored) = self.backend.state().await?.pointer else {
            return Ok(None);
        };
        let pointer = Pointer::decode(&stored)?;
        let (state, mut pages) = self
            .backend
            .snapshot(self.layout.data(pointer.generation) + prefix)
            .await?;
        if state.pointer.as_ref() != Some(&stored) {
            return Err(StoreError::Replaced);
        }
        let Some(entry) = pages.next().await.transpose()?.into_iter().flatten().next() else {
            return Ok(None);
        };
        let (_, value) = envelope::open(&entry.key, &entry.value)?;
        let epoch = Epoch::new(&self.layout, pointer, stored, state.head);
        Ok(Some(Peek {
            value,
            epoch_base: Version(epoch.pointer.epoch_base),
            latest: epoch.end_of(state.head),
        }))
    }

    /// Pins `fingerprint` in an empty store, or checks it against the pin. Of servers that race, one sets the pin.
    /// It is safe to call again after any error.
    pub async fn claim(&self, fingerprint: &str) -> Result<Store, StoreError> {
        if fingerprint.len() > MAX_FINGERPRINT_BYTES {
            return Err(StoreError::Invalid(format!(
                "a fingerprint has at most {MAX_FINGERPRINT_BYTES} bytes"
            )));
        }
        let mut state = self.backend.state().await?;
        if state.pointer.is_none() {
            swap_pointer(&*self.backend, &self.layout, None, None, &Pointer::first(fingerprint)).await?;
            state = self.backend.state().await?;
        }
        let stored = state.pointer.ok_or(StoreError::Erased)?;
        let pointer = Pointer::decode_pinned_to(&stored, fingerprint)?;
        let epoch = Epoch::new(&self.layout, pointer, stored, state.head);
        Ok(Store::start(Tracker::start(
            self.backend.clone(),
            self.layout.clone(),
            epoch,
        )))
    }
}
