mod meaning;
mod templates;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::*;

const JOB: &str = r#"
variable "sizes" { default = { small = 64 } }
locals { ports = { http = 80, admin = 81 } }
job "My_App" {
  datacenters = ["east"]
  update { max_parallel = 2 }
  group "web" {
    count = 1 + 2
    update { auto_revert = true }
    network {
      dynamic "port" {
        for_each = local.ports
        labels   = [port.key]
        content { to = port.value }
      }
    }
    task "server" {
      driver = "docker"
      config {
        image   = format("app:%s", "1.0")
        command = "serve"
        args    = [for name, _ in local.ports : "--${name}=${NOMAD_PORT_http}"]
        ports   = keys(local.ports)
        init    = true
      }
      env { "a.b" = "%{ if true }yes%{ else }no%{ endif } ${X:-y}" }
      resources {
        cpu    = 500
        memory = var.sizes.small
      }
      template {
        destination = "${NOMAD_SECRETS_DIR}/a"
        data = <<-EOF
            {{ with nomadVar "jobs/app" }}{{ .user.Value }}{{ end }}
          {{ range service "main.db" }}{{ .Port | subtract 1 }}{{ end }}
          EOF
      }
    }
  }
}"#;

const JSON: &str = r#"{"Job": {"ID": "a", "Name": "An A", "ParameterizedJob": {}, "Version": 3,
  "TaskGroups": [{"Name": "g", "Count": 0, "Tasks": [
  {"Name": "t", "Driver": "raw_exec", "KillTimeout": 20000000000, "Config": {"command": "x"},
   "Resources": {"MemoryMB": 32}, "Leader": true}]}]}}"#;

fn run(text: &str) -> Result<Conversion, orch_manifest_parser::Problem> {
    let read_file = &|_: &str| Err(std::io::ErrorKind::NotFound.into());
    convert(
        "a.hcl",
        text,
        &Options {
            variables: &[],
            variable_files: &[],
            environment: &[],
            read_file,
        },
    )
}

/// A job with one process, whose settings start on line 2.
fn task(settings: &str) -> String {
    format!("job \"j\" {{ task \"t\" {{ driver = \"raw_exec\"\n{settings}\n}} }}")
}

/// The first group, and the lines of what differs.
fn group(text: &str) -> (Value, Vec<usize>) {
    let Conversion { yaml, notes, is_valid } = run(text).unwrap();
    assert!(is_valid && is_job(text), "{yaml}");
    let lines = notes
        .iter()
        .filter(|note| note.severity == Severity::Differs)
        .map(|note| note.line)
        .collect();
    (
        serde_yaml::from_str::<Value>(&yaml).unwrap()["spec"]["groups"][0].take(),
        lines,
    )
}

#[test]
fn hcl_keeps_its_meaning_and_what_is_lost_is_located() {
    let (group, differences) = group(JOB);
    assert_eq!(differences, [24]);
    assert_eq!(group["count"], 3);
    assert_eq!(
        group["constraints"],
        json!([{"attribute": "labels.datacenter", "value": "east"}])
    );
    assert_eq!(group["update"], json!({"maxParallel": 2, "autoRevert": true}));
    assert_eq!(
        group["ports"][1],
        json!({"name": "http", "containerPort": 80, "protocols": ["tcp", "udp"]})
    );
    let data = "  {{ with secret \"jobs-app\" }}{{ .user }}{{ end }}\n\
                {{ range service \"db\" \"main\" }}{{ .Port | subtract 1 }}{{ end }}\n";
    let task = json!({
        "name": "server",
        "image": "app:1.0",
        "args": ["serve", "--admin=${ORCH_PORT_http}", "--http=${ORCH_PORT_http}"],
        "env": {"NOMAD_JOB_ID": "My_App", "NOMAD_JOB_NAME": "My_App", "a.b": "yes ${X:-y}"},
        "resources": {"cpu": "250m", "memory": "64Mi"},
        "templates": [{"destination": "secrets/a", "data": data}],
    });
    assert_eq!(group["tasks"][0], task);
}

