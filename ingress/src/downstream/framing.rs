//! Notices a `Content-Length` in a request's head. hyper hides one that comes with `Transfer-Encoding`, but a load
//! balancer in front may have believed it, and then the two disagree on where the next request begins.

const NAME: &[u8] = b"content-length:";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Head {
    /// It was sent before the last answer had ended.
    Unseen,
    WithLength,
    WithoutLength,
}

#[derive(Default)]
pub(super) struct Sniffer {
    /// How long the present line is, without any carriage return.
    column: usize,
    /// How much of its start is that of `NAME`.
    matched: usize,
    has_begun: bool,
    has_length: bool,
    has_ended: bool,
}

impl Sniffer {
    pub(super) fn feed(&mut self, bytes: &[u8]) {
        for byte in bytes {
            match byte {
                _ if self.has_ended => return,
                b'\r' => {}
                b'\n' => {
                    self.has_ended = self.has_begun && self.column == 0;
                    self.has_begun |= self.column > 0;
                    self.has_length |= self.matched == NAME.len();
                    (self.column, self.matched) = (0, 0);
                }
                _ => {
                    let matches =
                        self.matched == self.column && NAME.get(self.column) == Some(&byte.to_ascii_lowercase());
                    self.matched += usize::from(matches);
                    self.column += 1;
                }
            }
        }
    }

    pub(super) fn head(&self) -> Head {
        match (self.has_ended, self.has_length) {
            (false, _) => Head::Unseen,
            (true, true) => Head::WithLength,
            (true, false) => Head::WithoutLength,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_is_noticed_only_in_the_head_however_that_is_split() {
        for (sent, expected) in [
            ("POST / HTTP/1.1\r\nCONTENT-Length: 4\r\n\r\n", Head::WithLength),
            ("\r\n\r\nPOST / HTTP/1.1\nContent-Length:4\n\n", Head::WithLength),
            ("POST / HTTP/1.1\r\nX-Content-Length: 4\r\n\r\n", Head::WithoutLength),
            ("POST / HTTP/1.1\r\n\r\nContent-Length: 4\r\n\r\n", Head::WithoutLength),
            ("POST / HTTP/1.1\r\nHost: a\r\n", Head::Unseen),
        ] {
            for split in 0..sent.len() {
                let mut sniffer = Sniffer::default();
                sniffer.feed(&sent.as_bytes()[..split]);
                sniffer.feed(&sent.as_bytes()[split..]);
                assert_eq!(sniffer.head(), expected, "{sent:?} at {split}");
            }
        }
    }
}
