//! Gives every symbol its target, and picks one definition for each global name among the objects.
//!
//! Names that stay undefined are looked up in libraries later, and only if something live uses them.

use object::elf::{self, SymbolVisibility};

use super::errors::{self, unsupported};
use super::model::{Definition, Link, ObjectId, Piece, State, Target, TargetId};
use super::sections::MAX_ALIGN;
use crate::base::{IndexVec, Result};
use crate::obj::{SymbolId, SymbolPlace};

/// Of two definitions, the stronger wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    Undefined,
    Weak,
    Common,
    Strong,
}

pub fn resolve(link: &mut Link) -> Result<()> {
    let mut strengths: IndexVec<TargetId, Strength> = IndexVec::new();
    for object in link.inputs.indices() {
        let symbols = &link.inputs[object].object.symbols;
        let mut targets = IndexVec::with_capacity(symbols.len());
        for (id, symbol) in symbols.entries() {
            let (target, strength) = candidate(link, (object, id))?;
            let fresh = link.targets.next_index();
            let is_local = symbol.binding == elf::STB_LOCAL;
            let id = if is_local { fresh } else { *link.globals.entry(&symbol.name).or_insert(fresh) };
            if id == fresh {
                link.targets.push(target);
                strengths.push(strength);
            } else {
                merge(link, id, strengths[id], target, strength)?;
                strengths[id] = strengths[id].max(strength);
            }
            targets.push(id);
        }
        link.inputs[object].targets = targets;
    }
    // A common symbol gives way to a shared library's variable.
    for (_, target) in link.targets.entries_mut().filter(|&(id, _)| strengths[id] == Strength::Common) {
        let is_replaced = link.libraries.iter().any(|library| library.defines_variable(target.name, target.size));
        if is_replaced && target.kind == elf::STT_OBJECT && target.visibility == elf::STV_DEFAULT {
            target.definition = Definition::Undefined;
        }
    }
    Ok(())
}

fn candidate<'a>(link: &mut Link<'a>, origin: (ObjectId, SymbolId)) -> Result<(Target<'a>, Strength)> {
    let (input, symbol) = (&link.inputs[origin.0], link.symbol(origin));
    let defined = if symbol.binding == elf::STB_GLOBAL { Strength::Strong } else { Strength::Weak };
    let mut kind = symbol.kind;
    let (definition, strength) = match symbol.place {
        SymbolPlace::Undefined => (Definition::Undefined, Strength::Undefined),
        SymbolPlace::Absolute(value) => (Definition::Absolute(value), defined),
        SymbolPlace::Section { section, offset } => {
            let piece = input.pieces[section];
            // A global in a later copy of a group refers to the copy that was kept.
            if link.pieces[piece].state == State::Discarded && symbol.binding != elf::STB_LOCAL {
                (Definition::Undefined, Strength::Undefined)
            } else {
                (Definition::Piece { piece, offset }, defined)
            }
        }
        SymbolPlace::Common { align } if align > MAX_ALIGN => {
            return Err(unsupported(&input.object.name, "a common symbol aligned to more than 16 MiB"));
        }
        SymbolPlace::Common { align } => {
            let zeros = |name, flags| Piece::zeros(name, elf::SHT_NOBITS, flags, align.max(1), symbol.size);
            let piece = if kind == elf::STT_TLS {
                zeros(b".tbss", elf::SHF_WRITE | elf::SHF_TLS)
            } else {
                kind = elf::STT_OBJECT;
                zeros(b".bss", elf::SHF_WRITE)
            };
            let piece = link.pieces.push(Piece { state: State::Unused, ..piece });
            (Definition::Piece { piece, offset: 0 }, Strength::Common)
        }
    };
    let target = Target {
        origin: Some(origin),
        binding: symbol.binding,
        visibility: symbol.visibility,
        ..Target::new(&symbol.name, kind, symbol.size, definition)
    };
    Ok((target, strength))
}

fn merge<'a>(link: &mut Link<'a>, id: TargetId, held: Strength, new: Target<'a>, offered: Strength) -> Result<()> {
    if (held, offered) == (Strength::Strong, Strength::Strong) {
        return Err(errors::duplicate(link, &link.targets[id], &new));
    }
    let old = &mut link.targets[id];
    let visibility = most_restrictive(old.visibility, new.visibility);
    if offered > held {
        *old = new;
    } else if (held, offered) == (Strength::Common, Strength::Common)
        && let (Definition::Piece { piece: kept, .. }, Definition::Piece { piece: other, .. }) =
            (&old.definition, &new.definition)
    {
        old.size = old.size.max(new.size);
        link.pieces[*kept].size = old.size;
        link.pieces[*kept].align = link.pieces[*kept].align.max(link.pieces[*other].align);
    }
    old.visibility = visibility;
    Ok(())
}

fn most_restrictive(one: SymbolVisibility, other: SymbolVisibility) -> SymbolVisibility {
    // The numbers run internal, hidden, protected; the default is zero.
    if one == elf::STV_DEFAULT || other == elf::STV_DEFAULT { one.max(other) } else { one.min(other) }
}