#[test]
fn json_is_read_too() {
    let (group, differences) = group(JSON);
    assert_eq!((&group["count"], differences), (&json!(0), vec![1, 4]));
    assert_eq!(group["tasks"][0]["env"], json!({"NOMAD_JOB_NAME": "An A"}));
    assert_eq!(group["tasks"][0]["stop"], json!({"signal": "SIGINT", "timeout": "20s"}));
    assert_eq!(group["tasks"][0]["resources"]["memory"], "32Mi");
}

#[test]
fn a_flag_wins_over_a_file_and_that_over_the_environment() {
    let text = "variables {\na = 0\nb = 0\nc = 0\nd = 0\n}\njob \"j\" { task \"t\" { driver = \"raw_exec\"\n\
                config { command = \"x${var.a}${var.b}${var.c}${var.d}${file(\"f\")}\" } } }";
    let options = Options {
        variables: &[("a".into(), "1".into())],
        variable_files: &[("v".into(), "a = 2\nb = 2".into())],
        environment: &["a", "b", "c"].map(|name| (name.into(), "3".into())),
        read_file: &|name| Ok(name.into()),
    };
    assert!(convert("a", text, &options).unwrap().yaml.contains("[x1230f]"));
}

#[test]
fn what_would_not_end_is_refused_quickly() {
    let job = |value: &str| format!("job \"a\" {{ x = {value} }}");
    let doubling: String = (1..60)
        .map(|n| format!("a{n} = \"${{local.a{0}}}${{local.a{0}}}\"\n", n - 1))
        .collect();
    let mut texts = ["[", "(", "-", "1+", "\"${", "{a=", "f(", "1?1:", "a["]
        .map(|it| job(&it.repeat(50_000)))
        .to_vec();
    texts.extend([
        "a {".repeat(50_000),
        format!("locals {{\na0 = 1\n{doubling}}}\n{}", job("local.a40")),
        format!("locals {{ a = [local.a] }}\n{}", job("local.a")),
        job(&format!("{}1{}", "[for a in range(1000): ".repeat(5), "]".repeat(5))),
    ]);
    for text in texts {
        let started = Instant::now();
        assert!(run(&text).unwrap_err().line > 0);
        assert!(started.elapsed() < Duration::from_secs(30), "{text:.40}");
    }
}

#[test]
fn a_function_is_held_to_what_it_really_costs() {
    let long = "a".repeat(1000);
    for (call, count, refusal) in [
        (
            format!(r#"formatlist("%v%v", range(N), {{a = "{long}"}})"#),
            "1000",
            "too large",
        ),
        (
            format!(r#"[for i in range(N): regex_replace("{long}", "b", "")]"#),
            "10",
            "32 MiB",
        ),
    ] {
        let text = task(&format!("x = {call}"));
        assert!(run(&text.replace('N', "2")).is_ok());
        let problem = run(&text.replace('N', count)).unwrap_err();
        assert!(problem.message.contains(refusal), "{problem}");
    }
}

#[test]
fn any_input_gives_yaml_or_a_located_error() {
    let scraps = [
        "\"",
        "${",
        "%{",
        "}",
        "{{",
        "\n",
        "\\",
        "é",
        "<<",
        "-",
        "9999999999999999999",
        "\t",
        "\r",
        ": ",
        "#",
    ];
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = if seed % 4 == 0 { JSON } else { JOB }.to_owned();
        for _ in 0..random.usize(1..4) {
            let [start, from] = [0; 2].map(|_| text.floor_char_boundary(random.usize(..=text.len())));
            let new = match random.u8(..3) {
                0 => scraps[random.usize(..scraps.len())].into(),
                1 => text[from..].chars().take(random.usize(..30)).collect(),
                _ => random.char(..).to_string(),
            };
            text.replace_range(start..text.floor_char_boundary(start + random.usize(..3)), &new);
        }
        match run(&text) {
            Ok(Conversion { yaml, .. }) => assert!(serde_yaml::from_str::<Value>(&yaml).is_ok(), "seed {seed}: {yaml}"),
            Err(error) => assert!(
                (1..=text.lines().count() + 1).contains(&error.line),
                "seed {seed}: {error}"
            ),
        }
    }
}
