use serde_json::json;

use crate::{Error, ErrorKind, Host, Templates, Value};

/// Its function `next` counts.
struct Counter(i64);

impl Host for Counter {
    fn call(&mut self, _: &str, arguments: &[Value]) -> Result<Value, String> {
        self.0 += 1;
        Ok(if arguments.is_empty() {
            Value::Integer(self.0)
        } else {
            Value::count(arguments.len())
        })
    }
}

fn render(text: &str) -> Result<String, Error> {
    let values = json!({"name": "web", "big": 1_000_000, "half": 0.5, "list": [1, "b"], "map": {"z": 1, "a": null}});
    let data = Value::map([("Values", (&values).into()), ("Count", Value::Method("count"))]);
    let mut templates = Templates::new(&["next"]);
    templates.add("t", text)?;
    Ok(String::from_utf8_lossy(&templates.render("t", &data, &mut Counter(0))?).into())
}

/// Each line is a template, ` => ` and what `helm template` makes of it.
const AS_HELM: &str = include_str!("as_helm.txt");

#[test]
fn templates_render_as_they_do_in_helm() {
    for (text, expected) in AS_HELM.lines().map(|line| line.split_once(" => ").unwrap()) {
        let rendered = render(text).map(|output| output.replace("<no value>", "").replace('\n', "\\n"));
        assert_eq!(rendered.as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn a_host_keeps_state_and_has_methods() {
    assert_eq!(
        render("{{ next }}{{ or 1 next }}{{ next }} {{ 0 | .Count 0 }}").unwrap(),
        "112 3"
    );
}

#[test]
fn delimiters_can_be_chosen_and_bytes_pass_unchanged() {
    let text = "{{ a }} [[- b64dec `/wA=` ]]";
    let templates = Templates::for_task("t", text, &["[[".into(), "]]".into()]).unwrap();
    assert_eq!(
        templates.render("t", &Value::Nil, &mut Counter(0)).unwrap(),
        b"{{ a }}\xff\0"
    );
}

#[test]
fn an_error_names_its_line_and_no_value() {
    use ErrorKind::{Execution, Raised, Syntax};
    for (text, kind, message) in [
        ("{{ nope }}", Syntax, "there is no function \"nope\""),
        (
            "{{ if 1 }}{{ $a := 1 }}{{ end }}{{ $a }}",
            Syntax,
            "the variable $a is not defined",
        ),
        ("{{ if 1 }}\n\n", Syntax, "this block has no end"),
        ("{{ 1\n\n", Syntax, "an action is not closed"),
        (r#"{{ "\x+1" }}"#, Syntax, "a string has an unknown escape"),
        ("{{ break }}", Syntax, "break is outside a range"),
        ("{{ end }}", Syntax, "there is nothing for this end or else to close"),
        (
            "{{ .Values.none.deeper }}",
            Execution,
            "cannot take the field deeper of nil",
        ),
        (
            "{{ eq .Values.name 1 }}",
            Execution,
            "eq: cannot compare string with int",
        ),
        (
            "{{ fromJson .Values.name }}",
            Execution,
            "fromJson: the string is not JSON, at line 1",
        ),
        ("{{ required `name it` .Values.none }}", Raised, "name it"),
    ] {
        assert_eq!(
            render(&format!("first\n{text}")),
            Err(Error::new(kind, "t", 2, message)),
            "{text}"
        );
    }
}

#[test]
fn a_tasks_template_may_test_a_missing_value_but_not_use_it() {
    struct Secrets;
    impl Host for Secrets {
        fn call(&mut self, function: &str, _: &[Value]) -> Result<Value, String> {
            Ok(if function == "env" {
                "".into()
            } else {
                (&json!({"password": "hunter2", "null": null})).into()
            })
        }
    }
    for (text, expected) in [
        ("{{ .typo }}", Err(".typo")),
        ("{{ .typo | quote }}", Err(".typo")),
        ("{{ .typo | toJSON }}", Err(".typo")),
        ("{{ printf `%s:%s` .typo .password }}", Err(".typo")),
        ("{{ list .password .typo | join `,` }}", Err(".typo")),
        (
            "{{ $a := .typo }}{{ if .other }}{{ end }}{{ $a | quote }}",
            Err(".typo"),
        ),
        ("{{ .other | default .typo }}", Err(".typo")),
        ("{{ index . `ty-po` }}", Err("the key \"ty-po\"")),
        ("{{ index . .password }}", Err("a computed key")),
        (
            "{{ coalesce .typo (tpl (printf `{{ if .%s }}{{ end }}` .password) .) }}",
            Err(".typo"),
        ),
        ("{{ (first list).Address }}", Err("the first of an empty list")),
        ("{{ env `ORCH_PORT_htpp` }}", Err("the variable ORCH_PORT_htpp")),
        ("{{ .null }}", Err("this")),
        (
            "{{ .absent | default `a` }}{{ or .absent `b` }}{{ coalesce .absent `c` | quote }}",
            Ok("ab\"c\""),
        ),
        (
            "{{ if .absent }}a{{ else if hasKey . `absent` }}b{{ end }}{{ range .absent }}c{{ end }}",
            Ok(""),
        ),
        (
            "{{ empty .absent }} {{ eq .absent `a` }} {{ .null | toJSON }}",
            Ok("true false null"),
        ),
        (
            "{{ env `OTHER` }}{{ env `ORCH_OTHER` | default `a` }}{{ get . `absent` }}",
            Ok("a"),
        ),
    ] {
        let templates = Templates::for_task("t", &format!("{{{{ with secret `s` }}}}{text}{{{{ end }}}}"), &[]);
        let outcome = templates.unwrap().render("t", &Value::Nil, &mut Secrets);
        let outcome = outcome.as_ref().map(|output| str::from_utf8(output).unwrap());
        assert_eq!(
            outcome.map_err(|error| error.message.split(" has no value").next().unwrap()),
            expected,
            "{text}"
        );
    }
}

#[test]
fn a_tasks_template_is_not_held_to_helms_types() {
    for (text, expected) in [
        (
            "{{ repeat (add 1 2) `a` }} {{ until (int64 `2`) }} {{ kindOf (mul 2 3) }}",
            "aaa [0 1] int",
        ),
        (
            "{{ has 3 (list (add 1 2)) }} {{ hasKey (split `,` `a`) `_0` }}",
            "true true",
        ),
        (
            "{{ slice `abc` 1 2 }} {{ rest list | toJSON }} {{ toUpper `a` }} {{ int `1.0` }}",
            "b [] A 1",
        ),
    ] {
        let rendered = Templates::for_task("t", text, &[])
            .unwrap()
            .render("t", &Value::Nil, &mut Counter(0));
        assert_eq!(rendered.as_deref(), Ok(expected.as_bytes()), "{text}");
    }
}

#[test]
fn runaway_templates_are_stopped() {
    for (text, message) in [
        ("{{ range 9000000000 }}{{ end }}", "too much work"),
        ("{{ range 9000 }}{{ repeat 9000 `a` }}{{ end }}", "longer than 4Mi"),
        ("{{ repeat 9000000000000 `a` }}", "longer than 4Mi"),
        (
            "{{ $a := `a` }}{{ range 99 }}{{ $a = print $a $a }}{{ end }}",
            "too much work",
        ),
        (
            "{{ $a := 1 }}{{ range 40 }}{{ $a = list $a $a }}{{ end }}{{ $a }}",
            "too much work",
        ),
        (
            "{{ $a := 1 }}{{ range 200000 }}{{ $a = list $a }}{{ end }}{{ toJson $a }}",
            "nested more than",
        ),
        (
            r#"{{ $a := repeat 4000000 "\x01" }}{{ toJson (list $a $a $a $a $a) }}"#,
            "16Mi of arguments",
        ),
        ("{{ $a := dict }}{{ set $a `a` (list $a) }}", "cannot hold itself"),
        (
            "{{ define `a` }}{{ print (include `a` .) }}{{ end }}{{ template `a` }}",
            "too deeply",
        ),
        ("{{ tpl `{{ tpl . . }}` `{{ tpl . . }}` }}", "too deeply"),
        (&format!("{{{{ {} }}}}", "(".repeat(9999)), "nested more than"),
    ] {
        let error = render(text).unwrap_err();
        assert!(error.message.contains(message), "{text}: {error}");
    }
}

#[test]
fn a_long_name_is_paid_for_each_time_that_it_is_looked_up() {
    for action in ["template `NAME`", "$NAME", "$NAME := 1", "$.NAME"] {
        let text = "{{ define `NAME` }}{{ end }}{{ $NAME := 1 }}{{ range 2000 }}{{ _ }}{{ end }}".replace('_', action);
        assert!(render(&text).is_ok(), "{action}");
        let error = render(&text.replace("NAME", &"a".repeat(100_000))).unwrap_err();
        assert!(error.message.contains("too much work"), "{action}: {error}");
    }
}

#[test]
fn mangled_templates_give_a_result_or_a_located_error() {
    let mut random = fastrand::Rng::with_seed(6);
    let texts: Vec<Vec<char>> = AS_HELM.lines().map(|line| line.chars().collect()).collect();
    for _ in 0..20_000 {
        let mut text = random.choice(&texts).unwrap().clone();
        for _ in 0..random.usize(1..4) {
            let place = random.usize(..text.len());
            let donor = random.choice(&texts).unwrap();
            text[place] = *random.choice(donor).unwrap();
        }
        let text: String = text.into_iter().collect();
        assert!(render(&text).err().is_none_or(|error| error.line == 1), "{text}");
    }
}
