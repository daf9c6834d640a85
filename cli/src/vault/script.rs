//! A plan as a shell script, for whoever administers Vault.

use std::io;

use serde_json::json;

use super::plan::{ACCESSOR, DESCRIPTION, Plan, Write};
use crate::Out;

/// With `is_stored`, the cluster has the plan's Vault object already.
pub(super) fn write(plan: &Plan, is_stored: bool, out: Out) -> io::Result<()> {
    // Paths have been checked, and hold nothing that a shell reads. No line of JSON can end a here-document.
    let mount = plan.vault.spec.auth_path();
    writeln!(
        out,
        "#!/bin/sh\n# Run this as an administrator of Vault. For OpenBao, set VAULT=bao."
    )?;
    writeln!(out, "set -eu\nVAULT=${{VAULT:-vault}}")?;
    if plan.mounts {
        let description = format!("$VAULT read -field=description sys/auth/{mount}");
        writeln!(out, "[ \"$({description} 2>/dev/null)\" = '{DESCRIPTION}' ] ||")?;
        writeln!(
            out,
            "    $VAULT auth enable -path={mount} -description='{DESCRIPTION}' jwt"
        )?;
        writeln!(out, "accessor=$($VAULT read -field=accessor sys/auth/{mount})")?;
    }
    for Write { path, body } in &plan.writes {
        let body = format!("{body:#}");
        if body.contains(ACCESSOR) {
            writeln!(
                out,
                "\nsed \"s/{ACCESSOR}/$accessor/g\" <<'END' | $VAULT write {path} -"
            )?;
        } else {
            writeln!(out, "\n$VAULT write {path} - <<'END'")?;
        }
        writeln!(out, "{body}\nEND")?;
    }
    if !is_stored {
        let name = &plan.vault.metadata.name;
        let object =
            json!({"apiVersion": "orch.dev/v1", "kind": "Vault", "metadata": {"name": name}, "spec": plan.vault.spec});
        writeln!(
            out,
            "\n# Then, as an administrator of orch, give this to `orchctl apply -f -`:"
        )?;
        writeln!(out, "cat <<'END'\n{object:#}\nEND")?;
    }
    Ok(())
}
