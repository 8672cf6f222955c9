mod approving;
mod built_in;
mod commands;
mod continuity;
mod digests;
mod dispatching;
mod intake;
mod roadmaps;
