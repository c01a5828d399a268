//! The manifest that `--emit` writes and `--run` reads: the findings, the files that they quote, and their harnesses.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Component, Path};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use gpulint_analysis::{Confidence, Severity};
use gpulint_ir::Language;
use gpulint_verify::Emitted;
use serde::{Deserialize, Serialize};

use crate::diagnostic::{Diagnostic, Location, Source, Step, confidence_name, severity_name};
use crate::run::Skipped;
use crate::{atomic, paths, rules};

pub(super) const NAME: &str = "gpulint-verify.json";
const VERSION: u64 = 1;

pub(super) struct Entry {
    pub(super) folder: String,
    pub(super) diagnostic: Diagnostic,
    /// Or why there can be none.
    pub(super) harnesses: Result<Emitted, String>,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u64,
    findings: Vec<Finding>,
    skipped: Vec<(String, String)>,
    /// By the path that reports give.
    sources: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Finding {
    folder: String,
    rule: String,
    severity: String,
    confidence: String,
    pedantic: bool,
    at: Place,
    message: String,
    label: String,
    help: String,
    cost: Option<String>,
    symbol: String,
    container: String,
    related: Vec<(Place, String)>,
    fingerprint: String,
    harnesses: Result<Emitted, String>,
}

#[derive(Serialize, Deserialize)]
struct Place {
    path: String,
    bytes: Range<usize>,
}

pub(super) fn write(folder: &Path, entries: Vec<Entry>, skipped: Vec<Skipped>) -> Result<()> {
    let mut sources = BTreeMap::new();
    let mut place = |at: Location| {
        sources.entry(at.source.shown.clone()).or_insert_with(|| at.source.text.clone());
        Place { path: at.source.shown.clone(), bytes: at.range }
    };
    let finding = |Entry { folder, diagnostic: found, harnesses }| Finding {
        folder,
        rule: found.rule.name.into(),
        severity: severity_name(found.severity).into(),
        confidence: confidence_name(found.confidence).into(),
        pedantic: found.pedantic,
        at: place(found.location),
        message: found.message,
        label: found.label,
        help: found.help,
        cost: found.cost,
        symbol: found.symbol,
        container: found.container,
        related: found.related.into_iter().map(|step| (place(step.location), step.message)).collect(),
        fingerprint: found.fingerprint,
        harnesses,
    };
    let findings = entries.into_iter().map(finding).collect();
    let skipped = skipped.into_iter().map(|file| (file.path, file.reason)).collect();
    let manifest = Manifest { version: VERSION, findings, skipped, sources };
    atomic::write(&folder.join(NAME), &serde_json::to_vec_pretty(&manifest)?)
}

pub(super) fn read(folder: &Path) -> Result<(Vec<Entry>, Vec<Skipped>)> {
    let path = folder.join(NAME);
    let bytes = std::fs::read(&path)
        .with_context(|| format!("cannot read {}; --run takes a folder that --emit wrote", path.display()))?;
    parse(&bytes).with_context(|| format!("cannot use {}; write it again with --emit", path.display()))
}

fn parse(bytes: &[u8]) -> Result<(Vec<Entry>, Vec<Skipped>)> {
    let value: serde_json::Value = serde_json::from_slice(bytes)?;
    ensure!(value["version"] == VERSION, "it is not of version {VERSION}");
    let manifest: Manifest = serde_json::from_value(value)?;
    let source = |(path, text): (String, String)| {
        let language = path.rsplit_once('.').and_then(|(_, end)| Language::of_extension(end)).unwrap_or(Language::C);
        let disk = paths::WORKING_FOLDER.join(&path);
        (path.clone(), Arc::new(Source::new(path.clone(), path, disk, language, text)))
    };
    let sources: BTreeMap<_, _> = manifest.sources.into_iter().map(source).collect();
    let location = |Place { path, bytes }| {
        let source = sources.get(&path).filter(|source| source.text.get(bytes.clone()).is_some());
        Ok::<_, anyhow::Error>(Location {
            source: Arc::clone(source.context("a place lies outside its file")?),
            range: bytes,
        })
    };
    let entry = |found: Finding| {
        let inside = Path::new(&found.folder).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(inside, "the harness folder {} lies outside it", found.folder);
        let severity = [Severity::Note, Severity::Warning, Severity::Error]
            .into_iter()
            .find(|&it| severity_name(it) == found.severity);
        let confidence = [Confidence::Low, Confidence::Medium, Confidence::High]
            .into_iter()
            .find(|&it| confidence_name(it) == found.confidence);
        let related = found.related.into_iter().map(|(at, message)| Ok(Step { location: location(at)?, message }));
        let diagnostic = Diagnostic {
            rule: rules::named(&found.rule).map_err(|reason| anyhow!(reason))?,
            severity: severity.context("a severity is unknown")?,
            confidence: confidence.context("a confidence is unknown")?,
            pedantic: found.pedantic,
            location: location(found.at)?,
            message: found.message,
            label: found.label,
            help: found.help,
            cost: found.cost,
            symbol: found.symbol,
            container: found.container,
            related: related.collect::<Result<_>>()?,
            fix: None,
            fingerprint: found.fingerprint,
            extra: serde_json::Map::new(),
        };
        Ok(Entry { folder: found.folder, diagnostic, harnesses: found.harnesses })
    };
    let skipped = manifest.skipped.into_iter().map(|(path, reason)| Skipped { path, reason }).collect();
    Ok((manifest.findings.into_iter().map(entry).collect::<Result<_>>()?, skipped))
}
