//! Puts errors into words.

/// An error and all its causes, on one line.
pub(crate) fn chain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Logs a failure that is being retried when it begins or changes, and not at each attempt.
#[derive(Default)]
pub(crate) struct RetryLog(Option<String>);

impl RetryLog {
    pub(crate) fn failed(&mut self, action: &str, error: &dyn std::error::Error) {
        if let Some(cause) = self.news(error) {
            tracing::warn!("cannot {action}, and will keep trying: {cause}");
        }
    }

    /// For a failure that may last until an operator acts.
    pub(crate) fn failed_loudly(&mut self, action: &str, error: &dyn std::error::Error) {
        if let Some(cause) = self.news(error) {
            tracing::error!("cannot {action}, and will keep trying: {cause}");
        }
    }

    fn news(&mut self, error: &dyn std::error::Error) -> Option<&str> {
        let cause = chain(error);
        (self.0.as_ref() != Some(&cause)).then(|| self.0.insert(cause).as_str())
    }

    /// Returns whether it had been failing.
    pub(crate) fn succeeded(&mut self) -> bool {
        self.0.take().is_some()
    }
}
