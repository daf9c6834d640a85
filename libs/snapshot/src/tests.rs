use crate::*;

const RECORDS: [(&str, &[u8]); 3] = [("jobs/a", b"{}"), ("jobs/b", b""), ("secrets/c", b"\x00\xff")];

fn file(records: &[(&str, &[u8])]) -> Vec<u8> {
    let mut encoder = Encoder::new(&Header {
        region: "east".into(),
        ..Header::default()
    });
    let mut file = Vec::new();
    for (key, value) in records {
        file.extend(encoder.take());
        encoder.record(key, value);
    }
    file.extend(encoder.finish(|checksum| checksum[..4].to_vec()));
    file
}

fn read(file: &[u8], chunk_size: usize) -> Result<(Vec<Record>, Summary), SnapshotError> {
    let mut decoder = Decoder::default();
    let mut records = Vec::new();
    for chunk in file.chunks(chunk_size) {
        records.extend(decoder.push(chunk)?);
    }
    Ok((records, decoder.finish()?))
}

#[test]
fn a_file_reads_back_however_it_is_cut_up() {
    for chunk_size in [1, 7, 10_000] {
        let (records, summary) = read(&file(&RECORDS), chunk_size).unwrap();
        assert_eq!(
            Vec::from_iter(records.iter().map(|record| (&*record.key, &*record.value))),
            RECORDS
        );
        assert_eq!(summary.header.region, "east");
        assert_eq!(summary.counts, [("jobs".into(), 2), ("secrets".into(), 1)].into());
        assert_eq!(summary.signature, summary.checksum[..4]);
    }
}

#[test]
fn every_cut_and_every_flipped_bit_shows() {
    let whole = file(&RECORDS);
    let (_, intact) = read(&whole, 64).unwrap();
    for position in 0..whole.len() {
        assert_eq!(
            read(&whole[..position], 64),
            Err(SnapshotError::Truncated(position as u64))
        );
        for bit in 0..8 {
            let mut altered = whole.clone();
            altered[position] ^= 1 << bit;
            // Only the root key can judge the signature.
            if let Ok((_, summary)) = read(&altered, 64) {
                assert!(
                    position >= whole.len() - 4 && summary.signature != intact.signature,
                    "{position} {bit}"
                );
            }
        }
    }
}

#[test]
fn other_files_are_refused_with_the_cause() {
    let damaged = |cause| Err(SnapshotError::Damaged(cause));
    assert_eq!(read(b"apiVersion: v1", 64), Err(SnapshotError::NotASnapshot));
    assert_eq!(
        read(b"orch-snapshot\n\0\0\0\x02anything", 64),
        Err(SnapshotError::NewerFormat(2))
    );
    assert_eq!(
        read(&file(&[RECORDS[0], RECORDS[0]]), 64),
        damaged("a record has a bad key")
    );
    assert_eq!(
        read(&[file(&RECORDS), vec![0]].concat(), 64),
        damaged("something follows its end")
    );
}

#[test]
fn the_format_is_compatible_with_every_release() {
    orch_schemas::Format::default()
        .with::<Header>("header")
        .assert_compatible("snapshot");
}
