//! The service network, on hosts made of namespaces. Its drills are in `drills::service_network`.

mod containers;
pub(crate) mod engine;
mod isolation;
pub(crate) mod lab;
mod machine;
mod services;

use serde_json::json;

use self::lab::*;
use crate::harness::*;
