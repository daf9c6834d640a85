//! What is refused. That the rest comes out as in Helm is tested against helm itself: functions in `against_helm`,
//! and whole charts in tests/cluster/charts.

mod against_helm;
mod functions;
mod schemas;

use serde_json::json;

use super::*;

const METADATA: &str = "apiVersion: v2\nname: shop\nversion: 1.0.0\n";

fn target() -> Target {
    let name = "web".into();
    let namespace = "default".into();
    let kube_version = "v1.34.0".into();
    Target {
        name,
        namespace,
        revision: 1,
        is_install: true,
        kube_version,
        api_versions: Vec::new(),
    }
}

fn chart(files: &[(&str, &str)]) -> Result<Chart, ChartError> {
    let files = [("Chart.yaml", METADATA)].into_iter().chain(files.iter().copied());
    Chart::from_files(files.map(|(name, text)| (name.into(), text.into())).collect())
}

#[test]
fn a_fault_is_told_with_its_place() {
    const HOOK: &str = "metadata:\n  annotations:\n    helm.sh/hook: pre-install\n    helm.sh/hook";
    let nested = "{{ $a := list }}{{ range until 100000 }}{{ $a = list $a }}{{ end }}{{ toYaml $a }}";
    for (file, text, wanted) in [
        (
            "templates/a.yaml",
            "a: 1\n{{ if false }}{{ lookup 1 }}{{ end }}",
            "shop/templates/a.yaml:2: there is no function \"lookup\"",
        ),
        (
            "templates/a.yaml",
            "\n\n{{ required \"give x\" .Values.x }}",
            "a.yaml:3: give x",
        ),
        (
            "templates/a.yaml",
            "metadata:\n  annotations:\n    helm.sh/hook: test, pre-instal",
            "a.yaml:3: helm.sh/hook: \"pre-instal\" is none of",
        ),
        (
            "templates/a.yaml",
            &format!("{HOOK}-weight: first"),
            "a.yaml:4: helm.sh/hook-weight: must be a whole",
        ),
        (
            "templates/a.yaml",
            &format!("{HOOK}-delete-policy: hook-failed,never"),
            "\"never\" is none of",
        ),
        ("templates/a.yaml", "a: 1\nb: c: d", "is: b: c: d"),
        ("templates/a.yaml", "words", "is not an object"),
        ("templates/a.yaml", nested, "a.yaml:1: toYaml: a value is nested"),
        (
            "templates/a.yaml",
            "{{ $a := dict }}{{ merge $a (dict 1 $a) }}",
            "cannot hold itself",
        ),
        ("templates/a.yaml", "{{ seq 9999999999 }}", "the result has over"),
        (
            "Chart.yaml",
            &format!("{METADATA}dependencies: [{{name: db}}]"),
            "Chart.yaml:4: subcharts",
        ),
        ("Chart.yaml", &format!("{METADATA}kubeVersion: ^2"), "kubeVersion is ^2"),
        ("Chart.yaml", "name: shop\nversion: new", "Chart.yaml:2: a version"),
        ("charts/db/Chart.yaml", "", "subcharts are not supported"),
        ("crds/a.yaml", "", "definitions are not supported"),
        ("values.yaml", "a: 1\nb: [", "values.yaml: line 2: "),
        ("values.yaml", "- a", "values.yaml: must be a map"),
        (
            "values.schema.json",
            "{\n\"pattern\": \"a**\"}",
            "values.schema.json:2: a** is not a supported pattern",
        ),
        (
            "values.schema.json",
            "{\"minimum\": \"one\"}",
            "is not a valid schema:\n.minimum: must be of type \"number\"",
        ),
        (
            "values.schema.json",
            "{\n\"$ref\": \"#/$defs/a\"}",
            "values.schema.json:2: #/$defs/a must be a place",
        ),
        (
            "values.schema.json",
            "{\n\"$ref\": \"other.json\"}",
            "values.schema.json:2: other.json",
        ),
        ("values.schema.json", "{\"$ref\": \"#\"}", "leads too deep"),
    ] {
        let outcome = chart(&[(file, text)]).and_then(|chart| chart.render(&Values::default(), &target()));
        let complaint = outcome.err().unwrap_or_else(|| panic!("{text} passed")).to_string();
        assert!(complaint.contains(wanted), "{text}: {complaint}");
    }
}

#[test]
fn a_charts_files_are_read_as_editors_save_them() {
    let files = [
        ("Chart.yaml", METADATA),
        (".helmignore", "charts\n"),
        ("charts", ""),
        ("values.yaml", "a: |\n  é\n  b\n"),
        ("values.schema.json", "{\"required\": [\"a\"]}\n"),
        ("templates/NOTES.txt", "{{ .Values.a }}"),
    ];
    let savers: [fn(String) -> Vec<u8>; 2] = [String::into_bytes, |text| {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    }];
    for save in savers {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("templates")).unwrap();
        for (name, text) in files {
            std::fs::write(
                folder.path().join(name),
                save(format!("\u{feff}{}", text.replace('\n', "\r\n"))),
            )
            .unwrap();
        }
        let rendered = Chart::read(folder.path())
            .unwrap()
            .render(&Values::default(), &target())
            .unwrap();
        assert_eq!(rendered.notes, "é\nb\n");
    }
}

#[test]
fn a_malformed_assignment_is_refused_without_its_value() {
    for text in [
        "a",
        "=hidden",
        "a..b=hidden",
        "a[x]=hidden",
        "a[99999999]=hidden",
        "a={hidden",
        "a=1,a.b=hidden",
    ] {
        let complaint = Values::default().set(text, Typing::Guessed).unwrap_err().to_string();
        assert!(!complaint.contains("hidden"), "{complaint}");
    }
}

#[test]
fn a_folder_that_holds_itself_is_read_only_so_far() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("Chart.yaml"), METADATA).unwrap();
    assert!(Chart::read(folder.path()).is_ok());
    std::os::unix::fs::symlink(".", folder.path().join("again")).unwrap();
    assert!(matches!(Chart::read(folder.path()), Err(ChartError::Read { .. })));
}

#[test]
fn the_hooks_that_earlier_tools_recorded_are_read() {
    let of_orch_0_1 = json!({"name": null, "events": ["test"], "weight": null, "delete_policies": null});
    let of_helm_3 = json!({"events": ["test"], "last_run": {"started_at": "", "completed_at": "", "phase": ""}});
    for record in [of_orch_0_1, of_helm_3] {
        assert!(serde_json::from_value::<Hook>(record).unwrap().is_for_tests());
    }
}

#[test]
fn a_record_keeps_its_values_and_a_damaged_one_is_refused() {
    let chart = chart(&[("values.yaml", "a: 1\nb: 1")]).unwrap();
    let given = Values::parse("", b"b: 2").unwrap();
    let rendered = chart.render(&given, &target()).unwrap();
    let data = Release::new(&chart, &given, &target(), rendered, jiff::Timestamp::UNIX_EPOCH)
        .encode()
        .unwrap();
    let release = Release::decode(&data).unwrap();
    assert_eq!(release.given_values(), given);
    assert_eq!(release.all_values(), Values::parse("", b"a: 1\nb: 2").unwrap());
    assert!(Release::decode(&data[..data.len() / 2]).is_err());
}
