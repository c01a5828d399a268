//! Answering the compiler's errors, by declaring what is missing or leaving out what needs it.

use std::collections::BTreeSet;
use std::path::Path;

use gpulint_ir::FileId;

use super::{Compiler, OPTIONAL};
use crate::build::diagnostics::Error;
use crate::build::prune::{Cut, attribute_macro, cut_for, harmless_cut};
use crate::slice::literal;

/// From this pass on, any function but the one under test loses its whole body for an error.
const COARSE_PASS: usize = 4;

impl Compiler<'_, '_> {
    /// Says whether anything was changed. Fails if the code under test itself would have to go.
    pub(super) fn mend(
        &mut self,
        errors: &[Error],
        included: &[FileId],
        pass: usize,
        driver: &mut Option<Vec<String>>,
    ) -> Result<bool, String> {
        let (project, program) = (self.job.project, self.job.project.program);
        let (mut cuts, mut changed, mut fatal) = (Vec::new(), false, None);
        let mut handled = BTreeSet::new();
        let mut declared = false;
        for error in errors {
            let own = error.places.iter().find_map(|(file, line)| Some((self.overlay.original(file)?, *line)));
            let Some((path, line)) = own else {
                let in_driver = error.places.iter().find(|(file, _)| file.ends_with("driver.cpp"));
                let line = in_driver.zip(driver.as_mut()).and_then(|((_, line), lines)| lines.get_mut(line - 1));
                if let Some(line) = line.filter(|line| line.ends_with(OPTIONAL)) {
                    let is_call = line.contains("is_chosen(");
                    let head = line.split_once(") ").filter(|_| is_call).map(|(head, _)| head.to_owned());
                    let reason = literal(&format!("a call that does not compile: {}", error.message));
                    *line = head.map(|head| format!("{head}) gpulint::absent({reason});")).unwrap_or_default();
                    changed = true;
                }
                continue;
            };
            let id = included.iter().copied().find(|&file| Path::new(program.path(file)) == path);
            if let Some(id) = id {
                self.overlay.open(program.path(id), program.text(id));
            }
            let file = self.overlay.file(&path)?;
            let needed: Vec<_> = self.needed.iter().filter(|span| Some(span.file) == id).collect();
            let holds_needed = |cut: &Cut| needed.iter().any(|span| cut.range().contains(&(span.start as usize)));
            let coarse = harmless_cut(file, line, error)
                .or_else(|| cut_for(file, line, pass >= COARSE_PASS).filter(|cut| !holds_needed(cut)));
            let Some(cut) = coarse.or_else(|| cut_for(file, line, false)) else { continue };
            let mentions = |text: &str| included.iter().any(|&file| program.text(file).contains(text));
            let mut declarations = Vec::new();
            match (&cut, error.undeclared()) {
                (Cut::Declaration(range), _) if !self.missing_headers.is_empty() => {
                    let unknown =
                        |name: &String| !mentions(&format!("define {name}")) && !mentions(&format!("{name};"));
                    let names = attribute_macro(file, range).into_iter().filter(unknown);
                    declarations.extend(names.map(|name| (format!("#define {name}"), name)));
                }
                // It may be called only on a path that is not taken, deep in a macro.
                (Cut::Statements(_), Some(name)) if mentions(&format!("{name}(")) || mentions(&format!("{name} (")) => {
                    declarations.push((absent_function(name), name.to_owned()));
                }
                _ => {}
            }
            declarations.retain(|(_, name)| handled.contains(name) || !self.declarations.contains_key(name));
            if !declarations.is_empty() {
                for (line, name) in declarations {
                    handled.insert(name.clone());
                    self.declarations.insert(name, line);
                }
                declared = true;
            } else if holds_needed(&cut) {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                fatal.get_or_insert_with(|| format!("it does not compile: {name}:{line}: {:.200}", error.message));
            } else if matches!(cut, Cut::Declaration(_))
                && id.is_some_and(|id| self.compiled.iter().any(|&done| project.program.includes(done, id)))
            {
                // Objects must agree on what a header declares.
                return Err(format!("it does not compile: {:.200}", error.message));
            } else {
                cuts.push((path, line, cut, &error.message));
            }
        }
        // Many errors may have come of what is now declared.
        if declared {
            return Ok(true);
        }
        for (path, line, cut, message) in cuts {
            let file = self.overlay.file(&path)?;
            if !file.is_removed(cut.range()) {
                cut.apply(file, &path, line, message);
                self.cuts += 1;
                changed = true;
            }
        }
        // An error there may follow from an earlier one, so it counts only if it stays.
        fatal.filter(|_| !changed || pass >= 2).map_or(Ok(changed), Err)
    }
}

/// A macro's arguments need not be expressions.
fn absent_function(name: &str) -> String {
    let stop = format!("GPULINT_ABSENT(\"`{name}`, which no header that was found declares\")");
    if name.contains(char::is_lowercase) {
        format!("#ifdef __cplusplus\ntemplate <class... T> ::gpulint::Absent {name}(const T&...) {{ {stop}; }}\n#endif")
    } else {
        format!("#define {name}(...) ({stop}, GPULINT_NO_VALUE)")
    }
}
