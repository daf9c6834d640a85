//! Crash loops.

use std::fmt;

use crate::kinds::prelude::*;

fields! {
    /// The failures of one task since it last stayed up.
    pub struct Crashes {
        #[schemars(with = "String")]
        pub task: Text = Text::default(),
        pub count: u32 = 0,
        /// How it last failed, in words that follow its name.
        pub cause: String = String::new(),
        /// How long it had run by then.
        pub uptime: Span = Span::default(),
    }
}

impl Crashes {
    /// What a crash loop is called in tables and conditions.
    pub const LOOP: &str = "CrashLoop";

    pub fn is_loop(&self) -> bool {
        self.count > 1
    }
}

impl fmt::Display for Crashes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "task {} {} ({} failures in a row)",
            self.task, self.cause, self.count
        )
    }
}
