//! Reading the errors of GCC, Clang and nvcc.

use std::path::PathBuf;

pub(super) struct Error {
    pub(super) message: String,
    /// Its own file and line, then those that led there through templates and includes, innermost first.
    pub(super) places: Vec<(PathBuf, usize)>,
}

impl Error {
    pub(super) fn missing_header(&self) -> Option<&str> {
        let clang = || self.message.strip_suffix("' file not found")?.strip_prefix('\'');
        self.message.strip_suffix(": No such file or directory").or_else(clang)
    }

    /// Whether it is about a part of the standard library that was not included.
    pub(super) fn misses_standard(&self) -> bool {
        let signs = ["of 'std'", "namespace 'std'", "namespace \"std\"", "type 'std::", "type \"std::", "'std' "];
        signs.iter().any(|sign| self.message.contains(sign))
    }

    pub(super) fn undeclared(&self) -> Option<&str> {
        let signs = [
            "was not declared in this scope",
            "has not been declared",
            "does not name a type",
            "use of undeclared identifier",
            "\" is undefined",
        ];
        let name = self.message.split(['\'', '"']).nth(1).filter(|_| signs.iter().any(|it| self.message.contains(it)));
        name.filter(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
    }
}

pub(super) fn errors(output: &str) -> Vec<Error> {
    let (mut errors, mut context): (Vec<Error>, Vec<_>) = Default::default();
    for line in output.lines() {
        let error = [": error: ", ": fatal error: ", ": catastrophic error: ", ": error #"];
        if let Some((head, message)) = error.iter().find_map(|sign| line.split_once(sign)) {
            let places = place(head).into_iter().chain(context.iter().cloned()).collect();
            errors.push(Error { message: message.trim().into(), places });
        } else if line.contains(": In ") || line.contains(": At global scope") {
            context.clear();
        } else if let Some((head, _)) = line.split_once(":   required ").or(line.split_once(":   recursively ")) {
            // GCC says how it got there before the error, and the others after it.
            context.extend(place(head));
        } else if let Some(last) = errors.last_mut() {
            let clang = line.split_once(": note: in instantiation of").and_then(|(head, _)| place(head));
            let nvcc = line.rsplit_once(" at line ").and_then(|(_, rest)| {
                // It leaves out the file if that is the error's own.
                let (number, file) = rest.split_once(" of ").unwrap_or((rest, ""));
                let file = if file.is_empty() { last.places.first()?.0.clone() } else { file.trim().into() };
                Some((file, number.trim().parse().ok()?))
            });
            last.places.extend(clang.or(nvcc));
        }
    }
    errors
}

/// `FILE:LINE:COLUMN`, `FILE:LINE` or `FILE(LINE)`.
fn place(head: &str) -> Option<(PathBuf, usize)> {
    let (file, line) = head.strip_suffix(')').map_or_else(|| head.rsplit_once(':'), |head| head.rsplit_once('('))?;
    let with_column = file.rsplit_once(':').and_then(|(file, line)| Some((file.into(), line.parse().ok()?)));
    with_column.or_else(|| Some((file.into(), line.parse().ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_compiler() {
        let output = "/a.h: In instantiation of 'void f()':\n/b.c:7:2:   required from here\n\
                      /a.h:3:9: error: 'g' was not declared in this scope\n/b.c: At global scope:\n\
                      /c.cu(12): error: identifier \"h\" is undefined\n\
                      \x20         detected during instantiation of \"void k()\" at line 40 of /d.cu\n\
                      /e.c:1:10: fatal error: 'x/y.h' file not found\n";
        let [gcc, nvcc, clang] = &errors(output)[..] else { panic!() };
        assert_eq!((gcc.undeclared(), &gcc.places), (Some("g"), &vec![("/a.h".into(), 3), ("/b.c".into(), 7)]));
        assert_eq!((nvcc.undeclared(), &nvcc.places), (Some("h"), &vec![("/c.cu".into(), 12), ("/d.cu".into(), 40)]));
        assert_eq!(clang.missing_header(), Some("x/y.h"));
    }
}
