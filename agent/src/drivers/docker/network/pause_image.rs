//! The image of a pause container. It is made here, from a program of a few instructions, as a node may have no
//! registry to pull one from.

use bollard::body_full;
use bollard::query_parameters::CreateImageOptions;
use futures::TryStreamExt;

use crate::drivers::DriverError;
use crate::drivers::docker::engine::Engine;

/// Change the tag with the program.
pub(super) const IMAGE: &str = "orch.invalid/network-holder:1";

/// The ELF number of the machine, and its code for `loop { pause() }`.
const CODE: Option<(u16, &[u8])> = if cfg!(target_arch = "x86_64") {
    // mov eax, 34; syscall; jmp to the start
    Some((62, &[0xb8, 34, 0, 0, 0, 0x0f, 0x05, 0xeb, 0xf7]))
} else if cfg!(target_arch = "aarch64") {
    // There is no `pause`, so `ppoll` on nothing: mov x0 to x3, 0; mov x8, 73; svc 0; b to the start
    Some((
        183,
        &[
            0, 0, 0x80, 0xd2, 1, 0, 0x80, 0xd2, 2, 0, 0x80, 0xd2, 3, 0, 0x80, 0xd2, 0x28, 9, 0x80, 0xd2, 1, 0, 0, 0xd4,
            0xfa, 0xff, 0xff, 0x17,
        ],
    ))
} else {
    None
};

/// Unless the engine has it.
pub(super) async fn import(engine: &Engine) -> Result<(), DriverError> {
    if engine.image(IMAGE).await?.is_some() {
        return Ok(());
    }
    let unknown = "on this architecture, a group with several containers needs the host's network";
    let program = CODE.map(executable).ok_or(DriverError::Forbidden(unknown.into()))?;
    let mut header = tar::Header::new_gnu();
    let mut archive = tar::Builder::new(Vec::new());
    header.set_size(program.len() as u64);
    header.set_mode(0o555);
    let archive = archive
        .append_data(&mut header, "hold", &program[..])
        .and_then(|()| archive.into_inner());
    let archive = body_full(archive.map_err(DriverError::system("pack the network holder"))?.into());
    let options = CreateImageOptions {
        from_src: Some("-".into()),
        repo: Some(IMAGE.into()),
        ..Default::default()
    };
    let progress = engine.client()?.create_image(Some(options), Some(archive), None);
    Ok(progress.try_for_each(async |_| Ok(())).await?)
}

/// A 64-bit, little-endian ELF file with one segment, which is all of it.
fn executable((machine, code): (u16, &[u8])) -> Vec<u8> {
    const ADDRESS: u64 = 0x40_0000;
    const HEADERS: u64 = 64 + 56;
    let length = HEADERS + code.len() as u64;
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    let mut put = |bytes: usize, values: &[u64]| {
        for value in values {
            file.extend(&value.to_le_bytes()[..bytes]);
        }
    };
    put(2, &[2, machine.into()]); // An executable.
    put(4, &[1]); // The format's version.
    put(8, &[ADDRESS + HEADERS, 64, 0]); // The entry; where the segments and the sections are listed.
    put(4, &[0]); // Flags.
    put(2, &[64, 56, 1, 0, 0, 0]); // The sizes of both headers; one segment; no sections.
    put(4, &[1, 5]); // Load it, to be read and run.
    put(8, &[0, ADDRESS, ADDRESS, length, length, 0x1_0000]); // From, to, how much, and the alignment.
    file.extend(code);
    file
}
