//! Where copies of CUPTI are installed. The tracer takes the first that works with the driver.

use std::env::split_paths;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::launch::variable;

const IN_TOOLKIT: [&str; 4] = ["lib64", "lib", "extras/CUPTI/lib64", "targets/*/lib"];
const IN_PACKAGES: &str = "nvidia/*/lib";

pub(super) fn find(command: &Command) -> Vec<PathBuf> {
    let list = |name| variable(command, name).map_or_else(Vec::new, |value| split_paths(&value).collect());
    let on_path = |program: &Path| list("PATH").iter().map(|folder| folder.join(program)).find(|path| path.is_file());
    let prefix = |program: PathBuf| Some(std::path::absolute(program).ok()?.parent()?.parent()?.to_owned());
    let program = Path::new(command.get_program());
    let program = if program.components().count() > 1 { Some(program.to_owned()) } else { on_path(program) };

    // The program's own Python environment comes first: PyTorch will load the copy there, and needs that version.
    let mut environments: Vec<_> = program.and_then(prefix).into_iter().collect();
    environments.extend(["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().flat_map(list));
    environments.extend(on_path("python3".as_ref()).and_then(prefix));
    environments.extend(list("HOME").iter().map(|home| home.join(".local")));
    // gpulint may have been installed as a wheel beside NVIDIA's.
    environments.extend(std::env::current_exe().ok().and_then(prefix));

    let mut toolkits: Vec<_> = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().flat_map(list).collect();
    toolkits.extend(on_path("nvcc".as_ref()).and_then(|nvcc| prefix(nvcc.canonicalize().ok()?)));
    toolkits.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));

    let mut copies = Vec::new();
    let mut look = |base: &Path, pattern: &str| {
        let pattern = format!("{}/{pattern}/libcupti.so*", glob::Pattern::escape(&base.to_string_lossy()));
        let mut found: Vec<_> = glob::glob(&pattern).into_iter().flatten().flatten().collect();
        // Later names are newer versions.
        found.reverse();
        for copy in found.iter().filter_map(|path| path.canonicalize().ok()) {
            if !copies.contains(&copy) {
                copies.push(copy);
            }
        }
    };
    // An empty or relative entry would load a library from whatever folder we are in.
    let absolute = |name| list(name).into_iter().filter(|folder| folder.is_absolute());
    absolute("LD_LIBRARY_PATH").for_each(|folder| look(&folder, "."));
    absolute("PYTHONPATH").for_each(|folder| look(&folder, IN_PACKAGES));
    for environment in &environments {
        look(environment, &format!("lib*/python3*/*-packages/{IN_PACKAGES}"));
    }
    for folder in IN_TOOLKIT {
        toolkits.iter().for_each(|toolkit| look(toolkit, folder));
    }
    for folder in IN_TOOLKIT {
        look("/usr/local".as_ref(), &format!("cuda-*/{folder}"));
    }
    look("/usr/local".as_ref(), &format!("lib/python3*/*-packages/{IN_PACKAGES}"));
    look("/usr".as_ref(), "lib/*-linux-gnu");
    look("/usr".as_ref(), "lib64");
    copies
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn finds_wheels_of_the_programs_environment_before_toolkits() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        let copies = [
            "v[1]/lib/python3.12/site-packages/nvidia/cuda_cupti/lib/libcupti.so.12",
            "v[1]/lib/python3.12/site-packages/nvidia/cu13/lib/libcupti.so.13",
            "kit/extras/CUPTI/lib64/libcupti.so.11",
        ]
        .map(|copy| root.join(copy));
        for copy in &copies {
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::write(copy, "").unwrap();
        }
        let mut command = Command::new(root.join("v[1]/bin/python"));
        command.env("CUDA_HOME", root.join("kit"));
        let found: Vec<_> = find(&command).into_iter().filter(|copy| copy.starts_with(&root)).collect();
        assert_eq!(found, copies);
    }
}
