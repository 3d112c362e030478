//! The ways to sleep, as the models have them.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use crate::Grade;
use crate::models::kernel::{self, NEVER};

pub struct Sleep;

impl Sleep {
    pub fn new(_descriptors: Vec<OwnedFd>) -> io::Result<Sleep> {
        Ok(Sleep)
    }

    pub fn as_leader(&self, grade: Grade, limit: Option<Duration>) {
        if kernel::with(|kernel| kernel.alarms[grade as usize] > 0) {
            // It may ring for an earlier leader. This one then spins until that has run, and loom must be told.
            loom::thread::yield_now();
        }
        let passes = limit.is_some_and(|limit| limit < NEVER);
        kernel::sleep_until(move |kernel| passes || kernel.readable || kernel.alarms[grade as usize] > 0);
    }

    pub fn ring(&self, grade: Grade) {
        kernel::call(|kernel| kernel.alarms[grade as usize] += 1);
    }

    pub fn silence(&self, grade: Grade) {
        kernel::call(|kernel| {
            let alarm = &mut kernel.alarms[grade as usize];
            *alarm = alarm.checked_sub(1).expect("only an alarm that has been rung is silenced");
        });
    }

    pub fn in_background(&self) -> bool {
        kernel::sleep_until(|kernel| kernel.timer || (kernel.attended && kernel.readable));
        kernel::with(|kernel| std::mem::take(&mut kernel.timer) && !(kernel.attended && kernel.readable))
    }

    pub fn attend(&self, attends: bool) {
        kernel::call(|kernel| kernel.attended = attends);
    }

    pub fn set_timer(&self, after: Duration) {
        kernel::call(|kernel| kernel.timer = after < NEVER);
    }
}

#[derive(Default)]
pub struct Load(());

impl Load {
    pub fn is_excessive(&self) -> bool {
        false
    }
}

pub fn be_prompt() {}
