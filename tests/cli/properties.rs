//! What must not change a finding, tried on projects drawn from the fixtures.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::Value;
use walkdir::WalkDir;

use crate::support::{Done, Project, list, text};

/// Each fixture's files, as paths within it and their text.
type Fixture = Vec<(String, String)>;

fn fixtures() -> impl Strategy<Value = Vec<Fixture>> {
    fixtures_in("cases")
}

fn fixtures_in(group: &str) -> impl Strategy<Value = Vec<Fixture>> + use<> {
    let cases =
        WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(group)).min_depth(1).max_depth(1);
    let read = |case: &Path| -> Fixture {
        let files = WalkDir::new(case).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
        let name =
            |file: &Path| file.strip_prefix(case.parent().unwrap()).unwrap().to_str().unwrap().replace('\\', "/");
        files.filter(|file| file.is_file()).map(|file| (name(&file), fs::read_to_string(file).unwrap())).collect()
    };
    subsequence(cases.sort_by_file_name().into_iter().map(|case| read(case.unwrap().path())).collect::<Vec<_>>(), 12)
}

/// Each fixture goes in a folder named by its number.
fn project(fixtures: &[Fixture], numbers: &[usize], change: impl Fn(&str, &str) -> String) -> Project {
    let project = Project::new(&[]);
    for (fixture, number) in fixtures.iter().zip(numbers) {
        fixture.iter().for_each(|(name, text)| project.write(&format!("d{number:02}/{name}"), change(name, text)));
    }
    project
}

const IN_ORDER: [usize; 12] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11];

fn plain(fixtures: &[Fixture]) -> Project {
    project(fixtures, &IN_ORDER, |_, text| text.into())
}

fn findings(project: &Project, paths: &[&str]) -> Vec<Value> {
    list(&project.report(&[&["--pedantic"], paths].concat())["findings"]).to_vec()
}

fn summary(project: &Project, keys: &[&str]) -> BTreeSet<Vec<String>> {
    let summarise = |finding: &Value| {
        let (_, path) = text(&finding["path"]).split_once('/').unwrap();
        keys.iter().chain(&["rule", "pedantic"]).map(|key| finding[key].to_string()).chain([path.into()]).collect()
    };
    findings(project, &[]).iter().map(summarise).collect()
}

fn rename(source: &str, names: &BTreeSet<&str>) -> String {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let piece = |piece: &str| {
        let word = piece.trim_end_matches(|c| !is_word(c));
        // A name may also be a called function's, or a header's.
        let is_variable = names.contains(word) && !piece.ends_with('(') && !source.contains(&format!("<{word}>"));
        if is_variable { format!("q{word}2{}", &piece[word.len()..]) } else { piece.into() }
    };
    source.split_inclusive(|c| !is_word(c)).map(piece).collect()
}

/// The free functions and methods that a fixture defines, other than those whose names the language or a vendor fixes.
fn function_names(fixture: &Fixture) -> BTreeSet<String> {
    const FIXED: &str = "main drop new clone default from get size insert find begin end clear data reset release swap \
        close append pop push lock unlock";
    let project = plain(std::slice::from_ref(fixture));
    let listings = fixture
        .iter()
        .map(|(name, _)| project.command(&["debug", "ir", &format!("d00/{name}")]).output().unwrap().stdout);
    let listing = String::from_utf8(listings.flatten().collect()).unwrap();
    let names =
        listing.lines().filter_map(|line| line.strip_prefix("function ")?.split(' ').next()?.rsplit("::").next());
    let is_free = |name: &&str| {
        name.starts_with(char::is_lowercase)
            && name.chars().all(|c| c.is_lowercase() || c == '_')
            && !["test_", "ucp_"].iter().any(|prefix| name.starts_with(prefix))
            && !FIXED.split_whitespace().any(|fixed| fixed == *name)
    };
    names.filter(is_free).map(String::from).collect()
}

/// Numbers the names, after a stem that would suggest what the functions do.
fn rename_functions(fixture: &Fixture, stem: &str) -> Fixture {
    let names = function_names(fixture);
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let piece = |piece: &str| {
        let word = piece.trim_end_matches(|c| !is_word(c));
        names
            .iter()
            .position(|name| name == word)
            .map_or(piece.into(), |number| format!("{stem}{number}{}", &piece[word.len()..]))
    };
    let line = |line: &str| match line.starts_with("#include") || line.starts_with("mod ") {
        true => line.to_owned(),
        false => line.split_inclusive(|c| !is_word(c)).map(piece).collect(),
    };
    fixture.iter().map(|(name, text)| (name.clone(), text.split_inclusive('\n').map(line).collect())).collect()
}

