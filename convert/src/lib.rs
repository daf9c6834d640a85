//! Turns Nomad job files into orch manifests.
