//! The daemon as a process, with a real Postgres, real sockets and a scripted PACS.

mod access;
mod database;
mod delivery;
mod faults;
mod harness;
mod jobs;
mod limits;
mod pacs;
mod receiving;
mod retention;
