use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use rustix::net::RecvFlags;
use rustix::process::Signal;

use super::protocol::{Request, SOCKET};
use crate::namespace::Namespace;

const PATIENCE: Duration = Duration::from_secs(10);

/// The agent's connection to its keeper.
pub struct Keeper(BufReader<UnixStream>);

impl Keeper {
    /// It fails if none runs for the router in `folder`.
    pub fn connect(folder: &Path) -> io::Result<Self> {
        let stream = UnixStream::connect(folder.join(SOCKET))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn ask(&mut self, request: &Request) -> io::Result<()> {
        let mut line = serde_json::to_string(request)? + "\n";
        let answered = self.0.get_mut().write_all(line.as_bytes()).and_then(|()| {
            line.clear();
            self.0.read_line(&mut line)
        });
        match answered {
            Ok(0) => Err(io::Error::other("the network's keeper has ended")),
            Ok(_) => {
                serde_json::from_str::<Option<String>>(&line)?.map_or(Ok(()), |cause| Err(io::Error::other(cause)))
            }
            Err(error) => {
                // One that hangs serves nobody, and keeps the ports from its successor.
                if let Ok(keeper) = rustix::net::sockopt::socket_peercred(self.0.get_ref())
                    && error.kind() == io::ErrorKind::WouldBlock
                {
                    let _ = rustix::process::kill_process(keeper.pid, Signal::KILL);
                }
                Err(error)
            }
        }
    }

    pub(crate) fn hold(&mut self, name: &str, namespace: Option<&Namespace>) -> io::Result<()> {
        self.ask(&Request::Hold {
            name: name.into(),
            namespace: namespace.map(Namespace::path),
        })
    }

    pub fn has_ended(&self) -> bool {
        let peeked = rustix::net::recv(self.0.get_ref(), &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT);
        peeked != Err(rustix::io::Errno::AGAIN)
    }

    /// Returns once its ports are free.
    pub fn dismiss(mut self) {
        // The answer is the end of the connection.
        let _ = self.ask(&Request::Exit);
    }
}
