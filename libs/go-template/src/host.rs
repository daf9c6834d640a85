use crate::{Budget, Value};

/// Supplies the functions whose names were given to [`Templates::new`](crate::Templates::new), and those of [`Value::Method`].
pub trait Host {
    fn call(&mut self, function: &str, arguments: &[Value]) -> Result<Value, String>;

    /// What a rendering calls. A host overrides it to pay for work that the size of the result does not show.
    fn call_within(&mut self, function: &str, arguments: &[Value], _budget: &mut Budget) -> Result<Value, String> {
        self.call(function, arguments)
    }
}
