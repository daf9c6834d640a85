//! Nomad's JSON job format, as the blocks that HCL would give.

use serde_json::Value;

use crate::block::{Attribute, Node};
use crate::hcl::{self, Expression, Form};
use crate::report::ConvertError;

/// Where the name in HCL is not just the one in JSON, in snake case.
const RENAMED: &str = "task_groups:group tasks:task constraints:constraint affinities:affinity spreads:spread \
    spread_target:target l_target:attribute r_target:value operand:operator networks:network services:service \
    checks:check port_label:port task_name:task restart_policy:restart reschedule_policy:reschedule \
    templates:template embedded_tmpl:data dest_path:destination source_path:source envvars:env \
    left_delim:left_delimiter right_delim:right_delimiter artifacts:artifact getter_source:source \
    getter_options:options getter_mode:mode getter_headers:headers relative_dest:destination volume_mounts:volume_mount \
    log_config:logs max_file_size_mb:max_file_size memory_mb:memory memory_max_mb:memory_max disk_mb:disk size_mb:size \
    m_bits:mbits dynamic_ports:port reserved_ports:port csi_plugin_config:csi_plugin spec:cron specs:crons \
    parameterized_job:parameterized devices:device actions:action identities:identity volumes:volume";

/// What a server adds, and what only repeats something else.
const UNWRITTEN: &str = "status status_description stable version submit_time create_index modify_index \
    job_modify_index spec_type";

/// Their keys are the user's, or already as in HCL.
const FREE: &str = "config env meta canary_meta options header headers";

/// Elsewhere 0 and false mean that nothing was said.
const ZERO_MATTERS: &str = "count attempts max_parallel enabled unlimited replace min_healthy_time splay";

/// Blocks that switch something on just by being there.
const EMPTY_MATTERS: &str = "parameterized connect vault";

fn is_in(words: &str, word: &str) -> bool {
    words.split(' ').any(|one| one == word)
}

pub(crate) fn job(text: &str) -> Result<Node, ConvertError> {
    let whole = hcl::json(text)?;
    let wrapped = entries(&whole).find(|(key, _)| key.eq_ignore_ascii_case("job"));
    let mut job = node(wrapped.map_or(&whole, |(_, job)| job), "job", false)?;
    let id = job.values.extract_if(.., |attribute| attribute.name == "id").last();
    if let Some(Attribute {
        line,
        value: Value::String(id),
        ..
    }) = id
    {
        let name = std::mem::replace(&mut job.label, id);
        job.add("name", line, name.into());
    }
    Ok(job)
}

fn entries(object: &Expression) -> impl Iterator<Item = (&str, &Expression)> {
    let entries = if let Form::Object(entries) = &object.form {
        &entries[..]
    } else {
        &[]
    };
    entries.iter().filter_map(|(key, value)| match &key.form {
        Form::Literal(Value::String(key)) => Some((key.as_str(), value)),
        _ => None,
    })
}

fn node(object: &Expression, kind: &str, is_free: bool) -> Result<Node, ConvertError> {
    let mut made = Node {
        line: object.line,
        ..Node::default()
    };
    for (key, value) in entries(object) {
        let name = if is_free { key.into() } else { renamed(key, kind) };
        let children: Vec<_> = match &value.form {
            Form::Object(_) if !is_free && name == "volume" => entries(value).collect(),
            Form::Object(_) => vec![("", value)],
            Form::List(items) if name.len() < 64 && items.iter().all(|item| matches!(item.form, Form::Object(_))) => {
                items.iter().map(|item| ("", item)).collect()
            }
            _ => {
                let plain = plain(value)?;
                let is_unsaid = plain == "" || (plain == 0 || plain == false) && !is_in(ZERO_MATTERS, &name);
                if name == "label" && !is_free {
                    made.label = plain.as_str().unwrap_or_default().into();
                } else if is_free || !(is_unsaid || is_in(UNWRITTEN, &name)) {
                    made.add(&name, value.line, plain);
                }
                continue;
            }
        };
        for (label, child) in children {
            let mut child = node(child, &name, is_free || is_in(FREE, &name))?;
            if child.label.is_empty() {
                child.label = label.into();
            }
            let is_empty = child.values.is_empty() && child.children.is_empty() && child.label.is_empty();
            if !is_empty || is_in(EMPTY_MATTERS, &name) {
                made.nest(&name, child);
            }
        }
    }
    Ok(made)
}

fn renamed(key: &str, kind: &str) -> String {
    let letters: Vec<_> = key.chars().collect();
    let mut name = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let is_lower = |index: usize| letters.get(index).is_some_and(|c| c.is_lowercase());
        if index > 0 && letter.is_uppercase() && (is_lower(index - 1) || is_lower(index + 1)) {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    match (kind, name.as_str()) {
        ("job" | "group" | "task" | "volume", "name") => "label".into(),
        ("port", "value") => "static".into(),
        _ => RENAMED
            .split(' ')
            .find_map(|pair| pair.strip_prefix(&name)?.strip_prefix(':'))
            .unwrap_or(&name)
            .into(),
    }
}

fn plain(expression: &Expression) -> Result<Value, ConvertError> {
    match &expression.form {
        Form::Literal(value) => Ok(value.clone()),
        Form::List(items) => items.iter().map(plain).collect(),
        _ => Err(ConvertError::at(expression.line, "expected a JSON value")),
    }
}
