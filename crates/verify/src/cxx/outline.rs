//! A forgiving parser that finds only the extent of each declaration and statement.

use std::ops::Range;

use super::tokens::{Token, lex};

/// Deeper nesting is taken as one piece.
const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Declaration,
    /// From `{` to `}`.
    Block,
    /// One of a block's statements.
    Listed,
    /// The only statement of an `if`, `else` or loop.
    Sole,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) range: Range<usize>,
    pub(crate) role: Role,
    pub(crate) parent: Option<usize>,
    /// A pragma or a macro binds it to the text before it.
    pub(crate) glued: bool,
    pub(crate) labelled: bool,
}

pub(crate) struct Outline {
    text: String,
    tokens: Vec<Token>,
    /// For each bracket, its other half.
    partners: Vec<usize>,
    /// Each before those inside it.
    pub(crate) nodes: Vec<Node>,
}

impl Outline {
    pub(crate) fn new(text: String) -> Outline {
        let tokens = lex(&text).0;
        let mut outline = Outline { partners: (0..tokens.len()).collect(), text, tokens, nodes: Vec::new() };
        let mut open: Vec<usize> = Vec::new();
        for at in 0..outline.tokens.len() {
            let opener = match outline.word(at) {
                "(" | "[" | "{" => {
                    open.push(at);
                    continue;
                }
                ")" => "(",
                "]" => "[",
                "}" => "{",
                _ => continue,
            };
            if let Some(depth) = open.iter().rposition(|&other| outline.word(other) == opener) {
                (outline.partners[open[depth]], outline.partners[at]) = (at, open[depth]);
                open.truncate(depth);
            }
        }
        outline.declarations(0..outline.tokens.len(), None, 0);
        outline
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The tokens in a range of the text.
    pub(crate) fn words(&self, range: Range<usize>) -> impl Iterator<Item = (Range<usize>, &str)> {
        let tokens = self.tokens[self.token_at(range.start)..].iter().take_while(move |it| it.start < range.end);
        tokens.map(|it| (it.start..it.end, &self.text[it.start..it.end]))
    }

    /// The block whose `}` is the last token before `end`. One inside an expression, as a lambda's is, is parsed now.
    pub(crate) fn block_ending(&mut self, end: usize) -> Option<usize> {
        let close = self.token_at(end).checked_sub(1).filter(|&it| self.word(it) == "}" && self.partners[it] < it)?;
        let range = self.tokens[self.partners[close]].start..self.tokens[close].end;
        let known = self.nodes.iter().position(|node| node.role == Role::Block && node.range == range);
        Some(known.unwrap_or_else(|| {
            let (node, parent) = (self.nodes.len(), self.around(range.start));
            self.block(self.partners[close], parent, 0);
            node
        }))
    }

    /// The innermost node that holds an offset.
    pub(crate) fn around(&self, offset: usize) -> Option<usize> {
        self.nodes.iter().rposition(|node| node.range.contains(&offset))
    }

    /// The node, then those round it.
    pub(crate) fn outwards(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.nodes[node].parent)
    }

    fn token_at(&self, offset: usize) -> usize {
        self.tokens.partition_point(|it| it.start < offset)
    }

    fn word(&self, at: usize) -> &str {
        self.tokens.get(at).map_or("", |it| &self.text[it.start..it.end])
    }

    /// The token after this one, or after the brackets that it opens.
    fn skip(&self, at: usize) -> usize {
        self.partners.get(at).map_or(at, |&partner| partner.max(at)) + 1
    }

    fn open(&mut self, at: usize, role: Role, parent: Option<usize>) -> usize {
        let Token { start, end, after_pragma, .. } = self.tokens[at];
        self.nodes.push(Node { range: start..end, role, parent, glued: after_pragma, labelled: false });
        self.nodes.len() - 1
    }

    fn close(&mut self, node: usize, next: usize) -> usize {
        self.nodes[node].range.end = self.tokens[next.min(self.tokens.len()) - 1].end;
        next
    }

