//! Waits for events, serves the agent, and decides when the supervisor is done.

use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use serde_json::value::RawValue;

use super::peer::Peer;
use super::setup;
use super::tasks::Tasks;
use crate::Lifetime;
use crate::protocol::{Answer, Call, Greeting, Hello, Message, Refusal, Reply, Request, VERSION, Verdict};

/// How long we wait for a first agent, in case the one that launched us has died.
const FIRST_AGENT_DEADLINE: Duration = Duration::from_secs(10);
/// The most time that a task gets to stop once its tied agent is gone. A new agent waits for this.
const TIED_GRACE: Duration = Duration::from_secs(5);
const MAX_HANDSHAKES: usize = 8;

pub(super) struct EventLoop {
    listener: UnixListener,
    wakeup: BorrowedFd<'static>,
    tasks: Tasks,
    /// Connections that have not said hello yet.
    handshakes: Vec<Peer>,
    agent: Option<Peer>,
    /// `None` until the first agent connects.
    lifetime: Option<Lifetime>,
    first_agent_due: Option<Instant>,
    shutting_down: bool,
    shutdown_calls: Vec<u64>,
}

/// The answers that wait until nothing is left.
pub(super) struct LastReplies {
    agent: Option<Peer>,
    calls: Vec<u64>,
}

/// What there is to read.
struct Ready {
    signals: bool,
    output: bool,
    connection: bool,
    calls: bool,
}

