//! A memory of the latest experience.

use std::collections::VecDeque;

use omega::{Error, Random, Result};

use super::check;

/// A ring that keeps the latest items, and deals them out at random. It takes memory only as it fills.
#[derive(Clone, Debug)]
pub struct ReplayBuffer<T> {
    items: VecDeque<T>,
    capacity: usize,
}

impl<T> ReplayBuffer<T> {
    /// An empty buffer for up to `capacity` items.
    pub fn new(capacity: usize) -> Result<Self> {
        check("capacity", capacity, 1..).map(|()| Self { items: VecDeque::new(), capacity })
    }

    /// Adds an item, in place of the oldest if the buffer is full.
    pub fn push(&mut self, item: T) {
        if self.items.len() == self.capacity {
            self.items.pop_front();
        }
        self.items.push_back(item);
    }

    /// `count` items, sampled with replacement. It is an error to ask for more than the buffer holds.
    pub fn sample(&self, count: usize, random: &mut Random) -> Result<Vec<&T>> {
        let held = self.len();
        if count > held {
            return Err(Error::Invalid(format!(
                "a batch of {count} is larger than the replay buffer, which holds {held}"
            )));
        }
        Ok((0..count).map(|_| &self.items[random.below(held)]).collect())
    }

    /// The items, from the oldest.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.items.iter()
    }

    /// How many items it holds.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}
