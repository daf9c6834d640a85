//! Service discovery: what people, Prometheus and Traefik are told of the healthy instances, and the names that
//! namespaces must share for it. No I/O.

mod instance;
mod names;
mod prometheus;
mod services;
mod traefik;

pub use names::index::NameIndex;
pub use names::name::{Name, Transport};
pub use names::record::keep_contested_names;
pub use names::shared::SharedNames;
pub use names::taking::TakenNames;
pub use services::{Services, conflicts};
