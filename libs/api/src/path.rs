//! Where objects are served.

use crate::{Kind, ObjectKey};

impl Kind {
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
