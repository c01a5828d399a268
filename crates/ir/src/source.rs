//! Files and positions.

/// A file's position in its [`Program`](crate::Program), whose files are sorted by path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub u32);

/// A byte range of a file. Code written in a macro's definition has the span of the macro's use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub file: FileId,
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn contains(self, other: Span) -> bool {
        self.file == other.file && self.start <= other.start && other.end <= self.end
    }

    /// The last byte, which for a block is its closing brace.
    pub fn last_byte(self) -> Span {
        Span { start: self.end.saturating_sub(1).max(self.start), ..self }
    }

    /// The same for a span that is shown, since a function need not end in ASCII. `text` is its file's.
    pub fn last_character(self, text: &str) -> Span {
        let start = (self.start..self.end).rfind(|&at| text.is_char_boundary(at as usize));
        Span { start: start.unwrap_or(self.start), ..self }
    }
}

/// Names never resolve from one language to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Language {
    /// C, C++, CUDA and HIP.
    C,
    /// In any [`Dialect`].
    Python,
    Rust,
}

impl Language {
    /// The language of files with this extension, given without its dot.
    pub fn of_extension(extension: &str) -> Option<Language> {
        match extension {
            "c" | "C" | "cc" | "cpp" | "cxx" | "h" | "H" | "hh" | "hpp" | "hxx" | "inl" | "ipp" | "tpp" | "cu"
            | "cuh" | "hip" | "mu" | "muh" | "maca" | "c++" | "h++" | "tcc" | "icc" | "txx" | "cppm" | "ixx" => {
                Some(Language::C)
            }
            "py" | "pyw" | "pyx" | "pxd" | "pxi" | "ipynb" => Some(Language::Python),
            "rs" => Some(Language::Rust),
            _ => None,
        }
    }
}

/// How a file of [`Language::Python`] is written. Names resolve from one dialect to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dialect {
    /// Also every file of another language.
    #[default]
    Plain,
    Cython,
    /// A Jupyter notebook, whose text is that of its [`cells`](crate::cells).
    Notebook,
}

impl Dialect {
    pub fn of_path(path: &str) -> Dialect {
        let is =
            |end: &str| path.as_bytes()[path.len().saturating_sub(end.len())..].eq_ignore_ascii_case(end.as_bytes());
        match () {
            () if is(".pyx") || is(".pxd") || is(".pxi") => Dialect::Cython,
            () if is(".ipynb") => Dialect::Notebook,
            () => Dialect::Plain,
        }
    }
}
