//! Follows each reservation and commitment from pool to pool as its changes come.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::changes::{Holding, State};
use super::pool::{Pool, Usage};

type Text = Arc<str>;

/// Slots are pooled within one of these.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Place {
    pub project: Text,
    pub region: Text,
    pub edition: Option<Text>,
}

/// A [`State`] with its names looked up.
#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    /// The object as one region's view has it, and as it is billed. They differ for a replica.
    series: usize,
    object: usize,
    seat: Seat,
    slots: Option<i64>,
}

/// Where an object's slots count: a pool, and a member or a plan of that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Seat {
    Nowhere,
    Member(usize, usize),
    Plan(usize, usize),
}

pub(super) struct Ledger<'a> {
    /// The first millisecond of the window, and where it ends for a project and region.
    start: i64,
    end_of: &'a (dyn Fn(&str, &str) -> i64 + Sync),
    places: BTreeMap<Place, usize>,
    pools: Vec<Pool>,
    members: HashMap<(usize, Text), usize>,
    /// A number for each kind of object, project, region and name.
    numbers: HashMap<(bool, [Text; 3]), usize>,
    /// By number: the last entry of a series, and where an object is with how many slots.
    last: Vec<Option<Entry>>,
    seats: Vec<(Seat, Option<i64>)>,
    /// The place of each reservation at the end, by its id in lower case, in any of its regions.
    pub reservations: HashMap<String, Place>,
}

impl<'a> Ledger<'a> {
    pub(super) fn new(start: i64, end_of: &'a (dyn Fn(&str, &str) -> i64 + Sync)) -> Self {
        let (places, pools, members, numbers, last, seats, reservations) = Default::default();
        Self { start, end_of, places, pools, members, numbers, last, seats, reservations }
    }

    pub(super) fn entry(&mut self, state: &State) -> Entry {
        let State { project, region, name, home, edition, holding } = state.clone();
        let is_reservation = matches!(holding, Holding::Reservation { .. });
        let [series, object] =
            [&region, &home].map(|region| self.number(is_reservation, [&project, region, &name]));
        let place = Place { project, region: home, edition };
        let pool = *self.places.entry(place.clone()).or_insert_with(|| {
            self.pools.push(Pool::new(self.start, (self.end_of)(&place.project, &place.region)));
            self.pools.len() - 1
        });
        let (seat, slots) = match holding {
            Holding::Commitment { is_active: false, .. } => (Seat::Nowhere, Some(0)),
            Holding::Commitment { plan, slots, .. } => {
                (Seat::Plan(pool, self.pools[pool].plan(&plan)), slots)
            }
            Holding::Reservation { baseline } => {
                for region in [&region, &place.region] {
                    self.reservations.insert(
                        format!("{}:{region}.{name}", place.project).to_lowercase(),
                        place.clone(),
                    );
                }
                let member = self.members.entry((pool, Arc::clone(&name)));
                (
                    Seat::Member(
                        pool,
                        *member.or_insert_with(|| self.pools[pool].add_member(name)),
                    ),
                    baseline,
                )
            }
        };
        Entry { series, object, seat, slots }
    }

    fn number(&mut self, is_reservation: bool, key: [&Text; 3]) -> usize {
        *self.numbers.entry((is_reservation, key.map(Arc::clone))).or_insert_with(|| {
            self.last.push(None);
            self.seats.push((Seat::Nowhere, Some(0)));
            self.seats.len() - 1
        })
    }

    /// Applies a change at a millisecond that is no earlier than the last.
    pub(super) fn apply(&mut self, time: i64, entry: Entry, autoscaled: Option<i64>) {
        // A reservation whose replication ends away from home is billed where it is from then on.
        if let Some(earlier) =
            self.last[entry.series].replace(entry).filter(|own| own.object != entry.object)
        {
            self.vacate(time, earlier.object);
        }
        if self.seats[entry.object].0 != entry.seat {
            self.vacate(time, entry.object);
        }
        let (_, old) = std::mem::replace(&mut self.seats[entry.object], (entry.seat, entry.slots));
        self.set(time, entry.seat, [old, entry.slots], autoscaled);
    }

    /// Ends an object that was deleted unseen.
    pub(super) fn end(&mut self, time: i64, is_reservation: bool, key: [&Text; 3]) {
        let series = self.number(is_reservation, key);
        if let Some(last) = self.last[series] {
            self.vacate(time, last.object);
        }
    }

    fn vacate(&mut self, time: i64, object: usize) {
        let (seat, old) = std::mem::replace(&mut self.seats[object], (Seat::Nowhere, Some(0)));
        // With no slots to take away there is no change, and so no segment ends.
        let is_autoscaled =
            matches!(seat, Seat::Member(pool, member) if self.pools[pool].is_autoscaled(member));
        if old != Some(0) || is_autoscaled {
            self.set(time, seat, [old, Some(0)], Some(0));
        }
    }

    fn set(
        &mut self,
        time: i64,
        seat: Seat,
        [old, new]: [Option<i64>; 2],
        autoscaled: Option<i64>,
    ) {
        match seat {
            Seat::Nowhere => {}
            Seat::Member(pool, member) => {
                self.pools[pool].set_member(time, member, new, autoscaled)
            }
            Seat::Plan(pool, plan) => self.pools[pool].swap_commitment(time, plan, old, new),
        }
    }

    /// Ends a group of time.
    pub(super) fn take(&mut self, time: i64) -> Vec<(Place, Usage)> {
        self.places
            .iter()
            .map(|(place, &pool)| (place.clone(), self.pools[pool].take(time)))
            .collect()
    }
}
