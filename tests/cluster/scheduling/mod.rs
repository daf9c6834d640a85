//! Placement, rollouts and drains.
