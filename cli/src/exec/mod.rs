//! `orchctl exec`.

mod terminal;

use std::io::{self, IsTerminal};

use futures::stream;
use orch_api::wire::exec::{self, Decoder, Ending, Message};
use orch_api::{Allocation, Kind, ObjectKey, Phase, TaskState};
use orch_client::{Request, Response};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use self::terminal::RawMode;
use crate::api::typed;
use crate::session::{Globals, Session};
use crate::work::{self, Work};
use crate::{CliError, text};

/// Run a command inside a task, and exit with its code
///
/// For a job, this picks the first running instance that has the task. The command is ended if orchctl goes.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl exec hello -- env
  orchctl exec shop --task web -it -- /bin/sh")]
pub(crate) struct Exec {
    /// A name, job/NAME or allocation/NAME
    #[arg(value_name = "JOB|ALLOCATION")]
    target: String,
    /// Needed if there are several main tasks
    #[arg(long, short = 'c', alias = "container")]
    task: Option<String>,
    /// Pass standard input to the command
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Give the command a terminal
    #[arg(short, long)]
    tty: bool,
    /// The program and its arguments. No shell reads them
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

type Input = mpsc::Sender<Message>;

impl Exec {
    pub(crate) async fn run(mut self, globals: &Globals) -> Result<(), CliError> {
        if self.tty && self.stdin && !io::stdin().is_terminal() {
            // A terminal would echo the input, and cannot tell the command that it has ended.
            text::note("warning: standard input is not a terminal, so the command gets none");
            self.tty = false;
        }
        let session = globals.connect()?;
        let allocation = self.allocation(&session).await?;
        // A connection of its own, which is not given up as quickly as one that has other servers to turn to.
        let client = session.api.client.only_to(session.api.client.server().await?)?;
        let (input, mut queued) = mpsc::channel::<Message>(4);
        let frames = stream::poll_fn(move |context| {
            queued
                .poll_recv(context)
                .map(|next| next.map(|next| Ok(next.frames().collect::<Vec<_>>().concat().into())))
        });
        let response = client.send(self.request(&allocation).stream(frames)).await?;

        let mut terminated = signal(SignalKind::terminate()).map_err(CliError::Runtime)?;
        let _raw = (self.tty && self.stdin)
            .then(RawMode::enter)
            .transpose()
            .map_err(CliError::Runtime)?;
        if self.tty {
            tokio::spawn(send_sizes(
                input.clone(),
                signal(SignalKind::window_change()).map_err(CliError::Runtime)?,
            ));
        }
        let ending = tokio::select! {
            ending = print_output(response) => ending?,
            Err(cause) = send_input(&input), if self.stdin => return Err(CliError::Read { path: "<stdin>".into(), cause }),
            // Caught, so that the terminal is put back.
            _ = terminated.recv() => Ending::Exited(143),
        };
        match ending {
            Ending::Exited(0) => Ok(()),
            Ending::Exited(code) => Err(CliError::Exit {
                code: code.try_into().unwrap_or(u8::MAX),
                cause: None,
            }),
            Ending::Failed(cause) => Err(CliError::Unmet(cause)),
        }
    }

    async fn allocation(&self, session: &Session) -> Result<ObjectKey, CliError> {
        let job = match Work::find(session, &self.target).await? {
            Work::Allocation(allocation) => return Ok(allocation.metadata.key()),
            Work::Job(job) => job.metadata.key(),
        };
        let allocations = work::allocations_of(&job).objects(&session.api).await?;
        let mut allocations: Vec<Allocation> = allocations.iter().map(typed).collect::<Result<_, _>>()?;
        allocations.retain(|Allocation { status, .. }| {
            let mut running = status.tasks.iter().filter(|task| task.state == TaskState::Running);
            matches!(status.phase, Phase::Pending | Phase::Running)
                && running.any(|task| self.task.as_deref().is_none_or(|wanted| task.name == wanted))
        });
        let first = allocations
            .iter()
            .min_by_key(|one| (!one.is_wanted(), &one.spec.group, one.spec.index));
        first.map(|allocation| allocation.metadata.key()).ok_or_else(|| {
            let task = self.task.as_ref().map(|task| format!(" {task:?}")).unwrap_or_default();
            let name = &job.name;
            CliError::Unmet(format!(
                "job {name:?} has no running task{task}; see `orchctl describe job {name}`"
            ))
        })
    }

    fn request(&self, allocation: &ObjectKey) -> Request {
        // Built here, as `query` leaves out what is empty, and an empty argument counts.
        let mut query = form_urlencoded::Serializer::new(String::new());
        let command = query
            .extend_pairs(self.command.iter().map(|word| ("command", word)))
            .finish();
        Request::post(format!("{}/exec?{command}", Kind::Allocation.path(allocation)))
            .header("content-type", exec::CONTENT_TYPE)
            .query("task", self.task.as_deref().unwrap_or_default())
            .query("stdin", self.stdin)
            .query("stdout", true)
            .query("stderr", true)
            .query("tty", self.tty)
    }
}

async fn send_input(input: &Input) -> io::Result<()> {
    let mut stdin = tokio::io::stdin();
    let mut buffer = vec![0; exec::LONGEST_DATA];
    loop {
        let count = stdin.read(&mut buffer).await?;
        let message = match count {
            0 => Message::new(exec::CLOSE, [exec::STDIN]),
            _ => Message::new(exec::STDIN, &buffer[..count]),
        };
        if input.send(message).await.is_err() || count == 0 {
            return Ok(());
        }
    }
}

async fn send_sizes(input: Input, mut changes: tokio::signal::unix::Signal) {
    while let Some(size) = terminal::size() {
        let message = Message::new(exec::RESIZE, serde_json::json!(size).to_string());
        if input.send(message).await.is_err() || changes.recv().await.is_none() {
            break;
        }
    }
}

/// Writes off the runtime's thread, so that the connection stays alive while a pager holds up the output.
async fn print_output(mut response: Response) -> Result<Ending, CliError> {
    let mut decoder = Decoder::default();
    let mut stdout = tokio::io::stdout();
    let mut stderr = tokio::io::stderr();
    while let Some(chunk) = response.chunk().await? {
        decoder.push(&chunk);
        while let Some(Message { channel, data }) = decoder.pop() {
            let out: &mut (dyn AsyncWrite + Unpin) = match channel {
                exec::STDOUT => &mut stdout,
                exec::STDERR => &mut stderr,
                exec::STATUS => return Ok(Ending::parse(&data)),
                _ => continue,
            };
            out.write_all(&data).await?;
            out.flush().await?;
        }
    }
    Ok(Ending::Failed("the session ended before the command did".into()))
}
