//! `orchctl api`.

use std::io::IsTerminal;
use std::path::PathBuf;

use http::Method;
use orch_client::Request;

use crate::create::read_file;
use crate::session::Globals;
use crate::{CliError, Out};

/// Send one request to the API, and print the body of its answer
///
/// POST, PUT and PATCH send standard input, unless that is a terminal. A write is never sent twice.
#[derive(clap::Args)]
#[command(override_usage = "orchctl api [OPTIONS] [METHOD] PATH")]
#[command(after_help = "Examples:
  orchctl api /version
  orchctl api /apis/orch.dev/v1/jobs?watch=true
  orchctl api POST /api/v1/namespaces -f namespace.json
  orchctl api -X DELETE /api/v1/namespaces/staging")]
pub(crate) struct Raw {
    /// The path with its query, after a method if that is not GET
    #[arg(required = true, num_args = 1..=2, value_name = "PATH")]
    words: Vec<String>,
    /// Another way to give the method
    #[arg(short = 'X', long)]
    method: Option<String>,
    /// The body, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    filename: Option<PathBuf>,
    /// The body's type [default: application/json, or application/merge-patch+json for PATCH]
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// The type of answer to ask for
    #[arg(long, value_name = "TYPE")]
    accept: Option<String>,
}

impl Raw {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        if globals.namespace.is_some() {
            return Err(CliError::usage("the path names the namespace; leave out -n"));
        }
        let session = globals.connect()?;
        let mut response = session.api.client.send(self.request()?).await?;
        let mut ends_a_line = true;
        while let Some(chunk) = response.chunk().await? {
            ends_a_line = chunk.last().map_or(ends_a_line, |last| *last == b'\n');
            out.write_all(&chunk)?;
            out.flush()?;
        }
        if !ends_a_line && std::io::stdout().is_terminal() {
            writeln!(out)?;
        }
        Ok(())
    }

    fn request(self) -> Result<Request, CliError> {
        let (method, path) = match (&self.words[..], &self.method) {
            ([path], None) if self.filename.is_some() => ("POST", path),
            ([path], None) => ("GET", path),
            ([path], Some(method)) | ([method, path], None) => (method.as_str(), path),
            _ => return Err(CliError::usage("give the method once")),
        };
        let known = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
        let method = known
            .into_iter()
            .find(|known| known.as_str().eq_ignore_ascii_case(method));
        let method = method.ok_or_else(|| CliError::usage("the method must be GET, POST, PUT, PATCH or DELETE"))?;
        if path.split('?').next().is_some_and(|path| path.contains("://")) {
            return Err(CliError::usage(
                "give only a path, such as /version; the kubeconfig names the server",
            ));
        }
        let takes_input = !matches!(method, Method::GET | Method::DELETE) && !std::io::stdin().is_terminal();
        let usual_type = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let mut request = Request::new(method, format!("/{}", path.trim_start_matches('/')));
        if let Some(accept) = self.accept {
            request = request.header("accept", accept);
        }
        match self.filename.or_else(|| takes_input.then(|| "-".into())) {
            Some(file) => {
                let content_type = self.content_type.unwrap_or_else(|| usual_type.into());
                Ok(request.header("content-type", content_type).bytes(read_file(&file)?))
            }
            None if self.content_type.is_some() => Err(CliError::usage("--content-type needs a body")),
            None => Ok(request),
        }
    }
}
