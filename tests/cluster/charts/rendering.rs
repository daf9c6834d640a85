//! `orchctl chart template` yields what `helm template` does.

use std::path::{Path, PathBuf};

use super::*;

/// The two differ in what they assume of a cluster.
const CLUSTER: &str = "-n shop --kube-version v1.34.0 --api-versions orch.dev/v1";

fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

/// Not only the objects are the same, but the text.
async fn compare(shell: &Shell<'_>, arguments: &str) {
    let mut results = Vec::new();
    for program in ["helm", "chart"] {
        let output = shell
            .run(&format!("{program} template web {arguments} {CLUSTER}"))
            .await;
        results.push(output.trim_end().to_owned());
    }
    assert!(results[0].contains("kind: "), "{arguments}");
    let differing: Vec<_> = results[0]
        .lines()
        .zip(results[1].lines())
        .filter(|(one, other)| one != other)
        .take(9)
        .collect();
    assert!(
        results[0] == results[1],
        "{arguments}: helm's lines and orchctl's: {differing:#?}"
    );
}

#[tokio::test]
#[ignore = "needs helm"]
async fn every_chart_passes_lint_and_renders_as_in_helm() {
    let shell = Shell {
        sandbox: &Sandbox::new(),
        kubeconfig: String::new(),
    };
    for chart in entries(format!("{ROOT}/charts"))
        .into_iter()
        .filter(|path| path.is_dir())
    {
        let files = entries(chart.join("ci"));
        assert!(files.len() > 1, "{chart:?} needs several files of values");
        for values in files {
            let arguments = format!("ROOT/{} -f ROOT/{}", within_root(&chart), within_root(&values));
            shell.run(&format!("helm lint --strict {arguments}")).await;
            compare(&shell, &arguments).await;
        }
    }
}

/// The root's own path may have spaces.
fn within_root(path: &Path) -> &str {
    path.strip_prefix(ROOT).unwrap().to_str().unwrap()
}

#[tokio::test]
#[ignore = "needs helm"]
async fn functions_values_and_archives_work_as_in_helm() {
    const FIXTURE: &str = "ROOT/tests/cluster/charts/fixture";
    let shell = Shell {
        sandbox: &Sandbox::new(),
        kubeconfig: String::new(),
    };
    for flags in [
        "",
        "--no-hooks",
        &format!("-f {FIXTURE}/ci/override-values.yaml --set nested.inner.b=3,list[2]=x"),
        r"--set a.b=1,c=007,d=TRUE,e=null,f=1.5,g=,h=-3,i=a\,b,j\.k=x=y --set-string l=1,m={true,2}",
        "--set list={1,b,null},rows[1].name=x,rows[1].port=80,grid[0][1]=z,nested.keep=null --set empty={}",
    ] {
        compare(&shell, &format!("{FIXTURE} {flags}")).await;
    }
    shell.run("helm create made").await;
    compare(
        &shell,
        "made --set ingress.enabled=true,autoscaling.enabled=true,httpRoute.enabled=true",
    )
    .await;
    shell.run("helm package made").await;
    compare(&shell, "made-0.1.0.tgz").await;
}
