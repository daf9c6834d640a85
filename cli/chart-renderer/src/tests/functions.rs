//! Helm's answers to some calls, for a machine without helm, and the bounds on work.

use super::*;
use crate::functions::{names, signatures};

fn render(text: &str) -> Result<String, String> {
    let mut values = Values::parse("", b"f: 3\nm: {a: 1}").unwrap();
    values.set("n=3", Typing::Guessed).unwrap();
    let rendered = chart(&[("templates/NOTES.txt", text)])
        .unwrap()
        .render(&values, &target());
    rendered
        .map(|rendered| rendered.notes)
        .map_err(|error| error.to_string())
}

#[test]
fn calls_give_what_they_do_in_helm() {
    for (pipeline, expected) in [
        (r#"tpl "{{ .Values.absent }}" . | b64enc"#, ""),
        (r#"tpl "{{ .Values.absent }}" . | default "d""#, "d"),
        (
            r#"list (int "1.0") (int "1.5") (int "010.00") (int "1__0") (float64 "0x1p-2")"#,
            "[1 0 8 0 0.25]",
        ),
        (
            r#"list (kindIs "int64" .Values.n) (kindOf .Values.f) (kindOf 3) (kindOf (add 1 2))"#,
            "[true float64 int int64]",
        ),
        (
            "list (has 3 (list .Values.n)) (eq 3 .Values.n) (typeOf (until 1))",
            "[false true []int]",
        ),
        (r#"regexFind `[\w-.]+` "!a-b.c!""#, "a-b.c"),
        (r#"regexReplaceAll `\${(\w+)}` "${a}" "$1|${1}x|$1x|$$""#, "a|ax||$"),
        (r#"regexFind `{{.*}}` "a{{b}}c""#, "{{b}}"),
        (r#"regexReplaceAll `(?i)(?P<l>\p{Greek})\Q.*\E` "Ω.*" "$l""#, "Ω"),
        (
            r#"list (regexMatch "(" "(") (regexSplit "" "ab" -1) (regexFindAll "a" "" -1 | toJson)"#,
            "[false [a b] null]",
        ),
        (
            "list (addf 0.1 0.2) (divf 2 3) (round -1.4 0)",
            "[0.3 0.6666666666666667 -2]",
        ),
        (
            r#"list (snakecase "HTTP2xxCode") (camelcase "HTTP_server") (upper "ß")"#,
            "[http_2xx_code HttpServer ß]",
        ),
        (r#"b64dec "a!""#, "illegal base64 data at input byte 1"),
        (r#"dig "m" "a" 0 .Values.AsMap"#, "1"),
    ] {
        assert_eq!(
            render(&format!("{{{{ {pipeline} }}}}")).as_deref(),
            Ok(expected),
            "{pipeline}"
        );
    }
}

#[test]
fn calls_fail_that_do_in_helm() {
    for (pipeline, complaint) in [
        (
            "until .Values.n",
            "until: expected an int, such as `int` makes, not int64",
        ),
        ("hasKey .Values.absent `a`", "hasKey: expected a map"),
        ("dig `m` 0 .Values", "write .Values.AsMap"),
        (
            "regexFind `a**` ``",
            "regexFind: the pattern has a repetition of nothing",
        ),
        ("toXML 1", "there is no function \"toXML\""),
    ] {
        let error = render(&format!("{{{{ {pipeline} }}}}")).unwrap_err();
        assert!(error.contains(complaint), "{pipeline}: {error}");
    }
}

#[test]
fn nomads_spellings_work_too() {
    let calls = r#"{{ toUpper "a" | toLower | base64Encode | base64Decode | toJSON | parseJSON | trimSpace | replaceAll "a" "b" }}"#;
    assert_eq!(render(calls).as_deref(), Ok("b"));
    assert_eq!(render("{{ subtract 1 9 | divide 2 | modulo 3 }}").as_deref(), Ok("1"));
}

#[test]
fn every_function_has_a_signature() {
    for name in names() {
        assert!(signatures::find(name).is_some(), "{name}");
    }
}

#[test]
fn patterns_and_other_heavy_calls_count_against_the_budget() {
    // Most of the budget goes first and cheaply, so that a debug build soon comes to its end.
    const SPEND: &str = "{{ range 30 }}{{ $_ := repeat 4000000 `a` }}{{ end }}";
    assert_eq!(
        render(&format!(
            "{SPEND}{{{{ regexReplaceAll `a` (repeat 9999 `ab`) `` | len }}}}"
        ))
        .unwrap(),
        "9999"
    );
    for text in [
        "{{ range 9999 }}{{ regexMatch `a{1000}` `` }}{{ end }}",
        "{{ regexMatch (repeat 9999 `a{1000}`) `` }}",
        "{{ regexMatch (printf `(?:%s){1000}` (repeat 9999 `(?:)`)) `` }}",
        r"{{ regexMatch (repeat 999 `(?i:[\x00-\x{10ffff}])`) `` }}",
        "{{ regexMatch `a{999}b` (repeat 99999 `a`) }}",
        "{{ regexFindAll `a*b|a` (repeat 99999 `a`) -1 }}",
        "{{ regexReplaceAll (repeat 5000 `(a?)`) `a` `$1` }}",
        "{{ regexReplaceAll `` (repeat 9999 `a`) (repeat 9999 `$1`) }}",
        "{{ $a := repeat 999999 `a` }}{{ range 99 }}{{ sha1sum $a }}{{ end }}",
        "{{ uniq (until 99999) }}",
        "{{ fromYaml (printf `{a: &a %s, b: [%s]}` (repeat 99999 `a`) (repeat 999 `*a,`)) }}",
    ] {
        let error = render(&format!("{SPEND}{text}")).unwrap_err();
        assert!(error.contains("too much work"), "{text}: {error}");
    }
}

#[test]
fn the_deepest_pattern_fits_the_stack_within_the_deepest_template() {
    let deep = |depth: usize| {
        let call = format!("regexFind `{}a{}` `a`", "(".repeat(depth), ")*".repeat(depth));
        let define = format!(
            "{{{{ define `a` }}}}{{{{ if lt . 48 }}}}{{{{ include `a` (add1 .) }}}}{{{{ else }}}}{{{{ {call} }}}}"
        );
        render(&(define + "{{ end }}{{ end }}{{ include `a` 0 }}"))
    };
    assert_eq!(deep(100).unwrap(), "a");
    assert!(deep(101).unwrap_err().contains("nested over 100 deep"));
}