    /// The end of `NAME` or `NAME(…)`, if that is a macro with a line to itself and no semicolon.
    fn lone_macro(&self, at: usize) -> Option<usize> {
        let next = if self.word(at + 1) == "(" { self.skip(at + 1) } else { at + 1 };
        let name = self.word(at);
        let shouts = name.len() > 2 && is_name(name) && !name.contains(char::is_lowercase);
        let goes_on = !is_name(self.word(next)) || ["const", "override", "noexcept"].contains(&self.word(next));
        (shouts && !goes_on && self.tokens[next].starts_line).then_some(next)
    }

    fn declarations(&mut self, tokens: Range<usize>, parent: Option<usize>, depth: usize) {
        let mut at = tokens.start;
        while at < tokens.end && depth < MAX_DEPTH {
            if ["public", "protected", "private"].contains(&self.word(at)) && self.word(at + 1) == ":" {
                at += 2;
            } else if [";", "}"].contains(&self.word(at)) {
                at += 1;
            } else {
                let node = self.open(at, Role::Declaration, parent);
                let next = self.lone_macro(at).unwrap_or_else(|| self.declaration(at..tokens.end, node, depth));
                at = self.close(node, next);
            }
        }
    }

    fn declaration(&mut self, tokens: Range<usize>, node: usize, depth: usize) -> usize {
        let (mut is_type, mut is_value, mut is_function, mut initialises) = (false, false, false, false);
        let (mut at, mut angles) = (tokens.start, 0);
        while at < tokens.end {
            let before = if at > tokens.start { self.word(at - 1) } else { "" };
            match self.word(at) {
                ";" => return at + 1,
                "<" if before == "template" || angles > 0 => angles += 1,
                ">" if angles > 0 => angles -= 1,
                _ if angles > 0 => {}
                "class" | "struct" | "union" if !is_function => is_type = true,
                // A function may return one, and may define it there.
                "enum" => {
                    let end = (at..tokens.end).find(|&it| ["{", "(", "=", ";"].contains(&self.word(it)));
                    at = end.filter(|&it| self.word(it) == "{").unwrap_or(at);
                }
                "operator" => is_function = true,
                "=" if !is_function => is_value = true,
                "(" if !is_type || !before.starts_with("__") && before != "alignas" => is_function = true,
                ":" if is_function => initialises = true,
                "{" => {
                    let inside = at + 1..self.skip(at) - 1;
                    let is_scope = (tokens.start..at).any(|it| self.word(it) == "namespace") || before.starts_with('"');
                    if is_scope {
                        self.declarations(inside, Some(node), depth + 1);
                        return self.skip(at);
                    } else if is_type && !is_value && (!is_function || is_name(before) && before != "const") {
                        self.declarations(inside, Some(node), depth + 1);
                        is_value = true;
                    } else if is_function && !is_value && !(initialises && (is_name(before) || before == ">")) {
                        let next = self.block(at, Some(node), depth + 1);
                        if self.word(next) != "catch" {
                            return next;
                        }
                        initialises = false;
                    }
                }
                _ => {}
            }
            at = self.skip(at);
        }
        tokens.end
    }

    fn block(&mut self, open: usize, parent: Option<usize>, depth: usize) -> usize {
        let (node, end) = (self.open(open, Role::Block, parent), self.skip(open) - 1);
        let (mut at, mut glued) = (open + 1, false);
        while at < end && depth < MAX_DEPTH {
            let first = self.nodes.len();
            let next = self.statement(at..end, Role::Listed, node, depth + 1);
            if let Some(statement) = self.nodes.get_mut(first) {
                statement.glued |= glued;
            }
            // `TRY { … } CATCH(error) { … }`, or `EACH(item) if (…) …`
            let known = ["{", "if", "for", "while", "switch", "try", "case", "default"].contains(&self.word(at));
            glued = self.word(next - 1) != ";" && !(known && self.word(next - 1) == "}");
            at = next;
        }
        self.close(node, end + 1)
    }

