//! What clients of the service network notice of changes and outages.

mod changes;
mod databases;
mod upgrade;

use serde_json::json;

use crate::harness::*;
use crate::network::lab::*;
