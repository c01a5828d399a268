//! Messages on standard input and output. lsp-server's own reader stops at the first malformed one.

use std::io::{self, BufRead, Read, Write};
use std::sync::mpsc::Sender;
use std::thread;

use anyhow::{Context, Result};
use lsp_server::{ErrorCode, Message};
use serde_json::{Value, json};

use super::Event;

pub(super) fn listen(events: Sender<Event>) {
    thread::spawn(move || {
        let mut input = io::stdin().lock();
        let messages = std::iter::from_fn(|| next_body(&mut input)).map(|body| decode(&body));
        // Sending fails only once the server has stopped.
        let _ = messages.chain([Event::EndOfInput]).try_for_each(|event| events.send(event).ok());
    });
}

/// Passes over anything before the next length header, which is how it recovers from a message that had none.
fn next_body(input: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut length: Option<u64> = None;
    loop {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line).ok().filter(|&read| read > 0)?;
        let line = String::from_utf8_lossy(&line).to_ascii_lowercase();
        if let Some((_, value)) = line.rsplit_once("content-length:") {
            length = value.trim().parse().ok();
        } else if let Some(length) = length.filter(|_| line.trim().is_empty()) {
            let mut body = Vec::new();
            return input.take(length).read_to_end(&mut body).ok().map(|_| body);
        }
    }
}

fn decode(body: &[u8]) -> Event {
    match serde_json::from_slice::<Value>(body).map(serde_json::from_value) {
        Ok(Ok(message)) => Event::Message(message),
        Ok(Err(_)) => Event::Malformed(ErrorCode::InvalidRequest, "not a JSON-RPC message".into()),
        Err(error) => Event::Malformed(ErrorCode::ParseError, error.to_string()),
    }
}

pub(super) fn send(message: impl Into<Message>) -> Result<()> {
    message.into().write(&mut io::stdout().lock()).context("cannot write to the editor")
}

/// Answers a message whose id could not be read.
pub(super) fn reject(code: ErrorCode, reason: &str) -> Result<()> {
    let body = json!({ "jsonrpc": "2.0", "id": null, "error": { "code": code as i32, "message": reason } }).to_string();
    let mut output = io::stdout().lock();
    write!(output, "Content-Length: {}\r\n\r\n{body}", body.len())?;
    output.flush().context("cannot write to the editor")
}
