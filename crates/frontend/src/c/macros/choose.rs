//! Which of a name's definitions a use means.

use std::sync::PoisonError;

use gpulint_ir::{FileId, Name};
use rustc_hash::FxHashMap;

use super::{Definition, Site, defined_name};
use crate::c::Family;
use crate::c::lexer::{Lexer, Token, split_directive};
use crate::c::vocabulary::{is_cuda_name, is_other_vendors_name, is_scalar_type};

/// What to prefer among definitions that only a build could choose between, once GPU work is equal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::c) enum Taste {
    /// The one that does the most, so that a check's failing path is seen.
    Code,
    /// The plainest that is not empty, so that a profiling wrapper renames no function.
    Declarations,
}

pub(super) type Chosen = FxHashMap<(Name, usize), Option<Site>>;

impl Family {
    /// The definition that `name` has at an offset of a file.
    pub(super) fn definition<'a>(
        &'a self,
        name: &'a str,
        file: FileId,
        at: u32,
        taste: Taste,
    ) -> Option<Definition<'a>> {
        if let Some(value) = self.macros.given.get(name) {
            return Some(Definition {
                name,
                site: None,
                params: None,
                is_variadic: false,
                body: Lexer::of_directive(value).collect(),
            });
        }
        let choose = || self.written_definition(name, file, at, taste).filter(|it| !is_better_as_written(self, it));
        // A file is outlined once, but has many bodies.
        if taste == Taste::Declarations {
            return choose();
        }
        let key = (Name::from(name), self.macros.version(name, file, at));
        let chosen = || self.macros.chosen[file.0 as usize].lock().unwrap_or_else(PoisonError::into_inner);
        let known = chosen().get(&key).copied();
        if let Some(site) = known {
            return Definition::parse(self.line_at(site?), site?);
        }
        let definition = choose();
        chosen().insert(key, definition.as_ref().and_then(|definition| definition.site));
        definition
    }

    fn written_definition(&self, name: &str, file: FileId, at: u32, taste: Taste) -> Option<Definition<'_>> {
        let sites = self.macros.sites(name);
        let own = &sites[sites.partition_point(|site| site.file < file)..];
        let before = &own[..own.partition_point(|site| site.file == file && site.start < at)];
        if self.live(before, name).next().is_some() {
            return self.defined_by(before, name, taste);
        }
        let others = sites.chunk_by(|a, b| a.file == b.file).filter(|sites| sites[0].file != file);
        let in_sight =
            self.includes.in_sight(file, sites, |site| site.file).into_iter().filter(|sites| sites[0].file != file);
        if let Some(found) = self.preferred(in_sight.filter_map(|sites| self.defined_by(sites, name, taste)), taste) {
            return Some(found);
        }
        // Out of sight, `#define min(a, b)` or another program's `#define N 4` would do more harm than good.
        if !name.bytes().any(|byte| byte.is_ascii_uppercase()) || name.len() < 4 {
            return None;
        }
        let is_shared =
            |other: FileId| self.is_header(other) || (self.is_header(file) && self.includes.reaches(other, file));
        let mut elsewhere =
            others.filter(|sites| is_shared(sites[0].file)).filter_map(|sites| self.defined_by(sites, name, taste));
        let first = elsewhere.next().filter(|first| first.params.is_some() || first.body.iter().all(Token::is_word))?;
        elsewhere.all(|other| first.agrees_with(&other)).then_some(first)
    }

    /// The latest of one file's lines that a compiler could see, last first.
    fn live(&self, sites: &[Site], name: &str) -> impl Iterator<Item = Site> {
        /// Keeps a file that redefines one name over and over from taking quadratic time.
        const MAX_ALTERNATIVES: usize = 64;
        sites.iter().rev().take(MAX_ALTERNATIVES).copied().filter(move |&site| {
            self.layout(site.file).has_definition_at(site.start)
                && defined_name(split_directive(self.line_at(site)).1) == name
        })
    }

    /// What `name` is after these lines of one file: the preferred definition since the last `#undef`.
    fn defined_by(&self, sites: &[Site], name: &str, taste: Taste) -> Option<Definition<'_>> {
        self.preferred(self.live(sites, name).map_while(|site| Definition::parse(self.line_at(site), site)), taste)
    }

    /// CUDA comes first so that `gpuMalloc` and `gpuFree` are of one vendor.
    fn preferred<'a>(&self, definitions: impl Iterator<Item = Definition<'a>>, taste: Taste) -> Option<Definition<'a>> {
        let mut definitions: Vec<Definition<'a>> = definitions.collect();
        if definitions.len() < 2 {
            return definitions.pop();
        }
        // A switch that the build sets stays a name, so that the code on both sides of it is read.
        let is_switch = |definition: &Definition| {
            definition.params.is_none()
                && matches!(&definition.body[..], [value] if matches!(value.text, "0" | "1" | "true" | "false"))
        };
        let disputed =
            definitions.iter().any(is_switch) && !definitions.iter().all(|other| other.agrees_with(&definitions[0]));
        definitions.into_iter().filter(|_| !disputed || taste != Taste::Code).max_by_key(|definition| {
            let names = |wanted: &dyn Fn(&Token) -> bool| definition.body.iter().any(wanted);
            let is_api = |token: &Token| self.macros.is_reserved(token.text);
            let is_cuda = |token: &Token| {
                token.text.starts_with("cuda")
                    || is_cuda_name(token.text)
                    || (token.text.starts_with("cu") && is_api(token))
            };
            let runs_argument = names(&|token| definition.param(token).is_some());
            let length = definition.body.len() as isize;
            (
                names(&is_cuda),
                names(&is_api),
                runs_argument,
                length > 0,
                // A build that throws has every path of one that aborts, and more.
                taste == Taste::Code && names(&|token| token.text == "throw"),
                if taste == Taste::Code { length } else { -length },
            )
        })
    }
}

