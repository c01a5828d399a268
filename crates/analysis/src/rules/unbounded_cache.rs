//! A long-lived container of GPU resources that only grows.

use super::wording::{Wording, rule};
use crate::checkers::defect::Cache;
use crate::finding::Finding;

rule!("unbounded-cache", Warning, "A long-lived container of GPU resources that only grows");

pub(super) fn word(wording: &Wording, &Cache { key, is_decorator, declared, source }: &Cache) -> Finding {
    let name = wording.defect.symbol;
    if is_decorator {
        return wording
            .finding(&RULE, format!("`{name}` keeps GPU resources for every {key} that it is called with"))
            .label("this cache has no limit")
            .help("give `lru_cache` a `maxsize`, or key by device");
    }
    wording
        .leak(&RULE, format!("`{name}` keeps GPU resources for every {key} that it sees, and never evicts"))
        .label(format!("each new {key} adds an entry"))
        .with(wording.made(), "made here")
        .with(declared, "this lasts")
        .with(source, "the container comes from here")
        .help("remove an entry when its key is done with, bound the size, or key by device")
}
