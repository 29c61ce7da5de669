//! Finding the bytes of a text that quote a Secret.

use std::collections::HashMap;

use super::{REDACTED, SecretValues};

/// Any run of this many bytes from a value is a quotation. Shorter runs occur by chance.
pub(super) const WINDOW: usize = 8;
/// A whole value shorter than this is hidden only where it stands as a word of its own.
pub(super) const MIN_INSIDE_WORD: usize = 4;

/// For each byte of the text, whether it is to be hidden.
pub(super) fn find(text: &str, secrets: &[&SecretValues]) -> Vec<bool> {
    let mut cover = Cover::new(text);
    for values in secrets {
        values.long.iter().for_each(|value| cover.hide_windows(value));
        cover.hide_short(values);
    }
    cover.show_keys(text, secrets);
    cover.hidden
}

pub(super) fn apply(text: &str, hidden: &[bool]) -> String {
    let mut scrubbed = String::new();
    let mut was_hidden = false;
    for (start, character) in text.char_indices() {
        let is_hidden = hidden[start..start + character.len_utf8()].contains(&true);
        if !is_hidden {
            scrubbed.push(character);
        } else if !was_hidden {
            scrubbed.push_str(REDACTED);
        }
        was_hidden = is_hidden;
    }
    scrubbed
}

struct Cover {
    folded: Vec<u8>,
    /// Where each window of the text starts, until it is hidden.
    windows: HashMap<[u8; WINDOW], Vec<usize>>,
    /// Which pairs of bytes the text has, by `pair`.
    pairs: Vec<bool>,
    hidden: Vec<bool>,
}

/// The same in either case. It confuses a few other bytes, which costs only a look-up.
fn pair(first: u8, second: u8) -> usize {
    usize::from(first | 0x20) << 8 | usize::from(second | 0x20)
}

impl Cover {
    fn new(text: &str) -> Self {
        let folded = text.as_bytes().to_ascii_lowercase();
        let mut windows = HashMap::<_, Vec<_>>::new();
        for (start, window) in folded.array_windows().enumerate() {
            windows.entry(*window).or_default().push(start);
        }
        let mut pairs = vec![false; 1 << 16];
        for [first, second] in folded.array_windows() {
            pairs[pair(*first, *second)] = true;
        }
        Self { hidden: vec![false; folded.len()], folded, windows, pairs }
    }

    fn hide_windows(&mut self, value: &[u8]) {
        let mut end = WINDOW;
        while end <= value.len() {
            // A pair that the text lacks rules out every window that has it.
            if !self.pairs[pair(value[end - 2], value[end - 1])] {
                end += WINDOW - 1;
                continue;
            }
            let window = std::array::from_fn(|at| value[end - WINDOW + at].to_ascii_lowercase());
            for start in self.windows.remove::<[u8; WINDOW]>(&window).unwrap_or_default() {
                self.hidden[start..start + WINDOW].fill(true);
            }
            end += 1;
        }
    }

    fn hide_short(&mut self, values: &SecretValues) {
        if values.short.is_empty() {
            return;
        }
        let is_word_byte = |index: Option<usize>| {
            index.and_then(|index| self.folded.get(index)).is_some_and(u8::is_ascii_alphanumeric)
        };
        for length in 1..WINDOW {
            for (start, found) in self.folded.windows(length).enumerate() {
                let end = start + length;
                let counts = length >= MIN_INSIDE_WORD
                    || !(is_word_byte(start.checked_sub(1)) || is_word_byte(Some(end)));
                if counts && values.short.contains(found) {
                    self.hidden[start..end].fill(true);
                }
            }
        }
    }

    /// Hiding a key's name would tell that a value has it. Within a longer quotation it stays hidden.
    fn show_keys(&mut self, text: &str, secrets: &[&SecretValues]) {
        let is_key_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"-._".contains(byte);
        let mut start = 0_usize;
        for token in text.as_bytes().split(|byte| !is_key_byte(byte)) {
            // It may end a sentence.
            let name = str::from_utf8(token).unwrap_or_default().trim_end_matches('.');
            let end = start + name.len();
            let is_hidden = |index: usize| self.hidden.get(index) == Some(&true);
            if !start.checked_sub(1).is_some_and(is_hidden)
                && !is_hidden(end)
                && secrets.iter().any(|values| values.keys.contains(name))
            {
                self.hidden[start..end].fill(false);
            }
            start += token.len() + 1;
        }
    }
}
