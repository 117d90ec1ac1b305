//! Which members of archives join the program, and in what order.
//!
//! GNU ld goes through an archive's index again and again, and takes each member that defines a name which is undefined
//! at that moment. The order of constructors, and which of two weak definitions prevails, follow from that. Here the
//! same order comes from a sorted set of the index entries that are worth a look, in time linear in their number.
//!
//! Two of its shortcuts show in which members join, and [`Order::Sequential`] takes them too. It starts another pass over
//! an archive or a group only if its list of undefined names has grown. And while it searches one archive, it never
//! returns to an entry whose name was defined when it went by.

use std::iter::successors;
use std::ops::Range;

use super::{File, FileId, NameId, Order, SymbolTable};
use crate::base::{Result, define_index};
use crate::obj::{MentionKind, Strength};

define_index!(OfferId, "offer");

pub(super) struct Archive {
    input: u32,
    offers: Range<OfferId>,
}

/// A member's definition of a name.
#[derive(Clone, Copy)]
pub(super) struct Offer {
    member: FileId,
    name: NameId,
    /// The one before it of the same name.
    previous: Option<OfferId>,
    /// It is data, and neither weak nor common, so a common symbol gives way to it.
    is_variable: bool,
}

/// Which names a search is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wants {
    All,
    /// Those that would otherwise be errors: a file uses them, and they are not even common.
    Errors,
}

/// What the table held when a group began.
#[derive(Clone, Copy)]
pub struct GroupStart {
    archives: usize,
    listed: usize,
}

