//! Which `macro_rules!` a Rust macro call means.

use gpulint_ir::{FileId, Language};

use super::Modules;
use crate::rust::{Definition, definitions};
use crate::words;

impl Modules {
    fn macros(&self, file: FileId) -> &[Definition] {
        self.files[file.0 as usize].macros.get_or_init(|| {
            let has_any = self.language(file) == Language::Rust && self.sources.words.contains(file, "macro_rules");
            if has_any { definitions(self.sources.text(file)) } else { Vec::new() }
        })
    }

    /// The names of a file's macros whose rules hold the word.
    pub(super) fn macros_naming<'a>(&'a self, file: FileId, word: &'a str) -> impl Iterator<Item = &'a str> {
        let text = self.sources.text(file);
        let names_it = move |it: &&Definition| words::occurrences(&text[it.rules.clone()], word).next().is_some();
        self.macros(file).iter().filter(names_it).map(move |it| &text[it.name.clone()])
    }

    /// The file's own last definition before the call, or else the one nearest in the tree of folders. Definitions that
    /// are equally near must agree.
    pub(super) fn macro_rules(&self, file: FileId, name: &str, at: u32) -> Option<&str> {
        let defined = |home: FileId| {
            let text = self.sources.text(home);
            let named = self.macros(home).iter().filter(move |it| text[it.name.clone()] == *name);
            named.map(move |it| (it.name.start, &text[it.rules.clone()]))
        };
        if let Some((_, rules)) = defined(file).rfind(|&(start, _)| start < at as usize) {
            return Some(rules);
        }
        let folders = |file: FileId| self.sources.get(file).path.split('/');
        let nearness = |home| folders(home).zip(folders(file)).take_while(|(one, other)| one == other).count();
        let mut homes = self.sources.holding(Language::Rust, "macro_rules");
        homes.retain(|&home| self.sources.words.contains(home, name) && defined(home).next().is_some());
        let nearest = homes.iter().map(|&home| nearness(home)).max()?;
        let mut all = homes.into_iter().filter(|&home| nearness(home) == nearest).flat_map(defined);
        let (_, first) = all.next()?;
        all.all(|(_, rules)| rules == first).then_some(first)
    }
}
