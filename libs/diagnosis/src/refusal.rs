//! A refusal may hold the manifest that would allow what was asked, from a line `---` to a line `...`.

/// The words of a message, and its manifests as one YAML stream.
pub fn split(message: &str) -> (String, String) {
    let mut words = String::new();
    let mut manifests = Vec::new();
    let mut rest = message;
    while let Some((before, after)) = rest.split_once("\n---\n")
        && let Some((manifest, after)) = after.split_once("\n...")
    {
        words += before;
        let manifest = format!("---\n{manifest}\n");
        if !manifests.contains(&manifest) {
            manifests.push(manifest);
        }
        rest = after;
    }
    (words + rest, manifests.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn manifests_are_gathered_once_each_and_other_text_stays() {
        for (message, words, manifests) in [
            ("plain\n---\nno end", "plain\n---\nno end", ""),
            (
                "a:\n---\nx\n---\ny\n...\nb:\n---\nz\n...\nc:\n---\nz\n...",
                "a:\nb:\nc:",
                "---\nx\n---\ny\n---\nz\n",
            ),
        ] {
            assert_eq!(split(message), (words.into(), manifests.into()));
        }
    }
}
