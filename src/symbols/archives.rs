//! Which members of archives join the program, and in what order.
//!
//! GNU ld goes through an archive's index again and again, and takes each member that defines a name which is undefined
//! at that moment. The order of constructors, and which of two weak definitions prevails, follow from that. Here the
//! same order comes from a sorted set of the index entries that are worth a look, in time linear in their number.

use std::ops::Range;

use super::{File, FileId, NameId, Order, SymbolTable};
use crate::base::{Result, define_index};
use crate::obj::Strength;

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
                let is_variable = mention.is_variable && mention.strength == Strength::Strong;
                let offer = self.offers.push(Offer { member, name, previous: entry.last_offer, is_variable });
                entry.last_offer = Some(offer);
                if entry.is_wanted() || entry.strength == Strength::Common {
                    self.promising.insert(offer);
                }
            }
        }
        self.archives.push(Archive { input: self.inputs, offers: first..self.offers.next_index() });
        self.search(self.archives.len() - 1, self.inputs)?;
        self.search_if_order_is_free()
    }

    /// Gives what [`Self::end_group`] needs.
    pub fn start_group(&self) -> usize {
        self.archives.len()
    }

    /// Searches the archives of a group in turn, until none has anything more to give.
    pub fn end_group(&mut self, first: usize) -> Result<()> {
        self.inputs += 1;
        let Some(start) = self.archives.get(first).map(|archive| archive.offers.start) else { return Ok(()) };
        let mut next = start;
        while let Some(&offer) = self.promising.range(next..).next().or_else(|| self.promising.range(start..).next()) {
            let archive = self.archive_of(offer);
            self.search(archive, self.inputs)?;
            next = self.archives[archive].offers.end;
        }
        Ok(())
    }

    /// Whether an archive could have given the name, or did.
    pub fn is_in_archive(&self, name: &[u8]) -> bool {
        self.find(name).is_some_and(|id| self.entries[id].last_offer.is_some())
    }

    /// The first member of any archive that defines a name.
    pub fn first_member_with(&self, name: &[u8]) -> Option<FileId> {
        let offers = std::iter::successors(self.entries[self.find(name)?].last_offer, |&it| self.offers[it].previous);
        offers.last().map(|offer| self.offers[offer].member)
    }

    pub(super) fn search_if_order_is_free(&mut self) -> Result<()> {
        if self.rules.order == Order::Anywhere { self.search_earlier_archives() } else { Ok(()) }
    }

    pub(super) fn search_earlier_archives(&mut self) -> Result<()> {
        while let Some(&offer) = self.promising.first() {
            let Offer { name, .. } = self.offers[offer];
            let entry = &self.entries[name];
            if self.rules.order == Order::Sequential && !(entry.is_used && entry.is_wanted()) {
                self.promising.pop_first();
                continue;
            }
            let archive = self.archive_of(offer);
            self.search(archive, self.archives[archive].input)?;
        }
        Ok(())
    }

    /// Notes the members that define a name, if it is wanted or only common.
    pub(super) fn consider_offers(&mut self, id: NameId) {
        let entry = &self.entries[id];
        if entry.is_wanted() || entry.strength == Strength::Common {
            self.promising.extend(std::iter::successors(entry.last_offer, |&offer| self.offers[offer].previous));
        }
    }

    fn archive_of(&self, offer: OfferId) -> usize {
        self.archives.partition_point(|archive| archive.offers.end <= offer)
    }

    /// The members that join are laid out at `input`.
    fn search(&mut self, archive: usize, input: u32) -> Result<()> {
        let Range { start, end } = self.archives[archive].offers;
        let mut next = start;
        while let Some(&id) = self.promising.range(next..end).next().or_else(|| self.promising.range(start..end).next())
        {
            self.promising.remove(&id);
            next = id;
            if self.is_taken(id, self.archives[archive].input) {
                self.join(self.offers[id].member, input)?;
            }
        }
        Ok(())
    }

    /// Whether an offer, from the archive at `input`, makes its member join.
    fn is_taken(&self, id: OfferId, input: u32) -> bool {
        let Offer { member, name, previous, is_variable } = self.offers[id];
        let entry = &self.entries[name];
        let mut earlier = std::iter::successors(previous, |&offer| self.offers[offer].previous);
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
