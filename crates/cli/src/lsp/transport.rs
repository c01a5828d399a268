//! Messages on standard input and output.

use std::io::{self, ErrorKind};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use anyhow::{Context, Result};
use lsp_server::Message;

use crate::terminal;

/// The channel closes when the input ends.
pub(super) fn listen() -> Receiver<Message> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut input = io::stdin().lock();
        loop {
            match Message::read(&mut input) {
                Ok(Some(message)) => drop(sender.send(message)),
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    terminal::warn(format_args!("ignored a message: {error}"));
                }
                Ok(None) | Err(_) => return,
            }
        }
    });
    receiver
}

pub(super) fn send(message: impl Into<Message>) -> Result<()> {
    message.into().write(&mut io::stdout().lock()).context("cannot write to the editor")
}
