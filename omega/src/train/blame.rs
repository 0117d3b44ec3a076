//! Finds the example that a batch failed on.

use super::evaluate::moved;
use super::learner::Learner;
use super::pool::read;
use crate::data::{Feed, Place};
use crate::error::catching;
use crate::module::is_finite;
use crate::{Ctx, Error};

/// Adds the first row that fails on its own to an error about a batch, or else the batch's place.
pub(super) fn blame_refusal(error: Error, learner: &dyn Learner, data: &Feed, place: Place) -> Error {
    if !matches!(error, Error::Invalid(_)) {
        return error;
    }
    let (rows, cx, device) = (data.rows(place), Ctx::eval().replay(), learner.model().device());
    // Work that was queued behind the batch may have failed too, and no row must be blamed for that.
    _ = device.synchronize();
    let fails = |row: usize| {
        let passes = |batch: Vec<_>| {
            // Reading the loss makes a GPU report what it has found wrong.
            catching(|| read(&learner.measure(&moved(&batch, device), 1, None, &cx).0.value))
        };
        data.example(row).and_then(passes).err()
    };
    // If every row fails, the fault is not one row's. It may even be that the loss needs more than one.
    let is_one_rows = |_: &_| rows.len() == 1 || rows.iter().any(|&row| fails(row).is_none());
    match rows.iter().find_map(|&row| Some((row, fails(row)?))).filter(is_one_rows) {
        Some((row, own)) => own.during(&format!("row {row} of the data")),
        None => error.during(&format!("a batch of {} from row {} on", rows.len(), rows[0])),
    }
}

/// A clause that names the first row of a batch with a NaN or an infinity, if there is one.
pub(super) fn not_finite_row(data: &Feed, place: Place) -> Option<String> {
    let is_bad = |&row: &usize| data.example(row).is_ok_and(|tensors| !tensors.iter().all(is_finite));
    data.rows(place).into_iter().find(is_bad).map(|row| format!(", and row {row} of the data is not finite"))
}
