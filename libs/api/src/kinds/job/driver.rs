//! The ways to run a task, and what sets them apart.

/// What runs a task. A node lists those that it has in `status.drivers`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DriverName {
    Process,
    Docker,
}

impl DriverName {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Process => "process",
            Self::Docker => "docker",
        }
    }

    /// Whether a task starts from an image, which may name its program and is pulled beforehand.
    pub fn runs_images(self) -> bool {
        match self {
            Self::Process => false,
            Self::Docker => true,
        }
    }

    /// Whether a task has a file tree of its own, and sees of the node's only what is mounted there. Its folders are
    /// then at `/local`, `/secrets` and `/alloc`.
    pub fn isolates_files(self) -> bool {
        match self {
            Self::Process => false,
            Self::Docker => true,
        }
    }

    /// Whether a group's `network` applies to a task. Otherwise it has the node's.
    pub fn isolates_network(self) -> bool {
        match self {
            Self::Process => false,
            Self::Docker => true,
        }
    }

    /// Whether a task's `user` is one of the node's.
    pub fn runs_as_node_user(self) -> bool {
        match self {
            Self::Process => true,
            Self::Docker => false,
        }
    }
}