/// Each line gets one of several changes that a formatter or a commenter might make.
fn reformat(name: &str, source: &str, choices: &[u8]) -> String {
    let is_python = name.ends_with(".py");
    let comment = if is_python { "#" } else { "//" };
    let mut in_directive = false;
    let change = |(line, choice): (&str, &u8)| {
        let is_fragile = in_directive || line.trim_start().starts_with('#') || line.contains(['"', '\'']);
        in_directive = line.ends_with('\\');
        let code = line.split(comment).next().unwrap();
        match choice {
            _ if is_fragile => format!("{line}\n"),
            0 => format!("{line}\n\n"),
            1 => format!("{comment} cudaFree(p); cudaStreamCreate(&s); }}\n{line}\n"),
            2 => format!("{}\n", code.replace('(', "(\n\t")),
            3 if !is_python => format!("{}\n", code.replace(", ", " /* , */ ,").replace(" {", "\n{")),
            4 if !is_python => format!("\t{}\n", line.trim()),
            5 if !is_python => {
                format!("{}\n", code.replace('(', " ( ").replace('[', "[ ").replace("static ", "static\n"))
            }
            5 => format!("{}  # free, close or release it\n", code.replace('[', "[\n")),
            _ => format!("{line}\n"),
        }
    };
    source.lines().zip(choices.iter().cycle()).map(change).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn the_number_of_threads_changes_nothing(fixtures in fixtures(), threads in 2..9) {
        let project = plain(&fixtures);
        let [one, many] = [1, threads].map(|threads| {
            let mut command = project.command(&["check", "--pedantic", "--format=json"]);
            Done::from(command.env("RAYON_NUM_THREADS", threads.to_string()).output().unwrap()).exits(1).stdout
        });
        prop_assert_eq!(one, many);
    }

    /// Files are sorted by path, so changing their order takes renaming their folders.
    #[test]
    fn the_order_of_files_changes_nothing(fixtures in fixtures(), order in Just(IN_ORDER).prop_shuffle()) {
        let keys = ["line", "column", "message"];
        let shuffled = project(&fixtures, &order, |_, text| text.into());
        prop_assert_eq!(summary(&shuffled, &keys), summary(&plain(&fixtures), &keys));
    }

    #[test]
    fn some_files_give_their_share_of_the_full_run(fixtures in fixtures(), picks in any::<[Index; 5]>()) {
        let project = plain(&fixtures);
        let paths = fixtures.iter().zip(IN_ORDER).flat_map(|(files, number)| {
            files.iter().map(move |(name, _)| format!("d{number:02}/{name}"))
        });
        let paths: Vec<String> = paths.collect();
        let picked = picks.map(|pick| pick.get(&paths).as_str());
        let mut expected = findings(&project, &[]);
        expected.retain(|found| list(&found["related"]).iter().chain([found]).any(|at| picked.contains(&text(&at["path"]))));
        prop_assert_eq!(findings(&project, &picked), expected);
    }

    #[test]
    fn renaming_variables_changes_nothing(fixtures in fixtures()) {
        let before = plain(&fixtures);
        let found = findings(&before, &[]);
        let about_types = ["copyable-owner", "unguarded-enumeration", "stale-last-error"];
        let of_variables = found.iter().filter(|found| !about_types.contains(&text(&found["rule"])));
        let mut names: BTreeSet<&str> = of_variables.map(|found| text(&found["symbol"])).collect();
        names.remove("");
        let renamed = project(&fixtures, &IN_ORDER, |_, text| rename(text, &names));
        prop_assert_eq!(summary(&renamed, &["line"]), summary(&before, &["line"]));
    }

    #[test]
    fn renaming_functions_changes_nothing(
        fixtures in fixtures_in("engine"),
        stem in select(&["q", "free_x", "make_x", "set_x", "check_x", "reset_view"][..]),
    ) {
        let before: Vec<Fixture> = fixtures.into_iter().step_by(3).collect();
        let after: Vec<Fixture> = before.iter().zip('a'..).map(|(it, letter)| rename_functions(it, &format!("{stem}_{letter}"))).collect();
        prop_assert_eq!(summary(&plain(&after), &["line"]), summary(&plain(&before), &["line"]));
    }

    #[test]
    fn prefilters_change_nothing(fixtures in fixtures_in("engine")) {
        let project = plain(&fixtures);
        prop_assert_eq!(findings(&project, &["--no-prefilters"]), findings(&project, &[]));
    }

    #[test]
    fn reformatting_changes_no_fingerprint(fixtures in fixtures(), choices in prop::collection::vec(0u8..7, 7..20)) {
        let reformatted = project(&fixtures, &IN_ORDER, |name, text| reformat(name, text, &choices));
        prop_assert_eq!(summary(&reformatted, &["fingerprint"]), summary(&plain(&fixtures), &["fingerprint"]));
    }
}
