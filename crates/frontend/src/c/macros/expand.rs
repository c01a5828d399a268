//! Macro expansion over tokens.

use std::rc::Rc;

use gpulint_ir::{FileId, Name};
use rustc_hash::FxHashMap;

use super::{Definition, Taste};
use crate::c::Family;
use crate::c::lexer::{Class, Lexer, Token};

/// How many tokens the macros of one piece of code may handle: this many, and `FUEL_PER_TOKEN` for each written one.
const BASE_FUEL: usize = 100_000;
/// The functions of a file share this much, so that their number cannot multiply the base.
const FILE_FUEL: usize = 100 * BASE_FUEL;
const FUEL_PER_TOKEN: usize = 200;
const MAX_FUEL: usize = 2_000_000;
/// How deeply macros may lie in each other's definitions and arguments.
const MAX_DEPTH: usize = 256;
const MAX_PASTED_LENGTH: usize = 1024;

pub(in crate::c) struct Expander<'a> {
    taste: Taste,
    family: &'a Family,
    file: FileId,
    /// By name, and by how many of this file's own lines about that name came before.
    known: FxHashMap<(&'a str, usize), Option<Rc<Definition<'a>>>>,
    /// The macros whose expansions are being read.
    active: Vec<&'a str>,
    fuel: usize,
    depth: usize,
}

/// The tokens still to be read, last first. One of class `End` marks where the innermost active macro ends.
type Input<'a> = Vec<Token<'a>>;

impl<'a> Expander<'a> {
    pub(in crate::c) fn new(family: &'a Family, file: FileId, taste: Taste) -> Expander<'a> {
        Expander { taste, family, file, known: FxHashMap::default(), active: Vec::new(), fuel: BASE_FUEL, depth: 0 }
    }

    /// For one of this many functions.
    pub(in crate::c) fn among(self, functions: usize) -> Expander<'a> {
        Expander { fuel: BASE_FUEL.min(FILE_FUEL / functions), ..self }
    }

