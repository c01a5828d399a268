//! A check of one file reads little else, and still gives that file's share of the full run.

use std::fs;

use serde_json::Value;
use walkdir::WalkDir;

use crate::support::{Project, list, text};

#[test]
fn each_file_of_each_fixture_gives_its_share() {
    let all = WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures")).min_depth(2).max_depth(2);
    let mut from_afar = 0;
    for folder in all.into_iter().map(|entry| entry.unwrap().into_path()).filter(|path| path.is_dir()) {
        let (project, mut names) = (Project::new(&[]), Vec::new());
        for file in WalkDir::new(&folder).into_iter().map(|it| it.unwrap().into_path()).filter(|it| it.is_file()) {
            let name = file.strip_prefix(&folder).unwrap().to_str().unwrap().replace('\\', "/");
            project.write(&name, fs::read(file).unwrap());
            names.push(name);
        }
        let full = project.report(&["--pedantic"]);
        for name in &names {
            let is_here = |place: &Value| text(&place["path"]) == name;
            let mut share = list(&full["findings"]).to_vec();
            share.retain(|found| is_here(found) || list(&found["related"]).iter().any(is_here));
            from_afar += share.iter().filter(|found| !is_here(found)).count();
            assert_eq!(list(&project.report(&["--pedantic", name])["findings"]), share, "{name} in {folder:?}");
        }
    }
    assert!(from_afar > 0, "no fixture has a finding that spans files");
}
