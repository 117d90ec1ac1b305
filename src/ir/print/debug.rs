//! Debug information: the module's entries, and the statements that give a function its scopes and variables.

use std::fmt::{self, Display};

use bstr::ByteSlice;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Printer;
use super::names::Quoted;
use crate::base::{IndexVec, Lists, Position};
use crate::ir::Function;
use crate::ir::debug::vocabulary::{self, Class};
use crate::ir::debug::{
    Attribute, Base, Bytes, CallSite, DebugInfo, EntryId, Fragment, FragmentId, FragmentList, MOST_FRAGMENTS, ScopeId,
};

impl Printer<'_> {
    pub(super) fn debug_entries(&mut self) {
        let (entries, out) = (&self.module.debug_entries, &mut self.out);
        for id in entries.preorder(&entries.children()) {
            let entry = &entries[id];
            put!(out, "dbg {id:?} = {}", short("DW_TAG_", entry.tag.0.into()));
            entry.parent.filter(|&it| entries[it].parent.is_some()).inspect(|parent| put!(out, " in {parent:?}"));
            put!(out, " {{");
            for (index, (name, attribute)) in entry.attributes.iter().enumerate() {
                put!(out, "{} {}", if index == 0 { "" } else { "," }, short("DW_AT_", name.0.into()));
                match (attribute, vocabulary::class(*name)) {
                    (Attribute::Flag, _) => {}
                    (&Attribute::Unsigned(number), Some(Class::Named(prefix))) => {
                        put!(out, " {}", short(prefix, number))
                    }
                    (Attribute::Unsigned(number), _) => put!(out, " {number}"),
                    (Attribute::Signed(number), _) => put!(out, " {number}"),
                    (Attribute::Text(text), _) => put!(out, " {}", Quoted(text)),
                    (Attribute::Expression(bytes), _) => put!(out, " {}", Quoted(bytes.as_bstr())),
                    (&Attribute::File(file), _) => put!(out, " {}", Quoted(&self.module.debug_files[file])),
                    (Attribute::Entry(other), _) => put!(out, " {other:?}"),
                }
            }
            put!(out, " }}\n");
        }
    }
}

/// A constant's name without its prefix, or else its number.
fn short(prefix: &str, number: u64) -> impl Display {
    let name = vocabulary::name(prefix, number).filter(|name| vocabulary::number(name.as_bytes()).is_some());
    fmt::from_fn(move |out| match name {
        Some(name) => out.write_str(&name[prefix.len()..]),
        None => number.fmt(out),
    })
}

/// What the statements need from the text around them.
pub trait Surroundings {
    /// Sets the line, for an inlined call.
    fn locate_call(&mut self, out: &mut Vec<u8>, call: CallSite);
    /// `None` for what the text does not have.
    fn base(&self, base: Base) -> Option<String>;
}

/// What the statements so far have said of one function.
pub struct Statements<'a> {
    debug: &'a DebugInfo,
    /// The variables of each scope that some location has a value for.
    variables: Lists<ScopeId, EntryId>,
    is_call_numbered: IndexVec<ScopeId, bool>,
    scope: Option<ScopeId>,
    /// In the current block.
    list: Option<FragmentList>,
    values: FxHashMap<(ScopeId, EntryId), SmallVec<[FragmentId; 2]>>,
}

impl<'a> Statements<'a> {
    pub fn new(function: &'a Function) -> Option<Self> {
        let debug = function.debug.as_deref()?;
        let positions = function
            .blocks
            .entries()
            .flat_map(|(block, data)| (0..=data.insts.len()).map(move |it| function.position_at(block, it)));
        let mut lists: Vec<_> = positions.map(|position| debug.location(position).fragments).collect();
        lists.dedup();
        let (mut variables, mut values) = (Lists::new(debug.scopes.len()), FxHashMap::default());
        for Fragment { scope, variable, .. } in
            lists.into_iter().flat_map(|list| debug.list(list)).map(|&id| debug.fragments[id])
        {
            if values.insert((scope, variable), SmallVec::new()).is_none() {
                variables.push(scope, variable);
            }
        }
        let is_call_numbered = IndexVec::filled(false, debug.scopes.len());
        Some(Self { debug, variables, is_call_numbered, scope: None, list: None, values })
    }

