//! A plan as a shell script, for whoever administers Vault.

use std::io;

use serde_json::json;

use super::plan::{ACCESSOR, DESCRIPTION, Mount, Plan, Write};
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
    for policy in &plan.policies {
        writeln!(out, "$VAULT policy read {policy} > /dev/null")?;
    }
    if let Some(Mount { keys_url, is_known, .. }) = &plan.mount {
        if !is_known {
            writeln!(
                out,
                "case $($VAULT read -field=jwks_url auth/{mount}/config 2>/dev/null) in"
            )?;
            writeln!(out, "    '' | '{keys_url}') ;;")?;
            writeln!(
                out,
                "    *) echo 'auth/{mount} trusts another cluster; choose another --auth-path' >&2; exit 1 ;;\nesac"
            )?;
        }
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
        let metadata = json!({"name": plan.vault.metadata.name, "annotations": plan.vault.metadata.annotations});
        let object =
            json!({"apiVersion": "orch.dev/v1", "kind": "Vault", "metadata": metadata, "spec": plan.vault.spec});
        writeln!(
            out,
            "\n# Then, as an administrator of orch, give this to `orchctl apply -f -`:"
        )?;
        writeln!(out, "cat <<'END'\n{object:#}\nEND")?;
    }
    Ok(())
}
