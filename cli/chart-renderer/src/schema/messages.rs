//! Says what the schema asks for. boon's own messages quote values, which may be secrets.

use boon::{ErrorKind, InstanceToken, ValidationError};
use serde_json::{Number, json};

use super::prepare::Patterns;

/// A line for each violation, which starts with the path of the value.
pub(super) fn of(error: &ValidationError, patterns: &Patterns) -> Vec<String> {
    let path = path(error);
    let say = |complaint: &str| format!("{}: {complaint}", if path.is_empty() { "." } else { &path });
    let causes = || error.causes.iter().map(|cause| of(cause, patterns));
    match &error.kind {
        ErrorKind::Group | ErrorKind::Schema { .. } | ErrorKind::Reference { .. } | ErrorKind::AllOf => {
            causes().flatten().collect()
        }
        ErrorKind::AnyOf | ErrorKind::OneOf(None) => {
            let forms: Vec<_> = causes().collect();
            if forms.iter().any(Vec::is_empty) {
                return Vec::new();
            }
            vec![say(&format!(
                "must fit one of its forms ({:.1000})",
                forms.concat().join("; ")
            ))]
        }
        ErrorKind::PropertyName { prop } => {
            // boon loses the path of the map here, so this names the place in the schema.
            let (_, place) = error.schema_url.split_once('#').unwrap_or_default();
            causes()
                .flatten()
                .map(|line| format!("#{place}: the key {prop:?} {}", line.trim_start_matches(".: ")))
                .collect()
        }
        ErrorKind::AdditionalProperties { got } => {
            got.iter().map(|key| format!("{path}.{key}: is not allowed")).collect()
        }
        ErrorKind::FalseSchema => vec![say("is not allowed")],
        // `format` is only a note, in every draft.
        ErrorKind::Format { .. } => Vec::new(),
        ErrorKind::MultipleOf { got, want } if is_multiple(got, want) => Vec::new(),
        kind => vec![say(&format!("must {}", demand(kind, patterns)))],
    }
}

fn path(error: &ValidationError) -> String {
    let step = |token: &InstanceToken| match token {
        InstanceToken::Prop(key) => format!(".{key}"),
        InstanceToken::Item(index) => format!("[{index}]"),
    };
    error.instance_location.tokens.iter().map(step).collect()
}

/// boon divides floats exactly, so that 0.3 is no multiple of 0.1 to it. To Helm it is.
fn is_multiple(number: &Number, step: &Number) -> bool {
    let quotient = number.as_f64().zip(step.as_f64()).map(|(number, step)| number / step);
    quotient.is_some_and(|quotient| (quotient - quotient.round()).abs() < 1e-9)
}

fn demand(kind: &ErrorKind, patterns: &Patterns) -> String {
    match kind {
        ErrorKind::Type { want, .. } => match &want.iter().map(|name| name.to_string()).collect::<Vec<_>>()[..] {
            [only] => format!("be of type {}", json!(only)),
            several => format!("be of type {}", json!(several)),
        },
        ErrorKind::Enum { want } => format!("be one of {}", json!(want)),
        ErrorKind::Const { want } => format!("be {want}"),
        ErrorKind::Pattern { want, .. } => {
            format!("match {}", json!(patterns.get(*want).map_or(*want, String::as_str)))
        }
        ErrorKind::Required { want: missing }
        | ErrorKind::Dependency { missing, .. }
        | ErrorKind::DependentRequired { missing, .. } => format!("have {}", missing.join(", ")),
        ErrorKind::MinLength { want, .. } => format!("be at least {want} characters long"),
        ErrorKind::MaxLength { want, .. } => format!("be at most {want} characters long"),
        ErrorKind::MinItems { want, .. } => format!("be at least {want} items long"),
        ErrorKind::MaxItems { want, .. } => format!("be at most {want} items long"),
        ErrorKind::MinProperties { want, .. } => format!("be at least {want} keys large"),
        ErrorKind::MaxProperties { want, .. } => format!("be at most {want} keys large"),
        ErrorKind::Minimum { want, .. } => format!("be at least {want}"),
        ErrorKind::Maximum { want, .. } => format!("be at most {want}"),
        ErrorKind::ExclusiveMinimum { want, .. } => format!("be above {want}"),
        ErrorKind::ExclusiveMaximum { want, .. } => format!("be below {want}"),
        ErrorKind::MultipleOf { want, .. } => format!("be a multiple of {want}"),
        ErrorKind::UniqueItems { .. } => "have no item twice".into(),
        ErrorKind::AdditionalItems { got } => format!("have {got} items fewer"),
        ErrorKind::Contains => "have an item that fits its `contains`".into(),
        ErrorKind::MinContains { want, .. } => format!("have at least {want} items that fit its `contains`"),
        ErrorKind::MaxContains { want, .. } => format!("have at most {want} items that fit its `contains`"),
        ErrorKind::Not => "not fit its `not`".into(),
        ErrorKind::OneOf(_) => "fit only one of its forms".into(),
        ErrorKind::RefCycle { .. } => "have a schema whose references form no cycle".into(),
        _ => "fit its schema".into(),
    }
}
