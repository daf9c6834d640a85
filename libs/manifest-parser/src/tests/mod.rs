mod accepted;
mod arbitrary;
mod refused;

use orch_api::Object;

const JOB: &str = "\
apiVersion: orch.dev/v1
kind: Job
metadata:
  name: web
spec:
  groups:
    - name: main
      count: 2
      tasks:
        - name: server
          command: [/bin/sh, -c, 'echo é𝄞']
          env:
            A: b
";

fn objects(bytes: impl AsRef<[u8]>) -> Vec<Object> {
    let manifests = crate::read("job.yaml", bytes.as_ref()).unwrap_or_else(|problems| panic!("{problems}"));
    manifests.into_iter().map(|manifest| manifest.object).collect()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    crate::read("job.yaml", bytes.as_ref())
        .map(drop)
        .unwrap_err()
        .to_string()
}

/// `JOB` with one piece replaced.
fn edited(from: &str, to: &str) -> String {
    assert!(JOB.contains(from), "{from}");
    JOB.replacen(from, to, 1)
}
