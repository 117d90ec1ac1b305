//! A folder of results, each in a file that is named for all that went into it.
//!
//! An entry appears by a rename, so nobody sees half of one. It ends in a hash of its name and its contents, so one
//! that is damaged or misplaced counts as missing. No failure here is an error: the result is then computed again.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use twox_hash::XxHash64;

/// Only files whose names start so are ever removed, in case the folder is shared with something else.
const PREFIX: &str = "lto-";

/// A hash of 128 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key([u64; 2]);

impl Key {
    /// The key of all that this one stands for, and then these bytes.
    pub fn and(self, bytes: &[u8]) -> Self {
        Self([XxHash64::oneshot(self.0[0], bytes), XxHash64::oneshot(!self.0[1], bytes)])
    }

    fn seal(self, contents: &[u8]) -> [u8; 8] {
        XxHash64::oneshot(self.0[0] ^ self.0[1], contents).to_le_bytes()
    }
}

#[derive(Debug)]
pub struct Cache {
    folder: PathBuf,
    most_bytes: u64,
    has_grown: AtomicBool,
}

impl Cache {
    pub fn new(folder: PathBuf, most_bytes: u64) -> Self {
        Self { folder, most_bytes, has_grown: AtomicBool::new(false) }
    }

    fn path(&self, Key([high, low]): Key) -> PathBuf {
        self.folder.join(format!("{PREFIX}{high:016x}{low:016x}"))
    }

    /// The entry is read and not mapped, so it cannot change once it is checked.
    pub fn get(&self, key: Key) -> Option<Vec<u8>> {
        let path = self.path(key);
        let mut contents = fs::read(&path).ok()?;
        let seal = contents.split_off(contents.len().checked_sub(8)?);
        (seal == key.seal(&contents)).then_some(())?;
        // The time says which entries were used least recently.
        _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(contents)
    }

    /// Only the commands make a cache: the library writes no file.
    #[cfg(not(feature = "cli"))]
    pub fn put(&self, _: Key, _: &[u8]) {}

    #[cfg(feature = "cli")]
    pub fn put(&self, key: Key, contents: &[u8]) {
        let write = || -> io::Result<()> {
            fs::create_dir_all(&self.folder)?;
            let mut file = tempfile::Builder::new().prefix(PREFIX).tempfile_in(&self.folder)?;
            file.write_all(contents)?;
            file.write_all(&key.seal(contents))?;
            file.persist(self.path(key))?;
            Ok(())
        };
        if (contents.len() as u64) < self.most_bytes && write().is_ok() {
            self.has_grown.store(true, Ordering::Relaxed);
        }
    }

    /// If anything was added, removes the least recently used files until the rest fit. Those that a killed writer left
    /// behind go in their turn.
    pub fn trim(&self) {
        if !self.has_grown.swap(false, Ordering::Relaxed) {
            return;
        }
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok().filter(|metadata| metadata.is_file())?;
            let is_ours = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes());
            is_ours.then_some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut entries: Vec<_> =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(describe).collect();
        entries.sort_unstable();
        let mut total = 0;
        for (_, size, path) in entries.into_iter().rev() {
            total += size;
            if total > self.most_bytes {
                _ = fs::remove_file(path);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn key(number: u8) -> Key {
        Key::default().and(&[number])
    }

    #[test]
    fn a_damaged_or_misplaced_entry_is_missing() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().join("new"), 1000);
        cache.put(key(1), b"contents");
        assert_eq!(cache.get(key(1)).unwrap(), b"contents");
        let whole = fs::read(cache.path(key(1))).unwrap();
        fs::write(cache.path(key(2)), &whole).unwrap();
        assert_eq!(cache.get(key(2)), None);
        for index in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[index] ^= 1;
            for damaged in [&flipped[..], &whole[..index]] {
                fs::write(cache.path(key(1)), damaged).unwrap();
                assert_eq!(cache.get(key(1)), None);
            }
        }
    }

    #[test]
    fn the_least_recently_used_go_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, other) = (Cache::new(folder.path().into(), 250), folder.path().join("notes"));
        fs::write(&other, [0; 300]).unwrap();
        for number in 0..3 {
            cache.put(key(number), &[0; 100]);
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(number.into());
            File::open(cache.path(key(number))).unwrap().set_modified(time).unwrap();
        }
        cache.get(key(0)).unwrap();
        cache.trim();
        assert_eq!([0, 1, 2].map(|number| cache.get(key(number)).is_some()), [true, false, true]);
        assert!(other.exists());
    }
}
