//! "Did you mean": the known name that a mistyped one most likely stands for.

use bstr::ByteSlice;

use super::Diagnostic;

/// Longer names are made by programs, which do not mistype, and would be slow to compare.
const LONGEST_NAME: usize = 64;

/// The first of the candidates that are fewest edits away, if that is few for the name's length. Case counts least.
pub fn nearest<T: AsRef<[u8]>>(name: &[u8], candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let most = (name.len() / 3).clamp(1, 3);
    let lower = name.to_str_lossy().to_lowercase();
    let rate = |candidate: T| {
        let text = candidate.as_ref();
        let is_close = text != name && name.len().abs_diff(text.len()) <= most && text.len() <= LONGEST_NAME;
        let distance = is_close.then(|| strsim::osa_distance(&lower, &text.to_str_lossy().to_lowercase()))?;
        // Names of a letter or two are all near each other.
        (distance <= most && 2 * distance < name.len().max(text.len())).then_some((distance, candidate))
    };
    candidates.into_iter().filter_map(rate).min_by_key(|&(distance, _)| distance).map(|(_, candidate)| candidate)
}

impl Diagnostic {
    /// Adds help if a candidate is near `name`. The names come without their `sigil`.
    #[cold]
    pub fn suggest<T: AsRef<[u8]>>(self, sigil: &str, name: &[u8], candidates: impl IntoIterator<Item = T>) -> Self {
        match nearest(name, candidates) {
            Some(near) => self.help(format!("did you mean `{sigil}{}`?", near.as_ref().as_bstr())),
            None => self,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_near_name_is_offered() {
        let nearest = |name: &str| super::nearest(name.as_bytes(), ["x", "print", "printf", "total", "Counter"]);
        assert_eq!(["prinft", "totl", "COUNTER"].map(nearest), [Some("print"), Some("total"), Some("Counter")]);
        assert_eq!(["y", "sum", "total"].map(nearest), [None; 3]);
    }
}
