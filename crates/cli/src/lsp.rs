//! The language server: one synchronous loop that checks when the editor falls quiet.

mod actions;
mod convert;
mod document;
mod hover;
mod notebooks;
mod projects;
mod protocol;
mod references;
mod session;
mod transport;
mod uri;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gpulint_analysis::Detail;
use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::status::Status;
use crate::terminal;
use hover::Markup;
use projects::Projects;
use protocol::{About, DidChange, DidChangeFolders, Identifier, TextDocumentItem};

const DEBOUNCE: Duration = Duration::from_millis(150);

const WATCHED: &str = "**/*.{c,C,cc,cpp,cxx,c++,h,H,hh,hpp,hxx,h++,inl,ipp,tpp,tcc,icc,txx,cppm,ixx,cu,cuh,hip,mu,muh,maca,py,pyw,\
                       pyx,pxd,pxi,ipynb,rs,toml,json,jsonl,gitignore}";

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting,
    Running,
    ShutDown,
}

struct Server {
    phase: Phase,
    projects: Projects,
    client_watches_files: bool,
    client_takes_actions: bool,
    markup: Markup,
    debounce: Duration,
    /// When the next check is due.
    due: Option<Instant>,
    /// Whether a check has finished since diagnostics were last sent.
    unpublished: bool,
    /// The files that the editor holds diagnostics for.
    marked: BTreeSet<String>,
    /// The documents edited since their diagnostics were last sent.
    edited: BTreeSet<String>,
}

