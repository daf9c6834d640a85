//! Stock kubectl, helm and k9s against a cluster.
