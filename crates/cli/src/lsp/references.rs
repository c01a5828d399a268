//! An acquisition's references are its releases.

use super::convert;
use super::projects::Projects;
use super::protocol as lsp;

/// Asked at a release, it gives those of each handle that is released there. The acquisitions are the declarations.
pub(super) fn references(projects: &Projects, params: &lsp::AtPosition) -> Option<Vec<lsp::Location>> {
    let is_here = |at| convert::range_at(projects, at, params).is_some();
    let mut stories = Vec::from_iter(projects.stories().filter(|story| is_here(&story.location)));
    if stories.is_empty() {
        stories.extend(projects.stories().filter(|story| story.releases.iter().any(is_here)));
    }
    let made = stories.iter().map(|story| &story.location).filter(|_| params.context.include_declaration);
    let mut locations = Vec::new();
    for at in made.chain(stories.iter().flat_map(|story| &story.releases)) {
        let location = convert::location(projects, at);
        if !locations.contains(&location) {
            locations.push(location);
        }
    }
    (!stories.is_empty()).then_some(locations)
}
