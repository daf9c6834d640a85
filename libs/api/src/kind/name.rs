//! The name of a kind, and what follows from its declaration alone.

use serde::{Deserialize, Serialize};

use super::field;
use crate::kind::with_kinds;
use crate::table::{column, wide};
use crate::{ApplyOrder, KindInfo, ObjectKey, OnRestore, Release, Text, UserRole, V0_1, V0_2};

macro_rules! declare_names {
    ($($(#[$cfg:meta])? $kind:ident = $scope:ident($plural:literal) { $($fact:ident: $value:expr,)* })*) => {
        /// On the wire, a kind is its plural. What takes the kind's type is reached through its `Codec`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($(#[$cfg])? $kind),* }

        impl Kind {
            pub const ALL: &[Kind] = &[$($(#[$cfg])? Self::$kind),*];
        }

        static INFOS: [KindInfo; Kind::ALL.len()] = [$(
            $(#[$cfg])? KindInfo { $($fact: $value,)* ..KindInfo::$scope(stringify!($kind), $plural) }
        ),*];
    };
}
with_kinds!(declare_names);

impl Kind {
    pub const fn info(self) -> &'static KindInfo {
        &INFOS[self as usize]
    }

    pub fn from_plural(plural: &str) -> Option<Kind> {
        Self::ALL.iter().copied().find(|kind| kind.info().plural == plural)
    }

    /// Whether its objects can own and be owned, and so whether the garbage collector watches it.
    pub fn takes_part_in_ownership(self) -> bool {
        self.info().takes_part_in_ownership
    }

    /// Whether controllers are shown only the owners and finalizers of its objects, and never their contents.
    pub fn is_opaque_to_controllers(self) -> bool {
        self.info().is_opaque_to_controllers
    }

    pub fn is_known_to(self, release: &Release) -> bool {
        self.info().since <= release.max(&V0_1)
    }

    /// The URL path of an object, or of its collection when the name is empty.
    pub fn path(self, key: &ObjectKey) -> String {
        let info = self.info();
        let root = if info.api_version == "v1" { "api" } else { "apis" };
        let mut path = format!("/{root}/{}", info.api_version);
        if info.namespaced && !key.namespace.is_empty() {
            path += "/namespaces";
            push_segment(&mut path, &key.namespace);
        }
        push_segment(&mut path, info.plural);
        if !key.name.is_empty() {
            push_segment(&mut path, &key.name);
        }
        path
    }
}

impl Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.info().plural)
    }
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let plural = Text::deserialize(deserializer)?;
        Self::from_plural(&plural).ok_or_else(|| serde::de::Error::custom(format!("unknown resource {plural:?}")))
    }
}

/// Escapes a segment, so that a name someone typed stays one name.
fn push_segment(path: &mut String, segment: &str) {
    path.push('/');
    for byte in segment.bytes() {
        match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' => path.push(byte.into()),
            _ => *path += &format!("%{byte:02X}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_path_segment() {
        let path = Kind::Job.path(&ObjectKey::new("default", "a/b?c"));
        assert_eq!(path, "/apis/orch.dev/v1/namespaces/default/jobs/a%2Fb%3Fc");
    }
}
