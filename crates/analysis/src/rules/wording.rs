//! What every rule needs to put a defect into words.

use gpulint_ir::{Language, Span};

use crate::checkers::defect::{Defect, Handle, How, Loss, Wait};
use crate::finding::{Confidence, Finding, Related, Rule};
use crate::fixes::{ApiCall, Fixer};

/// Declares a file's `RULE`, whose page is `rules/pages/NAME.md`.
macro_rules! rule {
    ($name:literal, $severity:ident, $summary:literal) => {
        pub(super) static RULE: crate::finding::Rule = crate::finding::Rule {
            name: $name,
            severity: crate::finding::Severity::$severity,
            summary: $summary,
            page: include_str!(concat!("../../../../rules/pages/", $name, ".md")),
        };
    };
}
pub(super) use rule;

pub(super) struct Wording<'w, 'a> {
    pub(super) defect: &'w Defect<'a>,
    pub(super) fixer: &'w Fixer<'a>,
}

impl Wording<'_, '_> {
    pub(super) fn finding(&self, rule: &'static Rule, message: impl Into<String>) -> Finding {
        let defect = self.defect;
        Finding {
            rule,
            confidence: match defect.waits {
                Some(Wait::Conditional | Wait::UnseenException | Wait::Uncertain) => Confidence::Low,
                _ if defect.is_doubtful => Confidence::Medium,
                _ => Confidence::High,
            },
            waits: defect.waits.map(reason),
            span: defect.at,
            message: message.into(),
            label: String::new(),
            help: String::new(),
            cost: None,
            symbol: defect.symbol.to_string(),
            container: defect.container.clone(),
            related: Vec::new(),
            fix: None,
        }
    }

    /// A finding that says what the lost handle holds.
    pub(super) fn leak(&self, rule: &'static Rule, message: impl Into<String>) -> Finding {
        let resource = self.defect.handle.map(|handle| handle.resource);
        let cost = resource.and_then(|it| Some(format!("one leaked {} holds {}", it.name, it.cost.as_ref()?)));
        let finding = Finding { cost, ..self.finding(rule, message) }.with(self.defect.also_made, "or made here");
        let misaddressed = self.defect.handle.and_then(|handle| handle.misaddressed);
        let finding =
            finding.with(misaddressed, "this is given the variable's address, and releases nothing: drop the `&`");
        match self.defect.handle.filter(|handle| !handle.made.contains(handle.source)) {
            Some(it) => finding.with(it.source, format!("it comes from `{}` here", self.written(it.source, it.origin))),
            None => finding,
        }
    }

    pub(super) fn noun(&self) -> &str {
        self.defect.handle.map_or("handle", |handle| &handle.resource.name)
    }

    /// "stream `s`", or "this stream" when no variable holds it.
    pub(super) fn handle(&self) -> String {
        self.described(self.noun())
    }

    pub(super) fn described(&self, noun: &str) -> String {
        let symbol = self.defect.symbol;
        if symbol.is_empty() { format!("this {noun}") } else { format!("{noun} `{symbol}`") }
    }

    pub(super) fn made(&self) -> Option<Span> {
        self.defect.handle.map(|handle| handle.made)
    }

    /// The release to advise, as the file would spell it.
    pub(super) fn release(&self) -> String {
        match self.defect.handle {
            Some(Handle { usual: Some((span, name)), .. }) => span.map_or(name.into(), |span| self.written(span, name)),
            Some(it) if self.defect.language == Language::C => {
                self.fixer.spell(it.release, ApiCall { span: it.made, name: it.origin })
            }
            // A model names a method as `library::.method`.
            handle => {
                let release = handle.and_then(|it| it.release.rsplit("::.").next()).unwrap_or("its release");
                let release = handle
                    .and_then(|it| as_bound(release, it.origin, self.fixer.callee(it.source)?))
                    .unwrap_or(release.into());
                release.replace("::", if self.defect.language == Language::Python { "." } else { "::" })
            }
        }
    }

    /// A call's name as the source has it, which may be a macro's.
    pub(super) fn written(&self, span: Span, name: &str) -> String {
        self.fixer.written(span).unwrap_or(name).into()
    }

