//! Which stream an operand is, and which is current.

use gpulint_ir::{Language, Name};
use smallvec::smallvec;

use super::Queued;
use crate::index::Point;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, Operand, Subscript};
use crate::models::{Gives, Position, Slot};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stream {
    /// The default stream; in a library that has a current stream, the one that the caller left current.
    #[default]
    Ambient,
    /// A parameter, a field, a global, or a local that this function makes.
    At(AccessPath),
    /// The entry of a table under a constant key.
    Entry(AccessPath, Subscript),
    /// What a function with no arguments gives.
    Given(Name),
    /// What a local has from a callee that is given arguments, and that the function calls just once.
    Fetched(AccessPath),
    /// It may be any.
    Unknown,
}

impl<'a> Queued<'a> {
    /// The stream at a slot of a call's model.
    pub(super) fn stream_at(&'a self, mir: &'a Mir<'a>, op: OpId, call: &Call<'a>, slot: Option<&Slot>) -> Stream {
        match (slot, slot.and_then(|slot| call.at(slot))) {
            (Some(Slot { position: Position::None, keyword: None }), _) => Stream::Unknown,
            (Some(Slot { position: Position::Receiver, .. }), _) if call.receiver.is_none() => Stream::Unknown,
            (_, Some(value)) => self.stream(mir, op, &value),
            (_, None) => self.current(mir, op),
        }
    }

    pub(super) fn stream(&'a self, mir: &'a Mir<'a>, op: OpId, value: &Operand) -> Stream {
        self.stream_under(mir, op, value, &|op| self.current(mir, op))
    }

    /// A callee's stream, as the function that calls it there names it.
    pub(super) fn stream_in_caller(
        &'a self,
        mir: &'a Mir<'a>,
        op: OpId,
        call: &Call<'a>,
        callee: &Mir<'a>,
        stream: Stream,
    ) -> Stream {
        let value = match stream {
            Stream::Ambient => return self.current(mir, op),
            Stream::At(inner) if inner.is_bare() => mir.argument_in_caller(call, (callee, 0), &inner),
            Stream::At(inner) => mir.place_in_caller(call, (callee, 0), &inner).map(Operand::Path),
            _ => None,
        };
        value.map_or(Stream::Unknown, |it| self.stream(mir, op, &it))
    }

    fn stream_under(&'a self, mir: &'a Mir<'a>, op: OpId, value: &Operand, current: &dyn Fn(OpId) -> Stream) -> Stream {
        let path = match value {
            _ if mir.truth(value) == Some(false) => return Stream::Ambient,
            Operand::Path(path) => *path,
            _ => return Stream::Unknown,
        };
        if let Some((made, given)) = self.given_to_constructor(mir, &path).filter(|it| it.0 < op) {
            return self.stream_under(mir, made, &given, current);
        }
        let Some(local) = path.as_local().filter(|&local| mir.parameter(local).is_none()) else {
            let is_vendors = matches!(path.base, Base::Global(name) if mir.models.is_vendor_type(&name));
            return match path.is_element() {
                true if path.many && path.subscript.is_known() && path.subscript.is_constant() => {
                    Stream::Entry(path, path.subscript)
                }
                // An object converts to a stream that it holds under another name.
                false if mir.language == Language::C && mir.record_at(&path).is_some() => Stream::Unknown,
                false if !is_vendors && !self.is_given_current(mir, &path) => Stream::At(path),
                _ => Stream::Unknown,
            };
        };
        if let Some(from) = mir.copied_from(&path, op).filter(|_| mir.definitions[local].len() == 1) {
            let copy = mir.definition(&path, mir.ops[op].block, op).unwrap_or(op);
            return if copy < op {
                self.stream_under(mir, copy, &Operand::Path(from), current)
            } else {
                Stream::Unknown
            };
        }
        if mir.language != Language::Python {
            return if self.acquisitions(mir, &path).is_empty() { Stream::Unknown } else { Stream::At(path) };
        }
        let made = mir.definition(&path, mir.ops[op].block, op).filter(|_| mir.definitions[local].len() == 1);
        let Some((made, call)) = made.and_then(|it| Some((it, mir.ops[it].call()?))) else { return Stream::Unknown };
        match mir.work(call).and_then(|work| work.gives) {
            Some(Gives::CurrentStream) => current(made),
            Some(Gives::Stream) => Stream::At(path),
            None if call.args.is_empty() && mir.work(call).is_none() && !self.may_give_current(mir, call) => {
                Stream::Given(call.path)
            }
            None if mir.work(call).is_none() && !mir.is_temporary(&path) && !self.may_give_current(mir, call) => {
                let is_sole = mir.calls().all(|(other, it)| other == made || it.path != call.path);
                if is_sole { Stream::Fetched(path) } else { Stream::Unknown }
            }
            _ => Stream::Unknown,
        }
    }