impl EventLoop {
    pub(super) fn new(listener: UnixListener, wakeup: BorrowedFd<'static>, tasks: Tasks) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener,
            wakeup,
            tasks,
            handshakes: Vec::new(),
            agent: None,
            lifetime: None,
            first_agent_due: Some(Instant::now() + FIRST_AGENT_DEADLINE),
            shutting_down: false,
            shutdown_calls: Vec::new(),
        })
    }

    pub(super) fn run(mut self) -> io::Result<LastReplies> {
        while !self.is_done() {
            let ready = self.wait()?;
            if ready.signals {
                self.handle_signals();
            }
            if ready.output {
                self.tasks.output.copy_ready();
            }
            let now = Instant::now();
            self.tasks.run_timers(now);
            self.first_agent_due.take_if(|due| *due <= now);
            // Before any call or welcome, so that no exit is told twice or after its task was forgotten.
            for (id, exit) in std::mem::take(&mut self.tasks.unsent_exits) {
                self.send(&Message::Exited { id, exit });
            }
            if ready.calls {
                self.serve_agent();
            }
            if ready.connection {
                self.accept();
            }
            self.finish_handshakes();
        }
        Ok(LastReplies {
            agent: self.agent,
            calls: self.shutdown_calls,
        })
    }

    fn is_done(&self) -> bool {
        match self.lifetime {
            _ if self.shutting_down => self.tasks.all_ended(),
            Some(_) => self.agent.is_none() && self.tasks.is_empty(),
            // Any exits are in the table, for the next supervisor.
            None => self.first_agent_due.is_none() && self.tasks.all_ended(),
        }
    }

    /// These few descriptors are polled. The many pipes hide behind one of them, so they cannot crowd out the rest.
    fn wait(&self) -> io::Result<Ready> {
        let mut descriptors = vec![
            PollFd::new(&self.wakeup, PollFlags::IN),
            PollFd::new(&self.tasks.output, PollFlags::IN),
            PollFd::new(&self.listener, PollFlags::IN),
        ];
        descriptors.extend(self.agent.iter().chain(&self.handshakes).map(Peer::interest));
        let due = self.tasks.next_timer().into_iter().chain(self.first_agent_due).min();
        let timeout = due.and_then(|due| Timespec::try_from(due.saturating_duration_since(Instant::now())).ok());
        match rustix::event::poll(&mut descriptors, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR | Errno::NOMEM) => {}
            Err(error) => return Err(error.into()),
        }
        let is_ready = |index: usize| {
            descriptors
                .get(index)
                .is_some_and(|polled| !polled.revents().is_empty())
        };
        Ok(Ready {
            signals: is_ready(0),
            output: is_ready(1),
            connection: is_ready(2),
            calls: is_ready(3),
        })
    }

    fn handle_signals(&mut self) {
        let _ = rustix::io::read(self.wakeup, &mut [0; 8]);
        if self.tasks.reap() {
            let _ = rustix::io::write(self.wakeup, &1_u64.to_ne_bytes());
        }
        if setup::told_to_terminate() {
            self.shut_down(Duration::MAX);
        }
    }

    fn shut_down(&mut self, grace: Duration) {
        self.shutting_down = true;
        self.tasks.stop_all(grace);
    }

    fn send(&mut self, message: &Message) {
        if let Some(agent) = &mut self.agent {
            agent.send(message);
        }
    }

    fn serve_agent(&mut self) {
        let lines = self.agent.as_mut().map(Peer::read_lines).unwrap_or_default();
        self.serve_calls(lines);
    }

    fn serve_calls(&mut self, lines: impl IntoIterator<Item = Vec<u8>>) {
        for line in lines {
            // A line without a call number cannot be answered.
            let Ok(Call::<&RawValue> { call, request }) = serde_json::from_slice(&line) else {
                continue;
            };
            let result = match serde_json::from_str(request.get()) {
                Ok(request) => self.handle(call, request),
                Err(_) => Some(Err(Refusal::Unsupported)),
            };
            if let Some(result) = result {
                self.send(&Message::Reply { call, result });
            }
        }
        if self.agent.take_if(|agent| agent.closed).is_some() && self.lifetime == Some(Lifetime::TiedToAgent) {
            self.shut_down(TIED_GRACE);
        }
    }

    /// `None` if the reply comes later.
    fn handle(&mut self, call: u64, request: Request) -> Option<Reply> {
        let lifetime = self.lifetime.unwrap_or(Lifetime::Independent);
        Some(match request {
            Request::Start { spec } => match self.tasks.get(&spec.id) {
                Some(task) => Ok(Some(Answer::Started(task.clone()))),
                None if self.shutting_down => Err(Refusal::ShuttingDown),
                None => self
                    .tasks
                    .start(spec, lifetime)
                    .map(|task| Some(Answer::Started(task)))
                    .map_err(Refusal::Start),
            },
            Request::Stop { id, policy } => self.tasks.stop(&id, policy).map(|()| None),
            Request::Signal { id, signal } => self.tasks.signal(&id, signal).map(|()| None),
            Request::Describe { id } => self.tasks.describe(&id).map(|context| Some(Answer::Described(context))),
            Request::Forget { id } => self.tasks.forget(&id).map(|()| None),
            Request::Shutdown { grace } => {
                self.shut_down(grace);
                self.shutdown_calls.push(call);
                return None;
            }
        })
    }

    fn accept(&mut self) {
        let Ok(peer) = self.listener.accept().and_then(|(stream, _)| Peer::new(stream)) else {
            return;
        };
        if self.handshakes.len() == MAX_HANDSHAKES {
            self.handshakes.remove(0);
        }
        self.handshakes.push(peer);
    }

    fn finish_handshakes(&mut self) {
        for mut peer in std::mem::take(&mut self.handshakes) {
            let mut lines = peer.read_lines().into_iter();
            let Some(hello) = lines.next() else {
                if !peer.closed {
                    self.handshakes.push(peer);
                }
                continue;
            };
            match self.admit(&hello) {
                Ok(lifetime) => {
                    let tasks = self.tasks.list();
                    let cgroups = self.tasks.cgroups().cloned();
                    let verdict = Verdict::Welcome {
                        pid: std::process::id(),
                        tasks,
                        cgroups,
                        joins_networks: true,
                        holds_sockets: true,
                    };
                    peer.send(&Greeting {
                        version: VERSION,
                        verdict,
                    });
                    self.agent = Some(peer);
                    self.lifetime = Some(lifetime);
                    self.first_agent_due = None;
                    self.serve_calls(lines);
                }
                Err(verdict) => peer.send(&Greeting {
                    version: VERSION,
                    verdict,
                }),
            }
        }
    }

    fn admit(&self, hello: &[u8]) -> Result<Lifetime, Verdict> {
        let Ok(Hello {
            version: VERSION,
            lifetime,
        }) = serde_json::from_slice(hello)
        else {
            return Err(Verdict::Incompatible);
        };
        match (self.lifetime, lifetime) {
            _ if self.shutting_down || self.is_done() => Err(Verdict::Busy),
            (Some(Lifetime::TiedToAgent), _) => Err(Verdict::Busy),
            (Some(Lifetime::Independent), Lifetime::TiedToAgent) => Err(Verdict::Independent),
            _ => Ok(lifetime),
        }
    }
}

impl LastReplies {
    pub(super) fn send(self) {
        let Some(mut agent) = self.agent else { return };
        for call in self.calls {
            agent.send(&Message::Reply { call, result: Ok(None) });
        }
        agent.finish();
    }
}
