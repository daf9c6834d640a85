mod bench;
mod job_types;
mod older_agents;
mod placement;
mod properties;
mod rollouts;
mod slots;
mod validation;