    /// Whether a function of the file sets a field of this name to the current stream, on whatever object.
    fn is_given_current(&'a self, mir: &'a Mir<'a>, place: &AccessPath) -> bool {
        let Some((_, name)) =
            place.last_field().filter(|_| mir.language == Language::Python && place.base != Base::This)
        else {
            return false;
        };
        let sets = |user: &'a Mir<'a>| {
            let mut writes = user.ops_naming(name).iter().filter(|&&op| user.ops[op].dest().is_some());
            writes.any(|&op| gives(Some(Point { mir: user, op })) == Some(Gives::CurrentStream))
        };
        self.index.naming_in(Language::Python, &[name], &[mir.file()]).into_iter().any(|id| sets(mir.of(id)))
    }

    fn may_give_current(&'a self, mir: &'a Mir<'a>, call: &Call<'a>) -> bool {
        let mut results = mir.target(call).functions().iter().flat_map(|&id| self.results(id));
        results.any(|it| gives(it) == Some(Gives::CurrentStream))
    }

    /// Whether a stream is one that this function makes.
    pub(super) fn is_fresh(&self, mir: &Mir, stream: Stream) -> bool {
        matches!(stream, Stream::At(path) if path.as_local().is_some() && !mir.is_from_parameter(&path))
    }

    /// Whether work on one stream may run beside work on the other, and a wait for one does not cover the other.
    pub(super) fn are_unordered(&'a self, mir: &'a Mir<'a>, one: Stream, other: Stream) -> bool {
        match (one, other) {
            _ if mir.language == Language::Python && !mir.is_cython() => self.are_made_apart(mir, one, other),
            (Stream::At(first), Stream::At(second)) => {
                // An object is often given the stream that its user has too.
                let are_peers = first.is_bare() && second.is_bare() || first.base == second.base;
                first != second
                    && (are_peers
                        || self.is_fresh(mir, one) && second.base == Base::This
                        || self.is_fresh(mir, other) && first.base == Base::This)
            }
            // The default stream waits for the others, and they for it.
            (Stream::At(place), Stream::Ambient) | (Stream::Ambient, Stream::At(place)) => {
                self.acquired_as(mir, &place, Gives::NonBlockingStream).is_some()
            }
            _ => false,
        }
    }

    /// Whether a Python stream that has work is certainly not the one that is waited for, which may be an event too.
    fn are_made_apart(&'a self, mir: &'a Mir<'a>, awaited: Stream, working: Stream) -> bool {
        let makers = |place: AccessPath| {
            let origins = self.origins(mir, 0, &Operand::Path(place));
            let makers = origins.iter().flatten().map(|it| (it.mir.id, it.op));
            let are_streams = !origins.is_empty() && origins.iter().all(|&it| gives(it) == Some(Gives::Stream));
            are_streams.then(|| Vec::from_iter(makers))
        };
        match (awaited, working) {
            (Stream::At(first), Stream::At(second)) if first != second => makers(first)
                .zip(makers(second))
                .is_some_and(|(first, second)| !first.iter().any(|it| second.contains(it))),
            (Stream::Ambient, Stream::At(side)) => makers(side).is_some(),
            // The caller may have made current any stream that it can name.
            (Stream::At(side), Stream::Ambient) => self.is_fresh(mir, awaited) && makers(side).is_some(),
            _ => false,
        }
    }

    /// The current stream at an operation.
    pub(super) fn current(&'a self, mir: &'a Mir<'a>, op: OpId) -> Stream {
        if mir.language != Language::Python {
            return Stream::Ambient;
        }
        self.currents.get(mir.id, || self.currents_in(mir))[op]
    }

