//! Walking over tokens whose brackets have been paired.

use super::lexer::{Class, Token};

pub(super) type Tokens<'t> = &'t [Token<'t>];

/// Sets the `width` of each opening bracket. Braces are trusted most: a stray `(` or `)` never pairs across one.
pub(super) fn link(tokens: &mut [Token]) {
    let mut open: Vec<usize> = Vec::new();
    for at in 0..tokens.len() {
        tokens[at].width = 0;
        let opener = match tokens[at].text {
            "(" | "[" | "{" => {
                open.push(at);
                continue;
            }
            ")" => open.pop_if(|&mut opener| tokens[opener].text == "("),
            "]" => open.pop_if(|&mut opener| tokens[opener].text == "["),
            "}" => std::iter::from_fn(|| open.pop()).find(|&opener| tokens[opener].text == "{"),
            _ => None,
        };
        if let Some(opener) = opener {
            tokens[opener].width = (at - opener) as u32;
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'t> {
    pub(super) tokens: Tokens<'t>,
    pub(super) at: usize,
}

impl<'t> Cursor<'t> {
    pub(super) fn new(tokens: Tokens<'t>) -> Cursor<'t> {
        Cursor { tokens, at: 0 }
    }

    pub(super) fn ahead(&self, count: usize) -> &'t Token<'t> {
        self.tokens.get(self.at + count).unwrap_or(&Token::END)
    }

    pub(super) fn peek(&self) -> &'t Token<'t> {
        self.ahead(0)
    }

    pub(super) fn text(&self) -> &'t str {
        self.peek().text
    }

    pub(super) fn previous(&self) -> &'t Token<'t> {
        self.tokens.get(self.at.wrapping_sub(1)).unwrap_or(&Token::END)
    }

    pub(super) fn is_done(&self) -> bool {
        self.at >= self.tokens.len()
    }

    pub(super) fn rest(&self) -> Tokens<'t> {
        &self.tokens[self.at..]
    }

    pub(super) fn since(&self, start: usize) -> Tokens<'t> {
        &self.tokens[start..self.at]
    }

    /// Takes a token, or a whole group if the token opens one.
    pub(super) fn skip(&mut self) -> &'t Token<'t> {
        let token = self.peek();
        self.at = (self.at + token.width as usize + 1).min(self.tokens.len());
        token
    }

    /// The cursor after a [`skip`](Self::skip).
    pub(super) fn skipped(mut self) -> Cursor<'t> {
        self.skip();
        self
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        let found = self.text() == text;
        self.at += usize::from(found);
        found
    }

    pub(super) fn expect(&mut self, text: &str) -> Option<()> {
        self.eat(text).then_some(())
    }

    /// Takes the group that opens with this bracket, and returns its inside.
    pub(super) fn group(&mut self, bracket: &str) -> Option<Tokens<'t>> {
        let open = self.peek();
        if open.text != bracket {
            return None;
        }
        let inside = self.tokens.get(self.at + 1..self.at + open.width as usize)?;
        self.skip();
        Some(inside)
    }

    /// The position of the first such token from here on that is outside all groups.
    pub(super) fn find(mut self, wanted: impl Fn(&Token) -> bool) -> Option<usize> {
        while !self.is_done() {
            if wanted(self.peek()) {
                return Some(self.at);
            }
            self.skip();
        }
        None
    }

    /// Takes everything before the first such token outside all groups.
    pub(super) fn until(&mut self, wanted: impl Fn(&Token) -> bool) -> Tokens<'t> {
        let start = self.at;
        self.at = self.find(wanted).unwrap_or(self.tokens.len());
        self.since(start)
    }

    /// Takes `<…>` if it could be a template's arguments, and returns its inside.
    pub(super) fn angles(&mut self) -> Option<Tokens<'t>> {
        /// Keeps a long chain of comparisons from taking quadratic time.
        const MAX_STEPS: usize = 1000;
        let mut scan = *self;
        scan.expect("<")?;
        let mut depth = 1;
        for _ in 0..MAX_STEPS {
            let token = scan.skip();
            match token.text {
                "<" if scan.tokens[scan.at - 2].is_word() => depth += 1,
                ">" if depth == 1 => {
                    let inside = &self.tokens[self.at + 1..scan.at - 1];
                    *self = scan;
                    return Some(inside);
                }
                ">" => depth -= 1,
                ";" | "<<<" => return None,
                _ if token.class == Class::End => return None,
                _ => {}
            }
        }
        None
    }

    /// Takes everything before the next comma that is outside groups and template arguments.
    pub(super) fn list_item(&mut self) -> Tokens<'t> {
        let start = self.at;
        while !self.is_done() && self.text() != "," {
            if self.skip().is_word() {
                self.angles();
            }
        }
        self.since(start)
    }
}

/// The parts of a list of types or parameters.
pub(super) fn list<'t>(tokens: Tokens<'t>) -> impl Iterator<Item = Tokens<'t>> {
    let mut cursor = Cursor::new(tokens);
    std::iter::from_fn(move || {
        let item = (!cursor.is_done()).then(|| cursor.list_item());
        cursor.eat(",");
        item
    })
}
