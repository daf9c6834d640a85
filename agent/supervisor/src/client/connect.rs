//! Finding or launching the supervisor, and the handshake.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use crate::folder::Folder;
use crate::protocol::{self, Greeting, Hello, VERSION, Verdict, Versioned};
use crate::{Hierarchy, Lifetime, Task};

/// Outlasts a tied predecessor that is still stopping its tasks.
const DEADLINE: Duration = Duration::from_secs(15);

/// A launch can lose the lock to a rival that is gone again by the time we look, so one failure proves nothing.
const MAX_LAUNCHES: u32 = 3;

/// A command that calls [`crate::serve`] and prints its error, if any, to stderr. The folder is appended to
/// `arguments`.
#[derive(Clone, Debug)]
pub struct Launcher {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// The socket of [`crate::serve_launches`]. The command is run there, unless nothing listens.
    pub socket: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the supervisor's folder {}", path.display())]
    Folder { path: PathBuf, source: io::Error },
    #[error("cannot launch the supervisor {}", program.display())]
    Launch { program: PathBuf, source: io::Error },
    #[error("the supervisor exited as it started: {output}")]
    Exited { output: String },
    #[error(
        "the running supervisor speaks protocol version {supervisor} and this agent version {agent}; its tasks still \
         run, and the release that started it can drain them"
    )]
    Version { agent: u32, supervisor: u32 },
    #[error("cannot understand the supervisor's greeting")]
    Greeting(#[source] serde_json::Error),
    #[error("the folder's supervisor runs tasks that must outlive their agent, so it cannot be tied to this one")]
    Independent,
    #[error("the folder's supervisor is hung, still shutting down, or tied to another agent")]
    TimedOut,
}

pub(super) struct Welcome {
    pub reader: BufReader<OwnedReadHalf>,
    pub writer: OwnedWriteHalf,
    pub pid: u32,
    pub tasks: Vec<Task>,
    pub cgroups: Option<Hierarchy>,
    pub joins_networks: bool,
    pub holds_sockets: bool,
}

pub(super) async fn connect(path: &Path, launcher: &Launcher, lifetime: Lifetime) -> Result<Welcome, ConnectError> {
    let unusable = |source| ConnectError::Folder {
        path: path.into(),
        source,
    };
    let path = std::path::absolute(path).map_err(unusable)?;
    let folder = Folder::open(&path).map_err(unusable)?;
    let attempts = async {
        let mut launches = 0;
        let mut output = String::new();
        let mut pause = Duration::from_millis(1);
        loop {
            if let Some(welcome) = greet(&folder, lifetime).await? {
                return Ok(welcome);
            }
            if folder.try_lock().map_err(unusable)?.is_none() {
                // Only when another supervisor is on its way in or out.
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(Duration::from_millis(50));
            } else if launches < MAX_LAUNCHES {
                launches += 1;
                output = launcher.launch(&path).await.map_err(|source| ConnectError::Launch {
                    program: launcher.program.clone(),
                    source,
                })?;
            } else {
                return Err(ConnectError::Exited { output });
            }
        }
    };
    tokio::time::timeout(DEADLINE, attempts)
        .await
        .map_err(|_| ConnectError::TimedOut)?
}

impl Launcher {
    /// Returns what the program wrote to stderr before closing it, which it does once it listens, or by exiting.
    pub async fn launch(&self, folder: &Path) -> io::Result<String> {
        let mut output = Vec::new();
        if let Some(socket) = &self.socket
            && let Ok(mut stream) = UnixStream::connect(socket).await
        {
            let arguments = self.arguments.iter().map(OsString::as_os_str);
            for word in [self.program.as_os_str()]
                .into_iter()
                .chain(arguments)
                .chain([folder.as_os_str()])
            {
                stream.write_all(&[word.as_encoded_bytes(), b"\0"].concat()).await?;
            }
            stream.shutdown().await?;
            stream.take(16 << 10).read_to_end(&mut output).await?;
            return Ok(String::from_utf8_lossy(&output).trim().to_owned());
        }
        let mut child = tokio::process::Command::new(&self.program)
            .args(&self.arguments)
            .arg(folder)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let stderr = child.stderr.take();
        tokio::spawn(async move { child.wait().await });
        if let Some(stderr) = stderr {
            stderr.take(16 << 10).read_to_end(&mut output).await?;
        }
        Ok(String::from_utf8_lossy(&output).trim().to_owned())
    }
}

/// `None` if no supervisor is there to serve us now.
async fn greet(folder: &Folder, lifetime: Lifetime) -> Result<Option<Welcome>, ConnectError> {
    let Ok(stream) = UnixStream::connect(folder.socket()).await else {
        return Ok(None);
    };
    let (reader, mut writer) = stream.into_split();
    let mut reader = BufReader::new(reader);
    let hello = protocol::encode(&Hello {
        version: VERSION,
        lifetime,
    })
    .map_err(ConnectError::Greeting)?;
    let mut line = Vec::new();
    let answered = writer.write_all(&hello).await.is_ok() && reader.read_until(b'\n', &mut line).await.is_ok();
    if !answered || !line.ends_with(b"\n") {
        return Ok(None);
    }
    let Versioned { version } = serde_json::from_slice(&line).map_err(ConnectError::Greeting)?;
    let mismatch = ConnectError::Version {
        agent: VERSION,
        supervisor: version,
    };
    if version != VERSION {
        return Err(mismatch);
    }
    match serde_json::from_slice::<Greeting>(&line)
        .map_err(ConnectError::Greeting)?
        .verdict
    {
        Verdict::Welcome {
            pid,
            tasks,
            cgroups,
            joins_networks,
            holds_sockets,
        } => Ok(Some(Welcome {
            reader,
            writer,
            pid,
            tasks,
            cgroups,
            joins_networks,
            holds_sockets,
        })),
        Verdict::Busy => Ok(None),
        Verdict::Independent => Err(ConnectError::Independent),
        Verdict::Incompatible => Err(mismatch),
    }
}
