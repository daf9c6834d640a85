//! `orchctl completion`.

use clap_complete::Shell;

use crate::{CliError, Out};

/// Print a script that makes a shell complete commands and flags
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl completion bash > ~/.local/share/bash-completion/completions/orchctl
  orchctl completion zsh > ~/.zfunc/_orchctl
  orchctl completion fish > ~/.config/fish/completions/orchctl.fish")]
pub(crate) struct Completion {
    shell: Shell,
}

impl Completion {
    pub(crate) fn run(self, mut root: clap::Command, out: Out) -> Result<(), CliError> {
        // The generator panics if a write fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut root, "orchctl", &mut script);
        Ok(out.write_all(&script)?)
    }
}