    /// Fuel that is left over carries to the next call, so that many calls have one bound between them.
    pub(in crate::c) fn run(&mut self, tokens: Vec<Token<'a>>) -> Result<Vec<Token<'a>>, String> {
        self.fuel = (self.fuel + FUEL_PER_TOKEN * tokens.len()).min(MAX_FUEL);
        (self.depth, self.active) = (0, Vec::new());
        self.expand(tokens)
    }

    fn expand(&mut self, mut input: Vec<Token<'a>>) -> Result<Vec<Token<'a>>, String> {
        let Some(first) = input.iter().position(|token| self.definition(token).is_some()) else { return Ok(input) };
        let mut output = Vec::with_capacity(input.len() + input.len() / 2);
        output.extend(input.drain(..first));
        input.reverse();
        while let Some(mut token) = self.take(&mut input) {
            if let Some(definition) = self.definition(&token) {
                if self.active.contains(&token.text) {
                    token.spent = true;
                } else if self.replace(&definition, token, &mut input)? {
                    continue;
                }
            }
            output.push(token);
        }
        Ok(output)
    }

    fn take(&mut self, input: &mut Input<'a>) -> Option<Token<'a>> {
        while input.pop_if(|token| token.class == Class::End).is_some() {
            self.active.pop();
        }
        input.pop()
    }

    fn definition(&mut self, token: &Token<'a>) -> Option<Rc<Definition<'a>>> {
        let Expander { family, file, taste, .. } = *self;
        if !token.is_word() || token.spent || !family.macros.may_define(token.text) {
            return None;
        }
        let version = family.macros.version(token.text, file, token.start);
        let find = || family.definition(token.text, file, token.start, taste).map(Rc::new);
        self.known.entry((token.text, version)).or_insert_with(find).clone()
    }

    fn spend(&mut self, tokens: usize) -> Result<(), String> {
        self.fuel = self.fuel.checked_sub(tokens + 1).ok_or("its macros expand to too many tokens")?;
        Ok(())
    }

    /// Puts the macro's expansion at the front of the input, unless it is not being called.
    fn replace(&mut self, definition: &Definition<'a>, name: Token<'a>, input: &mut Input<'a>) -> Result<bool, String> {
        let (mut place, mut args) = (name, Vec::new());
        if let Some(params) = &definition.params {
            let Some(length) = self.call_length(input)? else { return Ok(false) };
            let written = input[input.len() - length..].iter().rev().filter(|token| token.class != Class::End);
            args = split_arguments(written, definition.is_variadic.then_some(params.len()));
            let fits = args.len() == params.len().max(1) || (definition.is_variadic && args.len() + 1 == params.len());
            if !fits {
                return Ok(false);
            }
            args.resize(params.len(), Vec::new());
            place.end = place.end.max(input[input.len() - length].end);
            let ended = input.drain(input.len() - length..).filter(|token| token.class == Class::End).count();
            self.active.truncate(self.active.len() - ended);
        }
        if self.depth + self.active.len() >= MAX_DEPTH {
            return Err(format!("its macros are nested more than {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let mut expansion = self.substitute(definition, &args, place)?;
        self.depth -= 1;
        if let Some(first) = expansion.first_mut() {
            first.starts_line = name.starts_line;
        }
        self.active.push(definition.name);
        input.push(Token::END);
        input.extend(expansion.into_iter().rev());
        Ok(true)
    }

    /// How much of the input is a pair of parentheses with what they hold.
    fn call_length(&mut self, input: &Input<'a>) -> Result<Option<usize>, String> {
        let mut depth = 0;
        for (position, token) in input.iter().rev().enumerate() {
            self.spend(0)?;
            match token.text {
                "(" => depth += 1,
                ")" if depth == 1 => return Ok(Some(position + 1)),
                _ if depth == 0 && token.class != Class::End => break,
                ")" => depth -= 1,
                _ => {}
            }
        }
        Ok(None)
    }

    fn substitute(
        &mut self,
        definition: &Definition<'a>,
        args: &[Vec<Token<'a>>],
        place: Token<'a>,
    ) -> Result<Vec<Token<'a>>, String> {
        let placed = |token: &Token<'a>| Token { start: place.start, end: place.end, ..*token };
        let body = without_options(definition, args.last().is_some_and(|rest| !rest.is_empty()));
        let mut expanded: Vec<Option<Vec<Token>>> = vec![None; args.len()];
        let mut output: Vec<Token> = Vec::with_capacity(body.len());
        // Where the left side of a `##` starts, since it may be empty.
        let (mut at, mut operand) = (0, 0);
        while let Some(token) = body.get(at) {
            let (follows_paste, start) = (at > 0 && body[at - 1].text == "##", output.len());
            let next = body.get(at + 1).unwrap_or(&Token::END);
            at += 1;
            match definition.param(token) {
                None if token.text == "##" => continue,
                None if token.text == "#" && definition.param(next).is_some() => {
                    let word =
                        definition.param(next).and_then(|param| args[param].first().filter(|_| args[param].len() == 1));
                    let text = word.filter(|word| word.is_word()).map(|word| intern(&format!("\"{}\"", word.text)));
                    output.push(Token { text: text.unwrap_or("\" \""), class: Class::String, ..placed(token) });
                    at += 1;
                }
                None => output.push(placed(token)),
                Some(param) if follows_paste || next.text == "##" => output.extend(&args[param]),
                Some(param) => {
                    if expanded[param].is_none() {
                        expanded[param] = Some(self.expand(args[param].clone())?);
                    }
                    output.extend(expanded[param].iter().flatten());
                }
            }
            if let Some(first) = output.get_mut(start) {
                first.starts_line = token.starts_line;
            }
            self.spend(output.len() - start)?;
            if !follows_paste {
                operand = start;
            } else if start > operand && output[start - 1].text == "," {
                // GNU's `, ## __VA_ARGS__` drops the comma before nothing.
                output.truncate(output.len() - usize::from(output.len() == start));
            } else if start > operand
                && let Some(pasted) = output.get(start).and_then(|right| paste(&output[start - 1], right))
            {
                let joined = self.api_behind(pasted.text, &output[start - 1..=start]).unwrap_or(placed(&pasted));
                output.splice(start - 1..=start, [Token { starts_line: output[start - 1].starts_line, ..joined }]);
            }
        }
        Ok(output)
    }

    /// `pfn_ ## cuMemCreate` names a pointer that the API function was loaded into, so it stays `cuMemCreate`.
    fn api_behind(&self, pasted: &str, parts: &[Token<'a>]) -> Option<Token<'a>> {
        let macros = &self.family.macros;
        let api = parts.iter().find(|part| macros.is_reserved(part.text))?;
        let extends_name = api.text == parts[0].text && !parts[1].text.starts_with('_');
        (!extends_name && !macros.is_reserved(pasted) && !macros.may_define(pasted)).then_some(*api)
    }
}

/// The body with each `__VA_OPT__(…)` replaced by its inside or by nothing.
fn without_options<'d, 'a>(definition: &'d Definition<'a>, keep: bool) -> std::borrow::Cow<'d, [Token<'a>]> {
    if !definition.is_variadic || definition.body.iter().all(|token| token.text != "__VA_OPT__") {
        return definition.body.as_slice().into();
    }
    let (mut body, mut tokens) = (Vec::new(), definition.body.iter());
    while let Some(token) = tokens.next() {
        if token.text != "__VA_OPT__" {
            body.push(*token);
            continue;
        }
        let mut depth = 1;
        let inside = tokens.by_ref().skip(1).take_while(|token| {
            depth += i32::from(token.text == "(") - i32::from(token.text == ")");
            depth > 0
        });
        body.extend(inside.filter(|_| keep));
    }
    body.into()
}

/// Takes the tokens from `(` to `)`. Commas stay in the argument that reaches `limit`.
fn split_arguments<'t, 'a: 't>(call: impl Iterator<Item = &'t Token<'a>>, limit: Option<usize>) -> Vec<Vec<Token<'a>>> {
    let (mut args, mut current, mut depth) = (Vec::new(), Vec::new(), 0);
    for token in call.skip(1) {
        depth += i32::from(token.text == "(") - i32::from(token.text == ")");
        if depth < 0 || (depth == 0 && token.text == "," && limit != Some(args.len() + 1)) {
            args.push(std::mem::take(&mut current));
        } else {
            current.push(*token);
        }
    }
    args
}

fn paste(left: &Token, right: &Token) -> Option<Token<'static>> {
    if left.text.len() + right.text.len() > MAX_PASTED_LENGTH {
        return None;
    }
    let text = intern(&[left.text, right.text].concat());
    Lexer::of_directive(text).next().filter(|token| token.text.len() == text.len())
}

fn intern(text: &str) -> &'static str {
    Name::from(text).as_str()
}
