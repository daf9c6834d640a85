//! A command that runs on a terminal of the test's own.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use crate::harness::*;

pub(super) struct Terminal {
    keyboard_and_screen: File,
    shown: Vec<u8>,
    child: Child,
}

impl Terminal {
    pub(super) fn run(mut command: Command, columns: u16, rows: u16) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let ours = pty::openpt(flags).unwrap();
        pty::unlockpt(&ours).unwrap();
        rustix::io::ioctl_fionbio(&ours, true).unwrap();
        termios::tcsetwinsize(&ours, size(columns, rows)).unwrap();
        let theirs = || pty::ioctl_tiocgptpeer(&ours, flags).unwrap();
        let child = command
            .stdin(theirs())
            .stdout(theirs())
            .stderr(theirs())
            .spawn()
            .unwrap();
        Self {
            keyboard_and_screen: ours.into(),
            shown: Vec::new(),
            child,
        }
    }

    pub(super) fn press(&mut self, keys: &str) {
        self.keyboard_and_screen.write_all(keys.as_bytes()).unwrap();
    }

    pub(super) fn resize(&self, columns: u16, rows: u16) {
        termios::tcsetwinsize(&self.keyboard_and_screen, size(columns, rows)).unwrap();
        // The kernel tells only a process that the terminal controls.
        send_signal(self.child.id(), Signal::WINCH);
    }

    pub(super) async fn shows(&mut self, text: &str) {
        until(&format!("the terminal shows {text:?}"), async || {
            // It ends with an error when there is no more for now.
            let _ = self.keyboard_and_screen.read_to_end(&mut self.shown);
            String::from_utf8_lossy(&self.shown).contains(text)
        })
        .await;
    }

    pub(super) fn is_raw(&self) -> bool {
        !termios::tcgetattr(&self.keyboard_and_screen)
            .unwrap()
            .local_modes
            .contains(LocalModes::ICANON)
    }

    pub(super) async fn exit_code(&mut self) -> Option<i32> {
        eventually("the command on the terminal ends", async || {
            self.child.try_wait().unwrap()
        })
        .await
        .code()
    }
}

fn size(columns: u16, rows: u16) -> Winsize {
    Winsize {
        ws_col: columns,
        ws_row: rows,
        ws_xpixel: 0,
        ws_ypixel: 0,
    }
}
