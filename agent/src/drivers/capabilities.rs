/// How a driver's tasks differ from plain processes of the node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Capabilities {
    /// A task runs from an image, which must be on the node before it starts.
    pub has_images: bool,
    /// A task sees only what is mounted for it, with its folders at `/local`, `/secrets` and `/alloc`. Its user is none
    /// of the node's.
    pub has_own_filesystem: bool,
    /// In bridge mode a task has its own addresses, and its ports are published on the node's.
    pub has_own_network: bool,
    /// An attempt that has started has an id of the runtime's, which the task's status shows.
    pub has_runtime_ids: bool,
    /// A start that goes unanswered can be given up, as whatever has become of it can be removed.
    pub can_undo_start: bool,
}
