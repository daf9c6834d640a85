//! A converted template must print what Nomad's would, or be reported.

use orch_go_template::{Host, Templates, Value};
use serde_json::json;

use super::{group, run, task};

struct Cluster;

impl Host for Cluster {
    fn call(&mut self, function: &str, arguments: &[Value]) -> Result<Value, String> {
        let names: Vec<_> = arguments.iter().map(Value::text).collect::<Result<_, _>>()?;
        let found = match (function, &names[..]) {
            ("secret", ["kv-a"]) => json!({"user": "ann", "pass-word": "pa", "Value": "va"}),
            ("secret", ["jobs-j"]) => json!({"ID": "id", "Port": "po"}),
            ("service", ["db"] | ["db", "main"]) => json!([{"Address": "ad", "Port": 5, "Tags": ["main"]}]),
            ("configMap", ["app", "j"]) => json!("..key.."),
            ("configMapOrDefault", ["app", "empty", _]) => json!(""),
            ("configMapOrDefault", [_, _, default]) => json!(default),
            ("env", ["NOMAD_JOB_NAME"]) => json!("j"),
            _ => return Err(format!("{function} {names:?}")),
        };
        Ok((&found).into())
    }
}

/// The template's text starts on line 5.
fn job(data: &str) -> String {
    let data = data
        .replace("VAULT", r#"secret "kv/data/a""#)
        .replace("VARIABLE", r#"nomadVar "jobs/j""#);
    task(&format!(
        "config {{ command = \"x\" }}\ntemplate {{\ndata = <<EOF\n{data}\nEOF\ndestination = \"local/a\"\n}}"
    ))
}

#[test]
fn the_meaning_is_kept() {
    for (written, printed) in [
        ("{{ with VAULT }}{{ .Data.data.Value }}{{ end }}", "va"),
        (
            r#"{{ with VAULT }}{{ index .Data.data "pass-word" }} {{ index .Data "data" "user" }}{{ end }}"#,
            "pa ann",
        ),
        (
            r#"{{ with secret "kv/a" }}{{ "user" | index .Data }} {{ .Data.user }}{{ end }}"#,
            "ann ann",
        ),
        (
            "{{ with VAULT }}{{ with .Data }}{{ with .data }}{{ .user }}{{ end }}{{ end }}{{ end }}",
            "ann",
        ),
        ("{{ (VAULT).Data.data.user }} {{ (VARIABLE).ID.Value }}", "ann id"),
        (
            "{{ $a := VAULT }}{{$b:=VARIABLE}}{{ $a.Data.data.user }} {{ $b.Port.Value }} {{ $b.ID.Key }}",
            "ann po ID",
        ),
        (
            "{{ $a := VAULT }}{{ with $a := VARIABLE }}{{ $a.ID.Value }}{{ end }}{{ $a.Data.data.user }}",
            "idann",
        ),
        (
            r#"{{ with VARIABLE }}{{ with VAULT }}{{ .Data.data.user }}{{ end }}
               {{- range service "db" }} {{ .NodeAddress }}{{ end }} {{ .Port.Value }}{{ end }}"#,
            "ann ad po",
        ),
        (
            "{{ with VARIABLE }}{{ with false }}{{ else }}{{ .ID.Value }}{{ end }}{{ end }}",
            "id",
        ),
        (
            "{{ with VARIABLE }}{{ range .Tuples }}{{ .K }}={{ .V }},{{ end }}{{ end }}",
            "ID=id,Port=po,",
        ),
        (
            "{{ range $item := VARIABLE }}{{ .Key }}={{ $item.Value }},{{ end }}",
            "ID=id,Port=po,",
        ),
        (
            r#"{{ with VARIABLE }}{{ .Keys | join "," }} {{ (index . "ID").Value }}{{ end }}"#,
            "ID,Port id",
        ),
        (
            r#"{{ with VARIABLE }}{{ (parseJSON `{"Value": 1}`).Value }}{{ end }}"#,
            "1",
        ),
        (
            "{{ range loop 2 }}{{ . }}{{ end }} {{ range $n := loop 2 4 }}{{ $n }}{{ end }}",
            "01 23",
        ),
        (
            r#"{{ range loop "2" }}x{{ end }}{{ range loop -2 }}y{{ end }}{{ range 1 | loop 3 }}z{{ end }}"#,
            "xx",
        ),
        (r#"{{ len (service "db|passing") }}"#, "1"),
        ("{{ 7 | subtract 2 }} {{ divide 2 8 }} {{ 7 | modulo 4 }}", "5 4 3"),
        (
            r#"{{ range service (printf "%s.%s" "main" "DB") }}{{ .Port }}{{ end }}"#,
            "5",
        ),
        (
            r#"{{ with index (nomadService "db") 0 -}} {{ .Tags | contains "main" }}{{ end }}"#,
            "true",
        ),
        (
            r#"{{ $path := print "app/" (env "NOMAD_JOB_NAME") }}{{ $path | key | trim "." }}"#,
            "key",
        ),
        (
            r#"{{ contains "ey" (key "app/j") }} {{ in (split "," "ab,c") "a" }}"#,
            "true false",
        ),
        (r#"{{ "d" | keyOrDefault "app/empty" }}"#, "d"),
        (
            r#"{{ keyExists "app/empty" }} {{ keyExists "app/none" }}"#,
            "true false",
        ),
        (
            r#"{{ keyOrDefault "app/none" "d" }}{{/* key "x" */}} {{- -1 -}} ."#,
            "d-1.",
        ),
    ] {
        let (group, differences) = group(&job(written));
        let data = group["tasks"][0]["templates"][0]["data"].as_str().unwrap();
        assert!(differences.is_empty(), "{written}");
        let result = Templates::for_task("a", data, &[]).and_then(|it| it.render("a", &Value::Nil, &mut Cluster));
        assert_eq!(
            str::from_utf8(&result.expect(data)).unwrap().trim_end(),
            printed,
            "{data}"
        );
    }
}

#[test]
fn what_cannot_be_kept_is_reported_at_its_line() {
    let fields = ["ID", "Datacenter", "AllocID", "Job", "Namespace"];
    let fields = fields.map(|name| format!("{{{{ range nomadService \"db\" }}}}{{{{ .{name} }}}}{{{{ end }}}}"));
    for written in fields.iter().map(String::as_str).chain([
        r#"{{ with VARIABLE }}{{ range $one := service "db" }}{{ $one.ID }}{{ end }}{{ end }}"#,
        r#"{{ service "db" | toJSON }}"#,
        r#"{{ range service (key "app/j") }}{{ end }}"#,
        r#"{{ range nomadService 1 "key" "db" }}{{ end }}"#,
        "{{ with VAULT }}{{ .Data.metadata.version }}{{ end }}",
        "{{ with VAULT }}{{ .LeaseDuration }}{{ end }}",
        "{{ with VAULT }}{{ .Data | toJSON }}{{ end }}",
        "{{ with VAULT }}{{ .Data.data.user.name }}{{ end }}",
        r#"{{ define "a" }}{{ .ID.Value }}{{ end }}{{ template "a" (VARIABLE) }}"#,
        r#"{{ $path := "a/b" }}{{ if true }}{{ $path = "a/c" }}{{ end }}{{ key $path }}"#,
        "{{ 3 | divide 2.0 }}",
        r#"{{ key "app/j" | parseFloat | subtract 1 }}"#,
        "{{ range loop -1 2 }}{{ end }}",
        r#"{{ env "NOMAD_CPU_CORES" }}"#,
        "host = db.service.consul:5432",
    ]) {
        assert_eq!(group(&job(&format!("first\n{written}"))).1, [6], "{written}");
    }
    let quoted =
        task("config { command = \"x\" }\ntemplate {\ndata = \"\\n\\n{{ ls }}\\n\"\ndestination = \"local/a\"\n}");
    assert_eq!(group(&quoted).1, [4]);
}

#[test]
fn a_slight_difference_gets_a_note() {
    for (data, note) in [
        (
            r#"{{ range service "db" }}{{ .Node }}{{ end }}"#,
            ".Node is the node's name",
        ),
        (r#"{{ "a" | indent 2 }}"#, "empty lines"),
        (r#"{{ envOrDefault "A" "b" }}"#, "an empty value"),
    ] {
        assert!(
            run(&job(data))
                .unwrap()
                .notes
                .iter()
                .any(|one| one.message.contains(note)),
            "{data}"
        );
    }
}

#[test]
fn each_key_is_asked_of_its_own_secret() {
    let data = r#"{{ $a := VAULT }}{{ with VARIABLE }}{{ index $a.Data.data "b-c" }}{{ .d }}{{ end }}"#;
    let notes = run(&job(data)).unwrap().notes;
    let needs: Vec<_> = notes
        .iter()
        .map(|note| note.message.split(" from").next().unwrap())
        .collect();
    assert_eq!(needs, ["the Secret jobs-j, with d", "the Secret kv-a, with b-c"]);
}

#[test]
fn any_action_is_converted_or_refused() {
    let words = "{{ }} }}{{ ( ) | := = , - . $a $a.Data .Data.data .Tuples .K \"a\" \" 1.5 if else end range with VAULT \
                 VARIABLE index service loop env printf key é /*";
    let words: Vec<_> = words.split(' ').collect();
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let pieces =
            (0..random.usize(..25)).flat_map(|_| [words[random.usize(..words.len())], &" "[random.usize(..2)..]]);
        let data = format!("{{{{{}}}}}", pieces.collect::<String>());
        assert!(
            run(&job(&data)).map_or_else(|error| error.line > 0, |it| it.is_valid),
            "seed {seed}: {data}"
        );
    }
    for part in ["(", "1 | index ", "1 | "] {
        assert!(
            run(&job(&format!("{{{{ {} }}}}", part.repeat(40_000)))).is_err(),
            "{part}"
        );
    }
}
