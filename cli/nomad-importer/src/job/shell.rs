//! Where a shell fills in a `${NAME}` that orch leaves.

const SHELLS: [&str; 7] = ["sh", "bash", "ash", "dash", "ksh", "zsh", "su"];

/// Which word of a command is a shell's script. To other programs `-c` means other things.
pub(super) fn script(words: &[String]) -> Option<usize> {
    let shell = words
        .iter()
        .position(|word| word.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name)))?;
    let mut has_flag = false;
    for (index, word) in words.iter().enumerate().skip(shell + 1) {
        if word.starts_with(['-', '+']) {
            has_flag |= !word.starts_with("--") && word.contains('c');
        } else if !(words[index - 1].starts_with(['-', '+']) && words[index - 1].ends_with('o')) {
            return has_flag.then_some(index);
        }
    }
    None
}

/// Follows the quotes of a script.
#[derive(Default)]
pub(super) struct Quotes {
    open: Option<char>,
    is_escaped: bool,
}

impl Quotes {
    /// Says whether the shell would fill in what follows the text.
    pub(super) fn pass(&mut self, text: &str) -> bool {
        for c in text.chars() {
            match (std::mem::take(&mut self.is_escaped), self.open, c) {
                (true, ..) => {}
                (_, Some(open), _) if open == c => self.open = None,
                (_, None, '\'' | '"') => self.open = Some(c),
                (_, None | Some('"'), '\\') => self.is_escaped = true,
                _ => {}
            }
        }
        !std::mem::take(&mut self.is_escaped) && self.open != Some('\'')
    }
}
