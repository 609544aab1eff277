//! Taking the items out of a list while it arrives, so that only one is in memory at a time.

/// Splits the JSON of a list into its items and the rest, whatever the size of the chunks.
#[derive(Default)]
pub(super) struct ItemSplitter {
    /// The list without its items.
    envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    in_items: bool,
    in_string: bool,
    after_backslash: bool,
}

/// The depth inside `{"items": [`. That is the only array at the top of a list.
const ITEMS_DEPTH: usize = 2;

impl ItemSplitter {
    /// Calls `each` for every item that ends in `chunk`.
    pub fn feed(&mut self, chunk: &[u8], mut each: impl FnMut(&[u8])) {
        for &byte in chunk {
            let was_in_item = self.is_in_item();
            let was_in_items = self.in_items;
            self.track(byte);
            if was_in_item || self.is_in_item() {
                self.item.push(byte);
            } else if !(was_in_items && self.in_items) {
                self.envelope.push(byte);
            }
            if was_in_item && !self.is_in_item() {
                each(&self.item);
                self.item.clear();
            }
        }
    }

    /// The list with empty `items`. It is whole JSON only if all of the list was fed.
    pub fn into_envelope(self) -> Vec<u8> {
        self.envelope
    }

    fn is_in_item(&self) -> bool {
        self.in_items && self.depth > ITEMS_DEPTH
    }

    fn track(&mut self, byte: u8) {
        if self.in_string {
            self.in_string = self.after_backslash || byte != b'"';
            self.after_backslash = !self.after_backslash && byte == b'\\';
            return;
        }
        match byte {
            b'"' => self.in_string = true,
            b'{' | b'[' => {
                self.depth += 1;
                self.in_items |= byte == b'[' && self.depth == ITEMS_DEPTH;
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.in_items &= self.depth >= ITEMS_DEPTH;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_of_any_size_give_the_same_items() {
        let items = [r#"{"a":"]}\"\\","items":[{"b":[]}]}"#, "{}", r#"{"é":"[{"}"#];
        let list = format!(
            r#"{{"kind":"[","items":[{}],"metadata":{{"continue":"}}"}}}}"#,
            items.join(",\n")
        );
        for size in 1..=list.len() {
            let mut splitter = ItemSplitter::default();
            let mut found = Vec::new();
            for chunk in list.as_bytes().chunks(size) {
                splitter.feed(chunk, |item| found.push(String::from_utf8(item.into()).unwrap()));
            }
            assert_eq!(found, items);
            assert_eq!(
                splitter.into_envelope(),
                br#"{"kind":"[","items":[],"metadata":{"continue":"}"}}"#
            );
        }
    }
}