    /// Other blocks may have given variables other values.
    pub fn start_block(&mut self) {
        (self.list, self.values) = Default::default();
    }

    /// Says what holds at the next instruction, but for its line.
    pub fn locate(&mut self, out: &mut Vec<u8>, position: Position, text: &mut impl Surroundings) {
        let (debug, location) = (self.debug, self.debug.location(position));
        let is_new_scope = self.scope.replace(location.scope) != Some(location.scope);
        if is_new_scope {
            let scope = self.instance(out, location.scope, debug.scopes[location.scope].entry, text);
            put!(out, "\tdbgscope {scope}\n");
        }
        if self.list.replace(location.fragments) == Some(location.fragments) && !is_new_scope {
            return;
        }
        let in_scope =
            debug.enclosing(location.scope).flat_map(|scope| self.variables.get(scope).map(move |it| (scope, it)));
        for local @ (scope, variable) in in_scope.take(4 * MOST_FRAGMENTS).collect::<Vec<_>>() {
            let is_own = |&id: &FragmentId| (debug.fragments[id].scope, debug.fragments[id].variable) == local;
            let now: SmallVec<_> = debug.list(location.fragments).iter().copied().filter(is_own).collect();
            let before = self.values.insert(local, now.clone());
            if before.as_ref() == Some(&now) {
                continue;
            }
            let name = self.instance(out, scope, variable, text);
            let places: Vec<_> = now.iter().filter_map(|&id| place(debug.fragments[id], text)).collect();
            let bytes = |ids: &[FragmentId]| ids.iter().map(|&id| debug.fragments[id].bytes).collect::<Vec<_>>();
            if places.len() < now.len()
                || before.is_none_or(|before| !before.is_empty() && bytes(&before) != bytes(&now))
            {
                put!(out, "\tdbgvalue {name}\n");
            }
            places.iter().for_each(|place| put!(out, "\tdbgvalue {name}, {place}\n"));
        }
    }

    /// The variables that stay in one place.
    pub fn finish(mut self, out: &mut Vec<u8>, text: &mut impl Surroundings) {
        for fragment in self.debug.homes.iter().map(|&home| self.debug.fragments[home]) {
            if let Some(place) = place(fragment, text) {
                let name = self.instance(out, fragment.scope, fragment.variable, text);
                put!(out, "\tdbgvar {name}, {place}\n");
            }
        }
    }

    /// How to name an entry of a scope. The call that it was inlined at gets its number first.
    fn instance(&mut self, out: &mut Vec<u8>, scope: ScopeId, entry: EntryId, text: &mut impl Surroundings) -> String {
        let scopes = &self.debug.scopes;
        let inlined = self.debug.enclosing(scope).find_map(|it| Some((it, scopes[it].call?, scopes[it].parent?)));
        let Some((inlined, call, caller)) = inlined else { return format!("{entry:?}") };
        if !std::mem::replace(&mut self.is_call_numbered[inlined], true) {
            let caller = self.instance(out, caller, scopes[caller].entry, text);
            text.locate_call(out, call);
            put!(out, "\tdbgcall {}, {caller}\n", inlined.index());
        }
        format!("{entry:?} in {}", inlined.index())
    }
}

fn place(Fragment { expression, bytes, .. }: Fragment, text: &impl Surroundings) -> Option<String> {
    let mut place = "[".repeat(expression.loads.into()) + &text.base(expression.base)?;
    for &offset in expression.offsets() {
        place.extend((offset != 0).then(|| format!(" + {offset}")));
        place.extend((expression.loads > 0).then_some(']'));
    }
    place.extend((bytes != Bytes::ALL).then(|| format!(", {}, {}", bytes.start, bytes.size())));
    Some(place)
}