/// Whether expanding it would hide what the analyses know by name.
fn is_better_as_written(family: &Family, definition: &Definition) -> bool {
    let name = definition.name;
    let tail = |word: &'_ str| word.trim_start_matches(char::is_lowercase).to_owned();
    match &definition.body[..] {
        _ if ports_cuda_name(family, definition) => true,
        // A stand-in for builds that have no toolkit makes an error code look like success.
        [value] if value.text == "0" && name.starts_with("CUDA_ERROR_") => true,
        // A port of CUDA's own names, such as `#define cudaSuccess hipSuccess`.
        [target] if name.starts_with("cu") || name.starts_with("CU") => {
            let same_constant =
                name.split_once('_').is_some_and(|(_, rest)| matches!(rest, "SUCCESS" | "STATUS_SUCCESS"));
            is_scalar_type(name) || same_constant || (name.starts_with("cu") && tail(name) == tail(target.text))
        }
        // A vendored GoogleTest hands its operands to library code, where the comparison is lost. A stand-in for
        // builds that have no GoogleTest drops them.
        body if name.starts_with("ASSERT_") || name.starts_with("EXPECT_") => {
            body.iter().any(|token| token.text.starts_with("GTEST_") || token.text.contains("_PRED_FORMAT"))
                || definition.params.is_some() && body.iter().all(|token| definition.param(token).is_none())
        }
        // So do Catch2 and doctest, and a failed `REQUIRE` would seem to carry on.
        [first, ..]
            if is_test_statement(name)
                && ["INTERNAL_CATCH_", "DOCTEST_"].iter().any(|own| first.text.starts_with(own)) =>
        {
            true
        }
        // `#define pool_free(p) ((void)0)` stands in for a function in builds that have no GPU.
        body => {
            let does_something =
                |token: &Token| token.is_word() && !matches!(token.text, "void" | "do" | "while" | "NULL");
            let is_discarded = |at: usize| body[at.saturating_sub(3)..at].iter().any(|token| token.text == "void");
            definition.params.is_some()
                && name.bytes().any(|byte| byte.is_ascii_lowercase())
                && body.iter().enumerate().all(|(at, token)| {
                    !does_something(token) || (definition.param(token).is_some() && is_discarded(at))
                })
                && !body.iter().any(|token| token.text == "#")
                && !name.starts_with('_')
        }
    }
}

/// `#define cuMemMap(...) hipMemMap(__VA_ARGS__)`, or the same without parameters. Only the other vendor's build has it.
fn ports_cuda_name(family: &Family, definition: &Definition) -> bool {
    let mut words = definition.body.iter().filter(|token| token.is_word() && !is_scalar_type(token.text));
    // A project's own `cudaCheck(x)` hands on its argument's place or text, or leads to another macro.
    let reports = |token: &Token| matches!(token.text, "#" | "__FILE__" | "__LINE__" | "{" | ";");
    is_cuda_name(definition.name)
        && words
            .next()
            .is_some_and(|target| is_other_vendors_name(target.text) && !family.macros.may_define(target.text))
        && !definition.body.iter().any(reports)
}

fn is_test_statement(name: &str) -> bool {
    let mut words = name.split('_').skip_while(|&word| word == "CATCH" || word == "DOCTEST");
    matches!(words.next(), Some("REQUIRE" | "CHECK" | "INFO" | "WARN" | "CAPTURE"))
}