pub(crate) fn serve() -> Result<Status> {
    crate::threads::start()?;
    let incoming = transport::listen();
    let mut server = Server {
        phase: Phase::Starting,
        projects: Projects::default(),
        client_watches_files: false,
        client_takes_actions: false,
        markup: Markup::Plain,
        debounce: DEBOUNCE,
        due: None,
        unpublished: false,
        marked: BTreeSet::new(),
        edited: BTreeSet::new(),
    };
    loop {
        // Results wait until the messages that came during their check are read, since an edit makes them stale.
        let next = match server.due.or(server.unpublished.then(Instant::now)) {
            Some(due) => incoming.recv_timeout(due.saturating_duration_since(Instant::now())),
            None => incoming.recv().map_err(RecvTimeoutError::from),
        };
        match next {
            Ok(Message::Request(request)) => server.answer(request)?,
            Ok(Message::Notification(note)) if note.method == "exit" => break,
            Ok(Message::Notification(note)) => server.hear(note),
            Ok(Message::Response(_)) => {}
            Err(RecvTimeoutError::Timeout) if server.due.is_some() => server.check(Detail::Findings)?,
            Err(RecvTimeoutError::Timeout) => server.publish()?,
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    // The protocol asks for 1 when the client did not shut the server down.
    Ok(if server.phase == Phase::ShutDown { Status::Clean } else { Status::Findings })
}

impl Server {
    fn answer(&mut self, Request { id, method, params }: Request) -> Result<()> {
        let refuse = |code: ErrorCode, reason: &str| Err((code, reason.to_owned()));
        let invalid = |error: anyhow::Error| (ErrorCode::InvalidParams, format!("{error:#}"));
        let result = match (self.phase, method.as_str()) {
            (Phase::Starting, "initialize") => Ok(self.initialize(&params)),
            (Phase::Starting, _) => refuse(ErrorCode::ServerNotInitialized, "initialize comes first"),
            (Phase::ShutDown, _) => refuse(ErrorCode::InvalidRequest, "the server is shut down"),
            (_, "initialize") => refuse(ErrorCode::InvalidRequest, "the server is already initialized"),
            (_, "shutdown") => {
                (self.phase, self.due, self.unpublished) = (Phase::ShutDown, None, false);
                Ok(Value::Null)
            }
            (_, "textDocument/codeAction") if !self.client_takes_actions => Ok(json!([])),
            (_, "textDocument/codeAction") => {
                self.check(Detail::Findings)?;
                parse(params).map(|params| json!(actions::code_actions(&self.projects, &params))).map_err(invalid)
            }
            (_, "textDocument/hover") => {
                self.check(Detail::Everything)?;
                parse(params).map(|params| json!(hover::hover(&self.projects, &params, self.markup))).map_err(invalid)
            }
            (_, "textDocument/references") => {
                self.check(Detail::Everything)?;
                parse(params).map(|params| json!(references::references(&self.projects, &params))).map_err(invalid)
            }
            _ => refuse(ErrorCode::MethodNotFound, &format!("no method {method}")),
        };
        transport::send(match result {
            Ok(result) => Response::new_ok(id, result),
            Err((code, reason)) => Response::new_err(id, code as i32, reason),
        })
    }

    /// Reads only the keys that matter, so that a client's quirks elsewhere cannot stop the server.
    fn initialize(&mut self, params: &Value) -> Value {
        self.phase = Phase::Running;
        let folders = params["workspaceFolders"].as_array().into_iter().flatten().map(|folder| &folder["uri"]);
        for folder in folders.chain([&params["rootUri"]]).filter_map(Value::as_str) {
            self.projects.add_folder(folder);
        }
        self.configure(&params["initializationOptions"]);
        let watching = &params["capabilities"]["workspace"]["didChangeWatchedFiles"];
        self.client_watches_files = watching["dynamicRegistration"] == true;
        self.markup = Markup::preferred(&params["capabilities"]["textDocument"]["hover"]["contentFormat"]);
        // A client that takes no literals takes only commands, and the server has none.
        self.client_takes_actions =
            params["capabilities"]["textDocument"]["codeAction"]["codeActionLiteralSupport"].is_object();
        let actions = if self.client_takes_actions { json!({ "codeActionKinds": ["quickfix"] }) } else { json!(false) };
        json!({
            "serverInfo": { "name": "gpulint", "version": env!("CARGO_PKG_VERSION") },
            "capabilities": {
                "positionEncoding": "utf-16",
                "textDocumentSync": { "openClose": true, "change": 1, "save": true },
                // With no `cells` here, cells of every kind are sent, and are numbered as on the command line.
                "notebookDocumentSync": { "notebookSelector": [{ "notebook": "jupyter-notebook" }], "save": true },
                "codeActionProvider": actions,
                "hoverProvider": true,
                "referencesProvider": true,
                "workspace": { "workspaceFolders": { "supported": true, "changeNotifications": true } },
            },
        })
    }

    /// A key that is absent keeps its value.
    fn configure(&mut self, settings: &Value) {
        let settings = settings.get("gpulint").unwrap_or(settings);
        if let Some(milliseconds) = settings["debounce"].as_u64() {
            self.debounce = Duration::from_millis(milliseconds.min(60_000));
        }
        if let Some(pedantic) = settings["pedantic"].as_bool() {
            self.projects.set_pedantic(pedantic);
        }
    }

    fn hear(&mut self, Notification { method, params }: Notification) {
        if self.phase == Phase::Running
            && let Err(error) = self.apply(&method, params)
        {
            terminal::warn(format_args!("ignored {method}: {error:#}"));
        }
    }

    fn apply(&mut self, method: &str, params: Value) -> Result<()> {
        match method {
            "initialized" if self.client_watches_files => return watch_files(),
            "textDocument/didChange" => {
                let params: DidChange = parse(params)?;
                let (document, changes) = (params.text_document, params.content_changes);
                return self.edit(&document.uri, |buffers| {
                    buffers.first_mut().context("it has no text").map(|it| it.change(document.version, changes))
                });
            }
            "notebookDocument/didChange" => {
                let params: notebooks::Params = parse(params)?;
                return self.edit(&params.notebook_document.uri.clone(), |cells| params.apply(cells));
            }
            "notebookDocument/didOpen" => {
                let params: notebooks::Opening = parse(params)?;
                self.projects.open_buffers(params.notebook_document.uri.clone(), params.cells());
            }
            "notebookDocument/didClose" => {
                self.projects.close(&parse::<notebooks::Params>(params)?.notebook_document.uri)
            }
            "textDocument/didOpen" => self.projects.open(parse::<About<TextDocumentItem>>(params)?.text_document),
            "textDocument/didClose" => {
                self.projects.close(&parse::<About<Identifier>>(params)?.text_document.uri);
            }
            "workspace/didChangeConfiguration" => self.configure(&params["settings"]),
            "workspace/didChangeWorkspaceFolders" => {
                let event = parse::<DidChangeFolders>(params)?.event;
                event.removed.iter().for_each(|folder| self.projects.remove_folder(&folder.uri));
                event.added.iter().for_each(|folder| self.projects.add_folder(&folder.uri));
            }
            "textDocument/didSave" | "notebookDocument/didSave" | "workspace/didChangeWatchedFiles" => {}
            _ => return Ok(()),
        }
        // Not every client watches files, so each of these is also a cue to look at the disk again.
        self.projects.forget_disk();
        // A build's stream of changed files must not put the check off for ever.
        self.due.get_or_insert(Instant::now() + self.debounce);
        Ok(())
    }

    fn edit(&mut self, uri: &str, change: impl FnOnce(&mut Vec<document::Buffer>) -> Result<()>) -> Result<()> {
        self.edited.extend(self.projects.edit(uri, change)?);
        self.due = Some(Instant::now() + self.debounce);
        Ok(())
    }

    fn check(&mut self, detail: Detail) -> Result<()> {
        let is_due = self.due.take().is_some();
        if !is_due && detail == Detail::Findings {
            return Ok(());
        }
        self.unpublished |= is_due;
        let complaints = catching(|| self.projects.refresh(detail)).unwrap_or_else(|error| vec![error.to_string()]);
        complaints.iter().try_for_each(|message| complain(message))
    }

    fn publish(&mut self) -> Result<()> {
        self.unpublished = false;
        let mut by_uri = convert::by_uri(&self.projects);
        let marked = by_uri.iter().filter(|(_, found)| !found.is_empty()).map(|(uri, _)| uri.clone()).collect();
        for uri in std::mem::replace(&mut self.marked, marked) {
            by_uri.entry(uri).or_default();
        }
        // The documents that were not edited are checked next, unless another edit comes first.
        let is_fresh = self.projects.is_fresh();
        self.due = (!is_fresh).then(Instant::now);
        for (uri, diagnostics) in by_uri {
            let version = self.projects.buffer(&uri).map(|(_, buffer)| buffer.version);
            let mut params = json!({ "uri": uri });
            params["diagnostics"] = diagnostics.into();
            if let Some(version) = version {
                params["version"] = version.into();
            }
            let is_edited = self.edited.remove(&uri);
            if is_fresh || is_edited || version.is_none() {
                transport::send(Notification::new("textDocument/publishDiagnostics".into(), params))?;
            }
        }
        Ok(())
    }
}

fn catching<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| crate::threads::panic_error(&*panic))
}

fn complain(message: &str) -> Result<()> {
    const ERROR: u8 = 1;
    let params = json!({ "type": ERROR, "message": format!("gpulint: {message}") });
    transport::send(Notification::new("window/showMessage".into(), params))
}

fn watch_files() -> Result<()> {
    let registration = json!({
        "id": "files",
        "method": "workspace/didChangeWatchedFiles",
        "registerOptions": { "watchers": [{ "globPattern": WATCHED }] },
    });
    transport::send(Request::new(
        1.into(),
        "client/registerCapability".into(),
        json!({ "registrations": [registration] }),
    ))
}

fn parse<T: DeserializeOwned>(params: Value) -> Result<T> {
    serde_json::from_value(params).context("bad parameters")
}
