use std::process::ExitCode;

use clap::Parser;

/// The simulated agents should leave the server as much of the machine as they can.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match orch_bench::run(&orch_bench::Command::parse(), &mut std::io::stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            orch_bench::progress(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
