mod limits;
mod orders;
mod renewals;
mod world;