    /// How to have every exit release, in the file's own language.
    pub(super) fn owning_advice(&self) -> &'static str {
        match self.defect.language {
            Language::C if self.fixer.is_plain_c(self.defect.at.file) => "leave through one clean-up label",
            Language::C => "give it to an owner, such as a `std::unique_ptr` with a deleter",
            Language::Python => "release it in a `finally` block",
            Language::Rust => "wrap it in a type whose `Drop` releases it before anything can fail",
        }
    }
}

/// `runtime.free` for `cudaFree`, where `cudaMalloc` is written `runtime.malloc`.
fn as_bound(release: &str, acquisition: &str, written: &str) -> Option<String> {
    let (module, name) = written.rsplit_once('.')?;
    let (prefix, rest) = acquisition.split_at_checked(acquisition.len().checked_sub(name.len())?)?;
    let mut release =
        release.strip_prefix(prefix).filter(|_| rest.eq_ignore_ascii_case(name) && !prefix.is_empty())?.to_owned();
    release.get_mut(..1)?.make_ascii_lowercase();
    Some(format!("{module}.{release}"))
}

fn reason(wait: Wait) -> &'static str {
    match wait {
        Wait::RunsOnce => "it runs once in a process",
        Wait::OnePerProcess => "its owner lasts as long as the process",
        Wait::EndsProcess => "every caller ends the process after this exit",
        Wait::NeedsLostDevice => "the call does not fail unless the device or the process is already lost",
        Wait::InTestOrSample => "it is in a test or a sample, where a failure ends the run",
        Wait::Conditional => "it depends on a condition that may well be the right one",
        Wait::UnseenException => "it needs an exception that the source does not show",
        Wait::Uncertain => "the code in sight does not settle it",
        Wait::FreedWithContext => "its context or its parent takes it along",
        Wait::NeverCopied => "nothing in sight copies it",
        Wait::NoThread => "no thread in sight reaches it",
        Wait::PassedOn => "the failure is passed up, and no caller in sight recovers from it",
        Wait::GivesUp => "the function gives up after the failure, and nothing in sight recovers from it",
        Wait::Unreached => "nothing calls its function, and no other code could",
        Wait::Vendored => "its header is another project's, going by the copyright notice",
        Wait::SwitchedOff => "it is compiled only under a macro that the project has switched off",
        Wait::NeverRead => "nothing in this program reads the last error",
        Wait::Benign => "it is true, and costs little",
        Wait::Pageable => "the driver makes this safe for pageable memory, and nothing in sight pins it",
        Wait::CallersDevice => "its callers may expect the device to stay selected",
    }
}

impl Finding {
    pub(super) fn label(self, label: impl Into<String>) -> Finding {
        Finding { label: label.into(), ..self }
    }

    pub(super) fn help(self, help: impl Into<String>) -> Finding {
        Finding { help: help.into(), ..self }
    }

    /// Adds a step to the story, unless that place is in it already.
    pub(crate) fn with(mut self, span: impl Into<Option<Span>>, message: impl Into<String>) -> Finding {
        let is_new = |span: &Span| *span != self.span && self.related.iter().all(|known| known.span != *span);
        let span = span.into().filter(is_new);
        self.related.extend(span.map(|span| Related { span, message: message.into() }));
        self
    }

    pub(super) fn with_each(self, spans: impl IntoIterator<Item = Span>, message: &str) -> Finding {
        spans.into_iter().fold(self, |finding, span| finding.with(span, message))
    }

    pub(super) fn lost(self, loss: &Loss) -> Finding {
        let how = match loss.how {
            How::Discarded => "the result is dropped",
            How::Throws => "an exception leaves the function",
            How::Returns => "the function returns",
            How::FunctionEnds => "the function ends",
            How::ProgramEnds => "the program ends",
            How::OutOfScope => "its variable goes out of scope",
            How::Assigned => "its variable is assigned",
            How::Reacquired => "it is overwritten",
            How::ObjectFreed => "the object that holds it is freed",
        };
        self.with(loss.at, format!("lost here: {how}"))
    }
}
