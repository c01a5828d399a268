//! What mutation starts from: the fixtures, and the syntax that they have too little of.

use std::fs;
use std::path::Path;

use gpulint_ir::Language;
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

pub(crate) const RUST_WORDS: &str = "( ) [ ] { } < > , ; : :: . .. ..= = == => -> += * & &mut &raw\tconst ! ? | || @ # #[ #![ $ _ \
    ' 'a 'a: \" r#\" \"# r#x b' /* */ // /// 0 .0 .0.1 -1 99999999999999999999999999999999999999999 x self Self super \
    crate fn let mut ref if if\tlet else match loop while for in break continue return move async .await unsafe const \
    static struct enum union impl trait dyn type where mod use pub extern as Some( None Ok( Err( .unwrap() .clone() \
    Box::new( drop( vec![ matches!( assert!( panic!() cfg!(x) #[cfg(x)] #[test] #[path=\"../x.rs\"] thread_local!{ \
    lazy_static!{ cfg_if!{ macro_rules! mod\tx; use\tself::*; use\tx::x\tas\tx; type\tx=x; \n//-\tx.rs\n";

/// One text for each fixture in the language, with a line that names each of its files.
pub(crate) fn of(language: Language) -> Vec<String> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    let walk = |folder: &Path| WalkDir::new(folder).sort_by_file_name();
    let seed = |fixture: &Path| {
        let mut text = String::new();
        for file in walk(fixture).into_iter().map(|entry| entry.unwrap().into_path()) {
            if file.extension().and_then(|extension| Language::of_extension(extension.to_str()?)) == Some(language) {
                let name = file.strip_prefix(fixture.parent().unwrap()).unwrap().to_string_lossy().replace('\\', "/");
                text += &format!("{FILE_MARK} {name}\n{}", fs::read_to_string(&file).unwrap());
            }
        }
        text
    };
    let seeds = walk(&fixtures).min_depth(2).max_depth(2).into_iter().map(|entry| seed(entry.unwrap().path()));
    seeds.filter(|text| !text.is_empty()).collect()
}
