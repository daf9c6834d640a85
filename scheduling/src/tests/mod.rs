mod bench;
mod job_types;
mod placement;
mod properties;
mod rollouts;
mod slots;
mod validation;
