//! What a file declares. Items nested in functions or classes are listed with the rest.

use crate::{FileId, Name, Span, Type};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Items {
    /// Definitions only, never prototypes.
    pub functions: Vec<Function>,
    pub records: Vec<Record>,
    pub globals: Vec<Global>,
    pub aliases: Vec<Alias>,
}

macro_rules! item_id {
    ($name:ident, $list:literal) => {
        #[doc = concat!("A position in one file's [`Items::", $list, "`].")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name {
            pub file: FileId,
            pub index: u32,
        }
    };
}
item_id!(FunctionId, "functions");
item_id!(RecordId, "records");
item_id!(GlobalId, "globals");
item_id!(AliasId, "aliases");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ItemId {
    Function(FunctionId),
    Record(RecordId),
    Global(GlobalId),
    Alias(AliasId),
}

impl ItemId {
    pub fn file(self) -> FileId {
        match self {
            ItemId::Function(id) => id.file,
            ItemId::Record(id) => id.file,
            ItemId::Global(id) => id.file,
            ItemId::Alias(id) => id.file,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    /// Unqualified: `run`, `~Pool`, `operator=`, `operator()`, `__init__`. Every conversion operator is `operator`.
    /// `TEST(Suite, Case)` is `Suite.Case`.
    pub name: Name,
    /// Enclosing namespaces, inline modules and classes, outermost first, then any written qualifier.
    pub scope: Vec<Name>,
    /// The unqualified name of the class or `impl` type that it belongs to; for `TEST_F`, the fixture.
    pub record: Option<Name>,
    pub kind: FunctionKind,
    /// Without `this` or `self`.
    pub params: Vec<Param>,
    /// It takes `...`, `*args` or `**options`, none of which is in `params`.
    pub variadic: bool,
    pub rest_param: Option<RestParam>,
    pub returns: Type,
    /// The whole definition.
    pub span: Span,
    pub name_span: Span,
    /// `static`, or in an anonymous namespace: visible only to its file and that file's includers.
    pub internal: bool,
    /// `TEST(...)` and its kin, `#[test]`, or a Python `test*` function.
    pub is_test: bool,
    /// `[[noreturn]]`, `-> !` or `-> NoReturn`.
    pub never_returns: bool,
    /// The `__del__` of a `cdef class`, where Cython may be too old to call it. Its body is empty.
    pub never_runs: bool,
    /// `noexcept`, as a C++ destructor is unless it says otherwise: an exception that leaves it ends the process.
    pub never_throws: bool,
    /// `__global__`, or OpenCL's `__kernel`: it runs on the device.
    pub is_kernel: bool,
    /// The loader calls it: `__attribute__((constructor))`, or the entry of a Python or Java module.
    pub runs_on_load: bool,
    /// `virtual`, `override` or `final`, here or in its class if that is in the same file. For a class in another file,
    /// see [`Record::virtual_methods`].
    pub is_virtual: bool,
    /// A C++ method that is declared `const`.
    pub is_const: bool,
    /// A Rust method that takes `self` by value.
    pub consumes_self: bool,
    /// A Rust function that is `pub` and not `unsafe`.
    pub is_safe_api: bool,
    /// The unqualified Rust trait that it implements.
    pub implements: Option<Name>,
    /// Python decorators and Rust attributes.
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FunctionKind {
    /// Has no receiver. Static methods are free functions with a [`Function::record`].
    #[default]
    Free,
    Method,
    /// A C++ constructor, whose initialiser list opens its body; a default member initialiser; `__init__` or
    /// `__cinit__`.
    Constructor,
    /// A C++ destructor, `__del__`, `__dealloc__` or `Drop::drop`.
    Destructor,
    /// Runs once: a global's initialiser, named after the global, or a Python module's top level, named `<module>`.
    Initializer,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Param {
    /// Empty when unnamed.
    pub name: Name,
    pub ty: Type,
    pub has_default: bool,
    /// The default, if that is a literal true or false.
    pub default_flag: Option<bool>,
}

/// Python's `*args`. In the body it is a local that starts with an unknown value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RestParam {
    pub name: Name,
    /// How many of [`Function::params`] come before it. The others can be given only by keyword.
    pub position: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    /// Its path as written, joined with `::`.
    pub name: Name,
    /// The text between its parentheses, if it has any.
    pub arguments: Option<String>,
    pub span: Span,
}

/// A class, struct, union or Rust enum.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// Unqualified. An unnamed struct takes the name of its `typedef`, or else one such as `struct$2`.
    pub name: Name,
    pub scope: Vec<Name>,
    pub bases: Vec<Type>,
    /// Fields of Rust tuple structs are named `0`, `1`, ….
    pub fields: Vec<Field>,
    pub copying: Copying,
    /// It declares a destructor that is not `= default`, whether or not the definition is in sight.
    pub has_destructor: bool,
    /// Its C++ name is written with template arguments, as in `struct allocator<void>`.
    pub is_specialisation: bool,
    /// The names that it declares `virtual`, `override` or `final`, with or without a body. Its bases' are left out.
    pub virtual_methods: Vec<Name>,
    pub span: Span,
    pub name_span: Span,
}

/// What a record itself says about being copied, leaving its bases and fields aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Copying {
    /// C++ that says nothing, or a Cython struct, so the compiler copies field by field.
    #[default]
    Implicit,
    /// `= default` or `#[derive(Clone)]`.
    Defaulted,
    /// A copy constructor or `impl Clone` with a body.
    Custom,
    /// Deleted, private or displaced by a move; Rust without `Clone`; every Python class.
    Forbidden,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Field {
    pub name: Name,
    /// In Python the annotation, or else what is first assigned: `dict` for `{}`, `a::B` for `a.B()`.
    pub ty: Type,
    /// Anything but `Automatic` is a static member or class attribute.
    pub storage: Storage,
    /// It shares its bytes with other members of a C union.
    pub in_union: bool,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Storage {
    /// Lives as long as its block or object.
    #[default]
    Automatic,
    Static,
    ThreadLocal,
}

/// A variable outside any function, or a Rust `static` anywhere.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Global {
    pub name: Name,
    /// For the definition of a static member, this ends with the class.
    pub scope: Vec<Name>,
    /// As for [`Field::ty`].
    pub ty: Type,
    pub storage: Storage,
    pub internal: bool,
    /// `extern T x;`, defined somewhere else.
    pub is_declaration: bool,
    /// Its name.
    pub span: Span,
}

/// `typedef`, `using` or `type`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alias {
    pub name: Name,
    pub scope: Vec<Name>,
    pub ty: Type,
}