impl SymbolTable<'_> {
    /// Adds an archive as the next input of the command line, and searches it.
    pub fn add_archive(&mut self, members: Range<usize>) -> Result<()> {
        self.inputs += 1;
        let first = self.offers.next_index();
        for member in members.map(FileId::new) {
            let File { candidate, names, .. } = &self.files[member];
            for (mention, &name) in candidate.interface.mentions.iter().zip(names) {
                let entry = &mut self.entries[name];
                // Nothing can want a name again that has a real definition.
                if mention.strength <= Strength::Spare || entry.strength == Strength::Strong {
                    continue;
                }
                let is_variable = mention.kind == MentionKind::Variable && mention.strength == Strength::Strong;
                let offer = self.offers.push(Offer { member, name, previous: entry.last_offer, is_variable });
                entry.last_offer = Some(offer);
                if entry.is_wanted() || entry.strength == Strength::Common {
                    self.promising.insert(offer);
                }
            }
        }
        self.archives.push(Archive { input: self.inputs, offers: first..self.offers.next_index() });
        self.search(self.archives.len() - 1, self.inputs, Wants::All)?;
        self.search_if_order_is_free()
    }

    pub fn start_group(&self) -> GroupStart {
        GroupStart { archives: self.archives.len(), listed: self.listed }
    }

    /// Searches the archives of a group in turn, until none has anything more to give.
    pub fn end_group(&mut self, GroupStart { archives, mut listed }: GroupStart) -> Result<()> {
        self.inputs += 1;
        let Some(start) = self.archives.get(archives).map(|archive| archive.offers.start) else { return Ok(()) };
        while self.needs_another_pass(start..self.offers.next_index(), &mut listed) {
            let mut next = start;
            while let Some(&offer) = self.promising.range(next..).next() {
                let archive = self.archive_of(offer);
                self.search(archive, self.inputs, Wants::All)?;
                next = self.archives[archive].offers.end;
            }
        }
        Ok(())
    }

    /// Whether an archive could have given the name, or did.
    pub fn is_in_archive(&self, name: &[u8]) -> bool {
        self.find(name).is_some_and(|id| self.entries[id].last_offer.is_some())
    }

    /// The first member of any archive that defines a name.
    pub fn first_member_with(&self, name: &[u8]) -> Option<FileId> {
        let offers = successors(self.entries[self.find(name)?].last_offer, |&it| self.offers[it].previous);
        offers.last().map(|offer| self.offers[offer].member)
    }

    pub(super) fn search_if_order_is_free(&mut self) -> Result<()> {
        if self.rules.order == Order::Anywhere { self.search_earlier_archives() } else { Ok(()) }
    }

    pub(super) fn search_earlier_archives(&mut self) -> Result<()> {
        let wants = if self.rules.order == Order::Sequential { Wants::Errors } else { Wants::All };
        while let Some(&offer) = self.promising.first() {
            let archive = self.archive_of(offer);
            self.search(archive, self.archives[archive].input, wants)?;
        }
        Ok(())
    }

    /// Notes that a name is undefined, unless a library supplies it.
    pub(super) fn list(&mut self, id: NameId) {
        if self.rules.order == Order::Sequential
            && !self.entries[id].is_listed
            && !self.is_supplied_before(id, u32::MAX)
        {
            self.entries[id].is_listed = true;
            self.listed += 1;
        }
    }

    /// Notes the members that define a name, if it is wanted or only common.
    pub(super) fn consider_offers(&mut self, id: NameId) {
        let entry = &self.entries[id];
        if entry.is_wanted() || entry.strength == Strength::Common {
            self.promising.extend(successors(entry.last_offer, |&offer| self.offers[offer].previous));
        }
    }

    fn archive_of(&self, offer: OfferId) -> usize {
        self.archives.partition_point(|archive| archive.offers.end <= offer)
    }

    /// `listed` is the length that the list of undefined names had before the last pass, and is brought up to date.
    fn needs_another_pass(&self, offers: Range<OfferId>, listed: &mut usize) -> bool {
        let has_grown = std::mem::replace(listed, self.listed) < self.listed;
        (has_grown || self.rules.order == Order::Anywhere) && self.promising.range(offers).next().is_some()
    }

    /// The members that join are laid out at `input`.
    fn search(&mut self, archive: usize, input: u32, wants: Wants) -> Result<()> {
        let Range { start, end } = self.archives[archive].offers;
        let takes_shortcuts = self.rules.order == Order::Sequential && wants == Wants::All;
        // The offers below `passed` have been gone by. Those in `skipped` wait for another search.
        let (mut listed, mut passed, mut skipped) = (self.listed, start, Vec::new());
        loop {
            let mut next = start;
            while let Some(&id) = self.promising.range(next..end).next() {
                self.promising.remove(&id);
                (next, passed) = (id, passed.max(id));
                let entry = &self.entries[self.offers[id].name];
                let is_error = entry.is_used && entry.is_wanted();
                if (is_error || wants == Wants::All) && self.is_taken(id, self.archives[archive].input) {
                    self.reopened.clear();
                    self.join(self.offers[id].member, input)?;
                    for &name in self.reopened.iter().filter(|_| takes_shortcuts) {
                        let offers = successors(self.entries[name].last_offer, |&offer| self.offers[offer].previous);
                        skipped.extend(offers.filter(|it| (start..passed).contains(it) && self.promising.remove(it)));
                    }
                }
            }
            passed = end;
            if !self.needs_another_pass(start..end, &mut listed) {
                self.promising.extend(skipped);
                return Ok(());
            }
        }
    }

    /// Whether an offer, from the archive at `input`, makes its member join.
    fn is_taken(&self, id: OfferId, input: u32) -> bool {
        let Offer { member, name, previous, is_variable } = self.offers[id];
        let entry = &self.entries[name];
        let mut earlier = successors(previous, |&offer| self.offers[offer].previous);
        match self.rules.order {
            _ if self.files[member].input.is_some() => false,
            Order::Sequential if entry.strength == Strength::Common => {
                is_variable && self.variable_for_common(name).is_none()
            }
            Order::Sequential => entry.is_wanted() && !self.is_supplied_before(name, u32::MAX),
            Order::Anywhere if entry.strength == Strength::Common => {
                is_variable && entry.promised < Strength::Strong && !earlier.any(|offer| self.offers[offer].is_variable)
            }
            Order::Anywhere => {
                entry.is_wanted()
                    && entry.promised <= Strength::Spare
                    && previous.is_none()
                    && !self.is_supplied_before(name, input)
            }
        }
    }
}