    /// A `with` makes a stream current until its exit, and `set_stream` until the next change.
    fn currents_in(&'a self, mir: &'a Mir<'a>) -> Vec<Stream> {
        type Stack = Vec<(Option<AccessPath>, Stream)>;
        let currents = std::cell::RefCell::new(vec![Stream::Unknown; mir.ops.len()]);
        let transfer = |block: usize, mut stack: Stack| {
            for op in mir.ranges[block].clone() {
                currents.borrow_mut()[op] = stack.last().map_or(Stream::Ambient, |it| it.1);
                let Some(call) = mir.ops[op].call() else { continue };
                let current = |op: OpId| currents.borrow()[op];
                match (call.name, call.receiver, mir.work(call)) {
                    ("__enter__", Some(manager), _) => {
                        stack.extend(self.entered(mir, op, manager, &current).map(|it| (Some(manager), it)));
                    }
                    ("__exit__", manager @ Some(_), _) => {
                        stack.truncate(stack.iter().rposition(|it| it.0 == manager).unwrap_or(stack.len()));
                    }
                    (_, _, Some(work)) if work.selects => {
                        let value = work.on.as_ref().and_then(|slot| call.at(slot)).unwrap_or(Operand::Unknown);
                        stack.pop_if(|it| it.0.is_none());
                        stack.push((None, self.stream_under(mir, op, &value, &current)));
                    }
                    _ => {}
                }
            }
            mir.body.blocks[block].successors().fold(smallvec![], |mut all: smallvec::SmallVec<_>, next| {
                all.push((next, stack.clone()));
                all
            })
        };
        let meet = |one: &mut Stack, other: &Stack| {
            if one != other {
                *one = vec![(None, Stream::Unknown)];
            }
        };
        mir.cfg.must(transfer, meet);
        currents.into_inner()
    }

    /// The stream that entering a context manager makes current, if it may make one so.
    fn entered(
        &'a self,
        mir: &'a Mir<'a>,
        op: OpId,
        manager: AccessPath,
        current: &dyn Fn(OpId) -> Stream,
    ) -> Option<Stream> {
        let selected = |made: Point<'a>| {
            let call = made.call()?;
            let value = match made.mir.work(call) {
                Some(work) if work.gives == Some(Gives::Stream) => {
                    // A blocking stream and the default stream wait for each other.
                    let is_set = |slot| call.at(slot).is_some_and(|flag| made.mir.truth(&flag) == Some(true));
                    let stream = self.stream_under(mir, op, &Operand::Path(manager), current);
                    return Some(if work.gives_if.iter().all(is_set) { stream } else { Stream::Unknown });
                }
                Some(work) if work.gives == Some(Gives::Scope) => call.at(work.on.as_ref()?),
                Some(_) => return None,
                None => self.scoped_by_callee(made)?,
            };
            let value = value.filter(|_| made.mir.id == mir.id);
            Some(value.map_or(Stream::Unknown, |it| self.stream_under(mir, made.op, &it, current)))
        };
        self.origins(mir, op, &Operand::Path(manager)).into_iter().flatten().find_map(selected)
    }

    /// For a function in sight that gives or enters a stream's scope: the argument that is that stream, if one is.
    fn scoped_by_callee(&'a self, made: Point<'a>) -> Option<Option<Operand>> {
        let call = made.call()?;
        let callee = self.index.mirs.of(*made.mir.target(call).certain_functions().first()?);
        let scopes = |(_, inner): (OpId, &Call<'a>)| {
            let work = callee.work(inner).filter(|it| it.gives == Some(Gives::Scope) || it.selects)?;
            let place = work.on.as_ref().and_then(|slot| inner.at(slot)).and_then(|it| it.path().copied());
            Some(place.and_then(|it| made.mir.place_in_caller(call, (callee, 0), &it)).map(Operand::Path))
        };
        callee.calls().find_map(scopes)
    }
}

/// What the model of an origin's call says that it gives.
pub(super) fn gives(origin: Option<Point>) -> Option<Gives> {
    let origin = origin?;
    origin.mir.work(origin.call()?)?.gives
}
