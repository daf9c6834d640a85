//! Settings that look alike in Nomad and orch, and are not.

use serde_json::{Value, json};

use super::{group, run, task};
use crate::{Options, convert, is_job};

#[test]
fn only_a_shell_fills_in_what_is_left() {
    for (words, last, differs) in [
        (r#""/bin/sh", "-c", "echo ${X}""#, "echo ${X}", false),
        (
            r#""bash", "-o", "pipefail", "-euc", "echo \"'${X}'\"""#,
            "echo \"'${X}'\"",
            false,
        ),
        (r#""sh", "-c", "echo '${X}'""#, "echo '${X}'", true),
        (r#""sh", "-c", "echo $1", "${X}""#, "${X}", true),
        (r#""sh", "run.sh", "-c", "${X}""#, "${X}", true),
        (r#""nginx", "-c", "${X}""#, "${X}", true),
        (r#""sh", "-c", "echo $${X:-1}""#, "echo ${X:-1}", false),
        (r#""sh", "-c", "echo $$${X:-1}""#, "echo ${X:-1}", false),
        (r#""x", "$${X:-1}""#, "${X:-1}", true),
        (r#""x", "$$${MODE}""#, "${MODE}", false),
        (r#""x", "$$${NOMAD_DC}""#, "${NOMAD_DC}", true),
    ] {
        let (program, args) = words.split_once(", ").unwrap();
        let (group, lines) = group(&task(&format!(
            "config = {{ command = {program}, args = [{args}] }}\nenv {{ MODE = 1 }}"
        )));
        assert_eq!(group["tasks"][0]["command"].as_array().unwrap().last().unwrap(), last);
        assert_eq!(lines, vec![2; differs.into()], "{words}");
    }
}

#[test]
fn nothing_is_written_that_orch_refuses() {
    let job = |settings: &str| {
        let main = "task \"main\" {\ndriver = \"raw_exec\"\nconfig { command = \"x\" }\n}";
        let task = format!("task \"t\" {{\ndriver = \"raw_exec\"\nconfig {{ command = \"x\" }}\n{settings}\n}}");
        format!("job \"j\" {{\ngroup \"g\" {{\ncount = 1\nnetwork {{ port \"p\" {{}} }}\n{task}\n{main}\n}}\n}}")
    };
    let reloading = r#"template = { data = "A=1", destination = "a", env = true, change_mode = "signal", change_signal = "SIGHUP" }"#;
    let hook = "lifecycle { hook = \"prestart\" }\nservice {\nport = \"p\"\ncheck { type = \"tcp\" }\n}";
    let service = r#"service = { name = "My_Db-${NOMAD_ALLOC_INDEX}", port = "p" }"#;
    for (settings, pointer, expected, differs) in [
        (reloading, "/tasks/0/templates/0/onChange", Value::Null, true),
        (hook, "/checks", Value::Null, true),
        (service, "/services/0/name", json!("my-db-${ORCH_INDEX}"), false),
        (
            r#"env { A = "${NOMAD_PORT_q}" }"#,
            "/tasks/0/env/A",
            json!("${NOMAD_PORT_q}"),
            true,
        ),
        (
            r#"env { A = "${ORCH_X}" }"#,
            "/tasks/0/env/A",
            json!("$${ORCH_X}"),
            true,
        ),
        (
            r#"env { A = "${NOMAD_DC}" }"#,
            "/tasks/0/env/A",
            json!("${node.labels.datacenter:-dc1}"),
            false,
        ),
        ("", "/count", json!(1), false),
    ] {
        let (group, lines) = group(&job(settings));
        let found = group.pointer(pointer).cloned().unwrap_or_default();
        assert_eq!((found, !lines.is_empty()), (expected, differs), "{settings}");
    }
}

#[test]
fn a_label_that_differs_by_instance_is_left_out() {
    let labels = r#"labels = { job = "${NOMAD_JOB_NAME}", index = "${NOMAD_ALLOC_INDEX}" }"#;
    let task = format!("task \"t\" {{\ndriver = \"docker\"\nconfig {{\nimage = \"a:1\"\n{labels}\n}}\n}}");
    let (group, lines) = group(&format!("job \"j\" {{\n{task}\n}}"));
    assert_eq!(
        (&group["tasks"][0]["docker"]["labels"], lines),
        (&json!({"job": "j"}), vec![6])
    );
}

#[test]
fn a_template_may_override_env() {
    for (data, program, word, differs) in [
        ("OTHER={{ 1 }}", "x", "plain", false),
        ("{{ if true }}OTHER=1{{ end }}\\nA_{{ 1 }}=2", "x", "plain", false),
        ("{{ if true }}MODE=1{{ end }}", "x", "plain", true),
        ("{{ key `a/b` }}", "x", "plain", true),
        ("export MODE=1", "sh", "${MODE}", false),
    ] {
        let config = format!(r#"config = {{ command = "{program}", args = ["-c", "${{MODE}}"] }}"#);
        let template = format!(r#"template = {{ data = "{data}", env = true, destination = "local/e" }}"#);
        let (group, lines) = group(&task(&format!("{config}\nenv {{ MODE = \"plain\" }}\n{template}")));
        assert_eq!(
            (&group["tasks"][0]["command"][2], lines),
            (&json!(word), vec![2; differs.into()]),
            "{data}"
        );
    }
}

#[test]
fn conditions_are_put_in_orchs_words() {
    let architecture = |test: &str| format!(r#"attribute = "${{attr.cpu.arch}}", {test}"#);
    for (written, field, expected, differs) in [
        (
            architecture(r#"regexp = "^arm""#),
            "values",
            json!(["aarch64", "arm"]),
            false,
        ),
        (
            architecture(r#"regexp = "(amd|arm)64""#),
            "values",
            json!(["x86_64", "aarch64"]),
            false,
        ),
        (architecture(r#"regexp = "sparc""#), "values", json!(null), true),
        (architecture(r#"value = "386""#), "value", json!("x86"), false),
        (
            r#"attribute = "${attr.unique.hostname}", value = "Pi""#.into(),
            "value",
            json!("pi"),
            false,
        ),
        (
            r#"attribute = "${node.unique.id}", value = "9afa""#.into(),
            "value",
            json!("9afa"),
            true,
        ),
    ] {
        let (group, lines) = group(&task(&format!(
            "constraint = {{ {written} }}\nconfig {{ command = \"x\" }}"
        )));
        assert_eq!(
            (&group["constraints"][0][field], lines),
            (&expected, vec![2; differs.into()]),
            "{written}"
        );
    }
}

#[test]
fn distinct_hosts_of_a_job_differs_with_several_groups() {
    let one = |name| format!("task \"{name}\" {{\ndriver = \"docker\"\nconfig {{ image = \"a\" }}\n}}\n");
    for (setting, tasks, lines) in [
        ("distinct_hosts = true", one("a"), vec![]),
        ("distinct_hosts = true", one("a") + &one("b"), vec![2]),
        ("operator = \"distinct_hosts\"", one("a") + &one("b"), vec![2]),
    ] {
        let (group, found) = group(&format!("job \"j\" {{\nconstraint {{ {setting} }}\n{tasks}}}"));
        assert_eq!((&group["distinctNodes"], found), (&json!(true), lines));
    }
}

#[test]
fn a_bare_command_is_looked_for_among_the_tasks_files() {
    for (input, program, differs) in [
        (
            r#"template = { data = "x", destination = "${NOMAD_TASK_DIR}/run" }"#,
            "local/run",
            false,
        ),
        (r#"artifact { source = "https://example.com/run" }"#, "local/run", false),
        (r#"artifact { source = "https://example.com/other" }"#, "run", false),
        (r#"artifact { source = "https://example.com/run.zip" }"#, "run", true),
    ] {
        let (group, lines) = group(&task(&format!("config {{ command = \"run\" }}\n{input}")));
        assert_eq!(
            (&group["tasks"][0]["command"][0], lines),
            (&json!(program), vec![1; differs.into()]),
            "{input}"
        );
    }
}

#[test]
fn a_plugin_and_a_port_of_a_task_keep_their_variables() {
    let (group, lines) = group(&task(
        r#"config = { command = "x", args = ["${CSI_ENDPOINT}", "${NOMAD_PORT_t_db}"] }
           csi_plugin = { id = "My_Disks", type = "node", mount_dir = "/csi" }
           resources { network { port "db" {} } }"#,
    ));
    assert_eq!(
        group["tasks"][0]["command"],
        json!(["x", "${CSI_ENDPOINT}", "${ORCH_HOST_PORT_db}"])
    );
    assert_eq!(
        (&group["tasks"][0]["csiPlugin"], lines),
        (&json!({"id": "my-disks", "type": "node"}), vec![])
    );
}

#[test]
fn dockers_and_podmans_spellings_give_the_same() {
    for settings in [
        r#"shm_size = 536870912, devices = [{ host_path = "/dev/a" }], volumes = ["/a:/b"]"#,
        r#"shm_size = "512m", devices = ["/dev/a:/dev/a"], volumes = ["/a:/b:rprivate"]"#,
    ] {
        let text = task(&format!("config = {{ image = \"a:1\", {settings} }}")).replace("raw_exec", "docker");
        let (group, lines) = group(&text);
        let expected = json!({"devices": ["/dev/a:/dev/a"], "shmSize": "512Mi"});
        assert_eq!((&group["tasks"][0]["docker"], lines), (&expected, vec![]), "{settings}");
    }
}

#[test]
fn yamlencode_keeps_text_as_text() {
    let text = task("config { command = yamlencode({ a = { b = \"on\", c = [] }, d = [{ e = 1, f = [2] }] }) }");
    let expected = "\"a\":\n  \"b\": \"on\"\n  \"c\": []\n\"d\":\n- \"e\": 1\n  \"f\":\n  - 2\n";
    assert_eq!(group(&text).0["tasks"][0]["command"][0], expected);
}

#[test]
fn consuls_names_are_reported() {
    for (host, differs) in [
        ("db.service.consul", true),
        ("a.node.dc1.consul.", true),
        ("my.consul.example", false),
    ] {
        let lines = group(&task(&format!(
            "config = {{ command = \"x\", args = [\"http://{host}:80\"] }}"
        )))
        .1;
        assert_eq!(lines, vec![2; differs.into()], "{host}");
    }
}

#[test]
fn files_from_windows_are_read_as_nomad_reads_them() {
    let decoded = |saved: &str| orch_text::decode(saved.as_bytes()).unwrap().into_owned();
    let text = task("config { command = \"x\" }\nenv {\nA = <<-EOF\n  a\n\n  b\n  EOF\n}").replace('\n', "\r\n");
    assert_eq!(
        group(&decoded(&format!("\u{feff}{text}"))).0["tasks"][0]["env"]["A"],
        "a\r\n\r\nb\r\n"
    );
    assert!(
        run(&text)
            .unwrap()
            .yaml
            .contains("a.hcl:4: note: A keeps its carriage returns")
    );

    assert!(
        run("# old\rjob \"a\" {}\r")
            .unwrap_err()
            .message
            .contains("carriage returns")
    );

    let text = format!("variable \"a\" {{}}\n{}", task("config { command = var.a }"));
    for file in ["\u{feff}a = \"given\"\r\n", "\u{feff}{\"a\": \"given\"}"] {
        let variable_files = &[("v".into(), decoded(file))];
        let read_file = &|name: &str| Ok(name.into());
        let options = Options {
            variables: &[],
            variable_files,
            environment: &[],
            read_file,
        };
        assert!(convert("a", &text, &options).unwrap().yaml.contains("[given]"));
    }
}

#[test]
fn a_broken_job_in_json_is_still_a_job() {
    assert!(is_job(r#"{"Job": {"TaskGroups": ["#) && !is_job(r#"{"kind": "Job", "#));
}
