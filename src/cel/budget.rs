//! Limits on evaluation.
//!
//! *Cost* is the API server's measure, and is charged exactly as it is there. It doesn't bound
//! time or memory, though: joining two lists costs 1 however long they are. So such operations
//! also report *work*, in bytes allocated or the equivalent in time. A budget includes more work
//! than any sane policy does; what goes beyond is charged as cost.

use std::cell::Cell;

use super::error::{EvalError, Result};

/// The most that one expression may cost.
const EXPRESSION_LIMIT: u64 = 1_000_000;
/// The work that a budget includes.
const FREE_WORK: u64 = 32 << 20;
/// How much further work one unit of cost pays for.
const WORK_PER_COST: u64 = 32;

pub(super) const LIST_COST: u64 = 10;
pub(super) const MAP_COST: u64 = 30;
pub(super) const OBJECT_COST: u64 = 40;

/// The cost that several expressions may incur between them.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    remaining: u64,
    free_work: u64,
}

impl Budget {
    pub(crate) fn new(total: u64) -> Self {
        Self { remaining: total, free_work: FREE_WORK }
    }

    /// Spares a test the seconds that it takes a debug build to use up the free work.
    #[cfg(test)]
    pub(super) fn without_free_work(total: u64) -> Self {
        Self { remaining: total, free_work: 0 }
    }

    /// The cost that is left to spend.
    pub(crate) fn remaining(&self) -> u64 {
        self.remaining
    }
}

/// A bound on the effort of a first try, over all its expressions. It is no part of the language:
/// once it has run out, results mean nothing, and the caller starts again without one.
pub(crate) struct Allowance(Cell<u64>);

impl Allowance {
    pub(crate) fn new(cost: u64) -> Self {
        Self(Cell::new(cost))
    }

    /// For work that is known to be too much before it starts.
    pub(crate) fn exhaust(&self) {
        self.0.set(0);
    }

    pub(crate) fn has_run_out(&self) -> bool {
        self.0.get() == 0
    }

    /// Runs one expression with a meter that stops where the allowance does.
    pub(super) fn meter<T>(&self, budget: &mut Budget, run: impl FnOnce(Meter) -> (T, Meter)) -> T {
        let left = self.0.get();
        let withheld = budget.free_work.saturating_sub(left * WORK_PER_COST);
        budget.free_work -= withheld;
        let (result, meter) = run(Meter::capped(budget, left));
        let worked = budget.free_work.saturating_sub(meter.budget.free_work) / WORK_PER_COST;
        // Work that was withheld has been charged as cost, which the expression did not have.
        let is_distorted = withheld > 0 && meter.budget.free_work < WORK_PER_COST;
        self.0.set(if is_distorted {
            0
        } else {
            self.0.get().saturating_sub(meter.spent.saturating_add(worked))
        });
        *budget = meter.balance();
        budget.free_work += withheld;
        result
    }
}

/// Counts what one expression spends.
pub(super) struct Meter {
    spent: u64,
    /// The lower of the two limits, so that a charge takes one comparison.
    limit: u64,
    /// The most that it may spend, whatever the budget.
    cap: u64,
    /// The budget, before `spent` is taken from it.
    budget: Budget,
}

impl Meter {
    pub(super) fn new(budget: &Budget) -> Self {
        Self::capped(budget, EXPRESSION_LIMIT)
    }

    fn capped(budget: &Budget, cap: u64) -> Self {
        let cap = cap.min(EXPRESSION_LIMIT);
        Self { spent: 0, limit: budget.remaining().min(cap), cap, budget: budget.clone() }
    }

    pub(super) fn spent(&self) -> u64 {
        self.spent
    }

    /// The budget after what was spent so far.
    pub(super) fn balance(&self) -> Budget {
        Budget {
            remaining: self.budget.remaining.saturating_sub(self.spent),
            free_work: self.budget.free_work,
        }
    }

    /// Runs another expression, which has a limit of its own but shares the budget.
    pub(super) fn lend<T>(&mut self, run: impl FnOnce(&mut Budget) -> T) -> T {
        let mut budget = self.balance();
        let result = run(&mut budget);
        budget.remaining += self.spent;
        self.limit = budget.remaining.min(self.cap);
        self.budget = budget;
        result
    }

    #[inline]
    pub(super) fn charge(&mut self, cost: u64) -> Result<()> {
        self.spent = self.spent.saturating_add(cost);
        if self.spent > self.limit {
            return Err(self.exceeded());
        }
        Ok(())
    }

    /// Accounts for memory, before it is allocated.
    #[inline]
    pub(super) fn allocate(&mut self, bytes: usize) -> Result<()> {
        self.work(bytes as u64)
    }

    /// Accounts for looking at some values.
    #[inline]
    pub(super) fn visit(&mut self, values: usize) -> Result<()> {
        self.work(values as u64 * 2)
    }

    /// Accounts for a quick pass over some text.
    #[inline]
    pub(super) fn read(&mut self, bytes: usize) -> Result<()> {
        self.work(bytes as u64 / 16)
    }

    #[inline]
    fn work(&mut self, amount: u64) -> Result<()> {
        if let Some(left) = self.budget.free_work.checked_sub(amount) {
            self.budget.free_work = left;
            return Ok(());
        }
        let owed = amount - self.budget.free_work;
        self.budget.free_work = (WORK_PER_COST - owed % WORK_PER_COST) % WORK_PER_COST;
        self.charge(owed.div_ceil(WORK_PER_COST))
    }

    #[cold]
    fn exceeded(&self) -> EvalError {
        if self.spent > self.budget.remaining {
            EvalError::budget_exhausted()
        } else {
            EvalError::cost_limit()
        }
    }
}

/// The cost of one pass over `size` characters, bytes or elements.
#[inline]
pub(super) fn scan_cost(size: u64) -> u64 {
    size.div_ceil(10)
}

/// The cost of matching a text against a regular expression, given their lengths.
pub(super) fn regex_cost(text: u64, pattern: u64) -> u64 {
    scan_cost(text + 1).saturating_mul(pattern.div_ceil(4))
}
