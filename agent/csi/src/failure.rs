//! What a failed call means for the next one.

use tonic::Code;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{call} failed with {code:?}: {message}")]
pub struct CallError {
    /// The method, such as `NodeStageVolume`.
    pub call: &'static str,
    pub code: Code,
    pub message: String,
}

impl CallError {
    /// Whether the specification forbids repeating the call until the request or its cause has changed. After any
    /// other failure the outcome is unknown, and the call is repeated with backoff.
    pub fn is_final(&self) -> bool {
        match self.code {
            Code::InvalidArgument | Code::PermissionDenied | Code::Unauthenticated | Code::Unimplemented => true,
            Code::AlreadyExists => {
                matches!(
                    self.call,
                    "CreateVolume" | "ControllerPublishVolume" | "NodeStageVolume" | "NodePublishVolume"
                )
            }
            Code::OutOfRange => self.call == "CreateVolume",
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_specification_calls_final_is_final() {
        for (call, code, is_final) in [
            ("ControllerUnpublishVolume", Code::Unavailable, false),
            ("ControllerUnpublishVolume", Code::NotFound, false),
            ("ControllerUnpublishVolume", Code::AlreadyExists, false),
            ("ControllerUnpublishVolume", Code::Unauthenticated, true),
            ("ControllerPublishVolume", Code::FailedPrecondition, false),
            ("ControllerPublishVolume", Code::AlreadyExists, true),
            ("CreateVolume", Code::OutOfRange, true),
            ("NodeUnstageVolume", Code::OutOfRange, false),
        ] {
            assert_eq!(
                CallError {
                    call,
                    code,
                    message: String::new()
                }
                .is_final(),
                is_final,
                "{call} {code:?}"
            );
        }
    }
}
