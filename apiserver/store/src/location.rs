//! Where a store is.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// A file for one process. It is created if need be, in a folder that must exist.
    Embedded(PathBuf),
    Etcd(EtcdOptions),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EtcdOptions {
    /// Members of one cluster, as `http://HOST:PORT` or `https://HOST:PORT`.
    pub endpoints: Vec<String>,
    /// PEM certificates to verify the members against. `https` needs it.
    pub ca_file: Option<PathBuf>,
    /// A PEM client certificate, which goes with `key_file`.
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}
