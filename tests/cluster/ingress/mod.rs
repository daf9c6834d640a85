//! `orch ingress`, with real clients in front and real servers behind. Its drills are in `drills::ingress`.

mod changes;
mod clients;
mod limits;
pub(crate) mod load;
pub(crate) mod proxy;
mod routing;
mod shop;

use serde_json::{Value, json};

use self::proxy::*;
use self::shop::Shop;
use crate::harness::*;