    fn statement(&mut self, tokens: Range<usize>, role: Role, parent: usize, depth: usize) -> usize {
        let (mut at, end) = (tokens.start, tokens.end);
        while at < end && (self.word(at) == "case" || is_name(self.word(at)) && self.word(at + 1) == ":") {
            at = (at..end).find(|&it| self.word(it) == ":").map_or(end, |colon| colon + 1);
        }
        if at >= end || depth > MAX_DEPTH {
            return end;
        } else if self.word(at) == "{" && role == Role::Sole {
            return self.block(at, Some(parent), depth);
        }
        let node = self.open(at, role, Some(parent));
        self.nodes[node].labelled = at > tokens.start;
        self.nodes[node].glued |= ["else", "catch", "__label__"].contains(&self.word(at));
        let inner = |outline: &mut Outline, at: usize| outline.statement(at..end, Role::Sole, node, depth + 1);
        let after_head = self.skip(at + 1 + usize::from(self.word(at + 1) == "constexpr"));
        let next = match self.word(at) {
            "{" => self.block(at, Some(node), depth),
            "if" => match inner(self, after_head) {
                next if self.word(next) == "else" && next < end => inner(self, next + 1),
                next => next,
            },
            "for" | "while" | "switch" | "catch" => inner(self, after_head),
            "else" => inner(self, at + 1),
            "do" => {
                let next = inner(self, at + 1);
                self.simple(next..end, node, depth)
            }
            "try" => {
                let mut next = inner(self, at + 1);
                while self.word(next) == "catch" && next < end {
                    next = inner(self, self.skip(next + 1));
                }
                next
            }
            _ => self.simple(at..end, node, depth),
        };
        self.close(node, next)
    }

    fn simple(&mut self, tokens: Range<usize>, node: usize, depth: usize) -> usize {
        let mut at = tokens.start;
        // A macro that stands for a loop's head, or for a whole statement.
        let after_call = if self.word(at + 1) == "(" { self.skip(at + 1) } else { at + 1 };
        let is_macro = is_name(self.word(at)) && (after_call > at + 1 || !self.word(at).contains(char::is_lowercase));
        if is_macro && self.word(after_call) == "{" && self.word(at) != "return" {
            return self.block(after_call, Some(node), depth);
        } else if is_macro && ["if", "for", "while", "return"].contains(&self.word(after_call)) {
            return after_call;
        }
        while at < tokens.end && self.word(at) != ";" {
            at = self.skip(at);
        }
        (at + 1).min(tokens.end)
    }
}

fn is_name(word: &str) -> bool {
    word.starts_with(|c: char| c.is_alphabetic() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(text: &str, role: Role) -> Vec<&str> {
        let nodes = Outline::new(text.into()).nodes.into_iter();
        nodes.filter(|node| node.role == role).map(|node| &text[node.range]).collect()
    }

    #[test]
    fn finds_declarations_in_scopes_and_classes() {
        let text = "BEGIN_API\nnamespace n { int a[] = {1}; class C : B { public: C() : x{1} { f(); } int x; }; }";
        let found = pieces(text, Role::Declaration);
        assert_eq!((found[0], found[2]), ("BEGIN_API", "int a[] = {1};"));
        assert_eq!(found[4..], ["C() : x{1} { f(); }", "int x;"]);
    }

    #[test]
    fn finds_statements_past_labels_strings_and_uneven_conditionals() {
        let text = "void f() {\n#if A\nif (a) {\n#else\nif (b) {\n#endif\ng(\"};\"); }\nout: if (c) return; else h([] { i(); }); }";
        assert_eq!(pieces(text, Role::Listed)[1..], ["g(\"};\");", "if (c) return; else h([] { i(); });"]);
        assert_eq!(pieces(text, Role::Sole), ["return;", "h([] { i(); });"]);
    }

    #[test]
    fn any_prefix_of_a_file_has_an_outline() {
        let text = "template <class T = int> struct S { void f() try { do x(R\"é(})é\"); while (0); switch (a) { case 1: \
                    if constexpr (b) for (;;) EACH(i) { l: ; } } } catch (...) { } }; /* é */ #define A \"\\\n";
        for (end, _) in text.char_indices() {
            assert!(Outline::new(text[..end].into()).nodes.iter().all(|node| node.range.end <= end));
        }
    }
}
