//! What mutation starts from: the fixtures, and the syntax that they have too little of.

use std::fs;
use std::path::Path;

use gpulint_ir::{Dialect, Language, cells};
use serde::Deserialize;
use walkdir::WalkDir;

use crate::source::FILE_MARK;

pub(crate) const PREPROCESSOR_WORDS: &str = "\n#if\tX\n \n#if\t0\n \n#if \n#ifdef\tX\n \n#ifndef\tM\n \n#elif\tY\n \n#else\n \
    \n#endif\n \n#if\tdefined(X)&&(1<<63)/-1%0>'a'?1:0x\n \n#define\tM \n#define\tN(x) \n#define\tV(x,...) \n#undef\tM\n \
    \n#define\tN(x)\tx##x\t#x\tN(x)\tM\n \n#define\tV(...)\tN(__VA_ARGS__)__VA_OPT__(,)\n \n#define\tM\t{\n \
    \n#define\tcudaFree(x) \n#include\t\"a.h\"\n \n#include\t< \n#pragma\tomp\tparallel\n \n#error _Pragma( \n#define \
    M N(x) N( V(1,2) V() # ## __VA_ARGS__ defined /* */ // \" ' R\"x( )x\" L' u8\" 1'0 1e+ 0x 99999999999999999999 \
    ( ) { } [ ] < > ; , : :: ~ = * & ... [[ ]] namespace struct class union enum template typedef using operator \
    extern\t\"C\" public: friend __attribute__(( alignas( decltype( noexcept requires = default TEST(a,b) \
    \n//-\ta.h\n \n//-\tb.c\n";

pub(crate) const C_WORDS: &str = "( ) { } [ ] < > <<< >>> , ; : :: . -> * & && || ! = == != ? ~ + ++ - / % << += ... \
    0 1 -1 9223372036854775807 -9223372036854775808 nullptr true \"s\" x this *this if if(x) else for for(;;) \
    for(auto&x:y) while(x) do switch(x) case\t1: default: break; continue; return return; goto\tout; out: try \
    catch(...) throw throw; new delete delete[] sizeof static static_cast<T>( thread_local const auto auto[a,b]= [&] \
    [&]{ [=]() }(); ({ }) struct template<class\tT> typedef using operator std::move( std::swap( std::thread( \
    std::vector< std::unique_ptr< .push_back( .reset( .get() co_await asm( exit(1); assert( cudaMalloc(&x,4); \
    cudaFree(x); cudaGetLastError() \n#if\tX\n \n#else\n \n#endif\n \n#pragma\tomp\tparallel\n";

pub(crate) const PYTHON_WORDS: &str = "( ) [ ] { } , : ; . = := == += -> * ** @ - ... \\ # ' \" ''' f'{ }' f\"{x!r:{y}}\" rb' \
    0 -1 99999999999999999999 None True x self cls def class lambda lambda: async await return yield yield\tfrom raise \
    pass break continue if elif else else: for in while try: except except* finally: with as match case _ del global \
    nonlocal import from from\t..\timport\t*\n assert not and or is type print getattr( setattr( super() __del__ \
    [x\tfor\tx\tin\ty] x,*y= \n\t \n//-\t__init__.py\n \n//-\tx.py\n";

pub(crate) const CYTHON_WORDS: &str = "( ) [ ] { } < > , : ; . = -> * ** & ? ... \\ # ' \" ''' f'{<int>x}' c'é' é 0 -1 1UL x self \
    cdef cpdef ctypedef cdef: def class struct union enum fused cppclass extern extern\tfrom\t*: cimport from include \
    include\t'x.pxi' IF ELIF ELSE: DEF property property\tx: public inline const unsigned int void* T[:,::1] T[4] (*x)( \
    <void**> <T?> &x NULL new sizeof( nogil with with\tgil: noexcept except except\t-1 except? not\tNone =* by for lambda \
    return raise try: pass @ \"cudaMalloc\"( __del__ __dealloc__ .as .__new__( \n\t \n//-\tx.pyx\n \n//-\tx.pxd\n \n//-\tx.pxi\n";

pub(crate) const NOTEBOOK_WORDS: &str = "\n\x0c\n \n\x0c\n%%bash\n \n\x0c\n%%time\n \n\x0c\ncd\té\n % %% ! !! ? ?? = =! =% \n%time\t \n!é\t \
    \n% \\ ( ) [ ] : ; # ' \" ''' f'{ é x def class if try: global lambda \n\t \n//-\tx.ipynb\n \n//-\tx.py\n";

pub(crate) const RUST_WORDS: &str = "( ) [ ] { } < > , ; : :: . .. ..= = == => -> += * & &mut &raw\tconst ! ? | || @ # #[ #![ $ _ \
    ' 'a 'a: \" r#\" \"# r#x b' /* */ // /// 0 .0 .0.1 -1 99999999999999999999999999999999999999999 x self Self super \
    crate fn let mut ref if if\tlet else match loop while for in break continue return move async .await unsafe const \
    static struct enum union impl trait dyn type where mod use pub extern as Some( None Ok( Err( .unwrap() .clone() \
    Box::new( drop( vec![ matches!( assert!( panic!() cfg!(x) #[cfg(x)] #[test] #[path=\"../x.rs\"] thread_local!{ \
    lazy_static!{ cfg_if!{ macro_rules! mod\tx; use\tself::*; use\tx::x\tas\tx; type\tx=x; \n//-\tx.rs\n";

/// One text for each fixture in the language, with a line that names each of its files.
pub(crate) fn of(language: Language, dialect: Dialect) -> Vec<String> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    let walk = |folder: &Path| WalkDir::new(folder).sort_by_file_name();
    let seed = |fixture: &Path| {
        let (mut text, mut is_wanted) = (String::new(), false);
        for file in walk(fixture).into_iter().map(|entry| entry.unwrap().into_path()) {
            if file.extension().and_then(|extension| Language::of_extension(extension.to_str()?)) == Some(language) {
                let name = file.strip_prefix(fixture.parent().unwrap()).unwrap().to_string_lossy().replace('\\', "/");
                let stored = fs::read_to_string(&file).unwrap();
                let code = if Dialect::of_path(&name) == Dialect::Notebook { code_of(&stored) } else { stored };
                is_wanted |= Dialect::of_path(&name) == dialect;
                text += &format!("{FILE_MARK} {name}\n{code}");
            }
        }
        is_wanted.then_some(text)
    };
    let seeds = walk(&fixtures).min_depth(2).max_depth(2).into_iter().map(|entry| seed(entry.unwrap().path()));
    seeds.flatten().collect()
}

fn code_of(notebook: &str) -> String {
    let notebook: serde_json::Value = serde_json::from_str(notebook).unwrap();
    let code = |cell: &serde_json::Value| Vec::<String>::deserialize(&cell["source"]).unwrap().concat();
    cells::join(notebook["cells"].as_array().unwrap().iter().map(code))
}
