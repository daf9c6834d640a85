//! `orchctl init`.

use crate::session::Globals;
use crate::{CliError, Out};

/// Print a starter job
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl init > job.yaml
  orchctl init shop > shop.yaml")]
pub(crate) struct Init {
    /// The job's name
    #[arg(default_value = "example")]
    name: String,
}

impl Init {
    pub(crate) fn run(self, globals: &Globals, out: Out) -> Result<(), CliError> {
        Ok(out.write_all(starter(&self.name, globals.namespace.as_deref())?.as_bytes())?)
    }
}

fn starter(name: &str, namespace: Option<&str>) -> Result<String, CliError> {
    let text = orch_apply::starter_job(name, namespace);
    match orch_manifest_parser::read("", text.as_bytes())
        .err()
        .and_then(|problems| problems.0.into_iter().next())
    {
        Some(problem) => Err(CliError::Usage(format!("{}: {}", problem.field, problem.message))),
        None => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_starter_is_valid_or_refused() {
        assert!(
            starter("no", Some("shop"))
                .unwrap()
                .contains("  name: \"no\"\n  namespace: shop\n")
        );
        assert!(starter("My Job", None).is_err());
    }
}
