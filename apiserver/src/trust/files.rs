//! The credentials that a server leaves in its data folder.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use orch_api::{ControllerName, Identity};
use orch_client::{Kubeconfig, ServerUrl, write_private};

use super::RootKey;

pub(crate) fn write_credentials(data_dir: &Path, root_key: &RootKey, server: &ServerUrl) -> io::Result<()> {
    let kubeconfig = |identities: &[Identity]| {
        let users: Vec<_> =
            identities.iter().map(|who| (who.to_string(), root_key.tokens.issue(who.clone(), None))).collect();
        let users: Vec<_> = users.iter().map(|(name, token)| (name.as_str(), token.as_str())).collect();
        Kubeconfig::render(server, &root_key.authority_pem, &users)
    };
    let folder = data_dir.join("controllers");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let mut all = vec![Identity::ControllerCache];
    for &name in ControllerName::ALL {
        write_private(
            &folder.join(format!("{name}.kubeconfig")),
            kubeconfig(&[Identity::Controller(name)]).as_bytes(),
        )?;
        all.push(Identity::Controller(name));
    }
    write_private(&folder.join("all.kubeconfig"), kubeconfig(&all).as_bytes())?;
    // Last, since scripts wait for this one.
    write_private(&data_dir.join("admin.kubeconfig"), kubeconfig(&[Identity::Admin]).as_bytes())
}
